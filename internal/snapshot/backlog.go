package snapshot

import (
	"encoding/binary"
	"errors"
	"io"
	"slices"

	"github.com/weir/weir/codec"
)

// A Backlog is the input of one subtask that the barriers overtook.
type Backlog struct {
	Subtask int
	// Lo and Hi bound the upper halves of a keyed subtask's hashes, Hi excluded.
	Lo, Hi uint64
	// Watermark is the one that the input reaches with all of it.
	Watermark int64
	// Records counts those in File, by the index of their edge.
	Records []int
	File    *File // nil without records
}

// An Edge is a stream into an operator.
type Edge struct {
	From  string
	Side  string
	Input int
	// Record is known where it is needed: for an edge with stored records.
	Record *codec.Schema
}

// Same reports whether e and other join the same output and input.
func (e Edge) Same(other Edge) bool {
	return e.From == other.From && e.Side == other.Side && e.Input == other.Input
}

// Queued returns the number of records that op holds for one of its Edges.
func (op *Operator) Queued(edge int) (n int) {
	for _, b := range op.Backlog {
		if edge < len(b.Records) {
			n += b.Records[edge]
		}
	}
	return n
}

// HasQueued reports whether op holds any records of its input.
func (op *Operator) HasQueued() bool {
	return slices.ContainsFunc(op.Backlog, func(b Backlog) bool { return b.File != nil })
}

// A Record is one in a [Backlog].
type Record struct {
	Edge int
	// Watermark is the input's when the record has its turn.
	Watermark int64
	Time      int64
	Value     []byte
}

// WriteRecords writes the file of a backlog.
func WriteRecords(w io.Writer, records []Record) error {
	if err := writeHeader(w, recordsMagic); err != nil {
		return err
	}
	var block []byte
	var last Record // times are stored as differences, which are small
	for i, r := range records {
		block = binary.AppendVarint(block, int64(r.Edge))
		block = binary.AppendVarint(block, r.Watermark-last.Watermark)
		block = binary.AppendVarint(block, r.Time-last.Time)
		block = binary.AppendVarint(block, int64(len(r.Value)))
		if block, last = append(block, r.Value...), r; len(block) < entriesBlock && i+1 < len(records) {
			continue
		}
		if err := writeBlock(w, block); err != nil {
			return err
		}
		block = block[:0]
	}
	return nil
}

// ReadRecords is the inverse of [WriteRecords], for an operator with so many edges.
func ReadRecords(r io.Reader, edges int) (records []Record, err error) {
	blocks, err := newBlockReader(r, recordsMagic)
	if err != nil {
		return nil, err
	}
	var last Record
	for {
		block, err := blocks.next()
		if errors.Is(err, errEnd) {
			return records, nil
		} else if err != nil {
			return nil, err
		}
		for block = slices.Clone(block); len(block) > 0; {
			var fields [4]int64
			for i := range fields {
				var n int
				if fields[i], n = binary.Varint(block); n <= 0 {
					return nil, damaged("a record runs past its block")
				}
				block = block[n:]
			}
			edge, size := fields[0], fields[3]
			if edge < 0 || edge >= int64(edges) || size < 0 || size > int64(len(block)) {
				return nil, damaged("a record claims edge %d and %d bytes", edge, size)
			}
			last = Record{int(edge), last.Watermark + fields[1], last.Time + fields[2], block[:size]}
			records, block = append(records, last), block[size:]
		}
	}
}
