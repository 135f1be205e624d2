package snapshot

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"slices"

	"github.com/weir/weir/internal/codec"
	"github.com/weir/weir/storage"
)

// A ChannelState is the input of one subtask that the barriers overtook.
type ChannelState struct {
	Subtask int
	// Lo and Hi bound the upper 32 bits of the key hashes that the subtask owned, Hi excluded. Both
	// are zero for an operator without keys.
	Lo, Hi uint64
	// Watermark is the one that the input reaches after the last of the records.
	Watermark int64
	// Records has the number of records in File for each of the operator's edges.
	Records []int
	File    *File // File is nil if there are no records.
}

// Read returns the records of a channel state. edges is the operator's number of edges.
func (b ChannelState) Read(ctx context.Context, from storage.Storage, edges int) (records []Record, err error) {
	if b.File == nil {
		return nil, nil
	}
	err = Download(ctx, from, *b.File, func(r io.Reader) (err error) {
		records, err = ReadRecords(r, edges)
		return err
	})
	return records, err
}

// An Edge is a stream into an operator.
type Edge struct {
	From  string
	Side  string
	Input int
	// Record is the schema of the edge's records. It is set only if some of them are stored.
	Record *codec.Schema
}

// Same reports whether e and other join the same output and input.
func (e Edge) Same(other Edge) bool {
	return e.From == other.From && e.Side == other.Side && e.Input == other.Input
}

// Queued returns the number of records that op holds for one of its Edges.
func (op *Operator) Queued(edge int) (n int) {
	for _, b := range op.ChannelState {
		if edge < len(b.Records) {
			n += b.Records[edge]
		}
	}
	return n
}

// HasQueued reports whether op holds any records of its input.
func (op *Operator) HasQueued() bool {
	return slices.ContainsFunc(op.ChannelState, func(b ChannelState) bool { return b.File != nil })
}

// A Record is one stored record of a [ChannelState], or of a blocking partition.
type Record struct {
	Edge int
	// Watermark is the input's watermark at the time that the record is processed.
	Watermark int64
	Time      int64
	Value     []byte
}

// A RecordBlock is some records in their stored form. The zero value is empty.
type RecordBlock struct {
	Bytes []byte
	// Times are stored as differences, which are small.
	watermark, time int64
}

// Add appends a record.
func (b *RecordBlock) Add(r Record) {
	for _, field := range [...]int64{int64(r.Edge), r.Watermark - b.watermark, r.Time - b.time, int64(len(r.Value))} {
		b.Bytes = binary.AppendVarint(b.Bytes, field)
	}
	b.Bytes = append(b.Bytes, r.Value...)
	b.watermark = r.Watermark
	b.time = r.Time
}

// Reset empties the block, and keeps its memory.
func (b *RecordBlock) Reset() { *b = RecordBlock{Bytes: b.Bytes[:0]} }

// AppendRecords appends the records in a block, whose values point into it. edges is the operator's
// number of edges.
func AppendRecords(records []Record, block []byte, edges int) ([]Record, error) {
	var last Record
	for len(block) > 0 {
		var fields [4]int64
		for i := range fields {
			var n int
			fields[i], n = binary.Varint(block)
			if n <= 0 {
				return nil, damaged("a record runs past its block")
			}
			block = block[n:]
		}
		edge, size := fields[0], fields[3]
		if edge < 0 || edge >= int64(edges) || size < 0 || size > int64(len(block)) {
			return nil, damaged("a record claims edge %d and %d bytes", edge, size)
		}
		last = Record{int(edge), last.Watermark + fields[1], last.Time + fields[2], block[:size]}
		records = append(records, last)
		block = block[size:]
	}
	return records, nil
}

// WriteRecords writes the file of a channel state.
func WriteRecords(w io.Writer, records []Record, blockSize int) error {
	if err := writeHeader(w, recordsMagic); err != nil {
		return err
	}
	var block RecordBlock
	for i, r := range records {
		block.Add(r)
		if len(block.Bytes) < blockSize && i+1 < len(records) {
			continue
		}
		if err := writeBlock(w, block.Bytes); err != nil {
			return err
		}
		block.Reset()
	}
	return nil
}

// ReadRecords is the inverse of [WriteRecords]. edges is the operator's number of edges.
func ReadRecords(r io.Reader, edges int) (records []Record, err error) {
	blocks, err := newBlockReader(r, recordsMagic)
	for err == nil {
		var block []byte
		block, err = blocks.next()
		if err == nil {
			records, err = AppendRecords(records, slices.Clone(block), edges)
		}
	}
	if errors.Is(err, errEnd) {
		return records, nil
	}
	return nil, err
}
