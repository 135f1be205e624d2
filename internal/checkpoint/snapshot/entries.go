package snapshot

import (
	"encoding/binary"
	"errors"
	"io"

	"github.com/weir/weir/internal/base/threshold"
	"github.com/weir/weir/statebackend"
)

// An EntryWriter writes a flat file of keyed state. Of two entries with one key,
// the later counts.
type EntryWriter struct {
	// BlockSize is the size from which a block is written out.
	BlockSize int
	// Blocks is the number of blocks written so far.
	Blocks int

	w     io.Writer
	block []byte
}

// NewEntryWriter starts a file on w.
func NewEntryWriter(w io.Writer) (*EntryWriter, error) {
	return &EntryWriter{BlockSize: threshold.Default().FileBlock, w: w}, writeHeader(w, entriesMagic)
}

// AppendEntry appends an entry in the form that a file holds.
func AppendEntry(dst []byte, entry statebackend.Entry) []byte {
	dst = binary.AppendUvarint(dst, uint64(len(entry.Key)))
	dst = append(dst, entry.Key...)
	if entry.Delete {
		return append(dst, 0)
	}
	dst = binary.AppendUvarint(dst, uint64(len(entry.Value))+1)
	return append(dst, entry.Value...)
}

// Add appends an entry.
func (e *EntryWriter) Add(entry statebackend.Entry) error {
	e.block = AppendEntry(e.block, entry)
	return e.flushIfFull()
}

// AddEncoded appends any number of entries that come from [AppendEntry].
func (e *EntryWriter) AddEncoded(entries []byte) error {
	for len(entries) > 0 {
		size := len(entries)
		if len(e.block)+size > e.BlockSize {
			_, _, size = CutEntry(entries)
		}
		e.block = append(e.block, entries[:size]...)
		entries = entries[size:]
		if err := e.flushIfFull(); err != nil {
			return err
		}
	}
	return nil
}

func (e *EntryWriter) flushIfFull() error {
	if len(e.block) < e.BlockSize {
		return nil
	}
	return e.Flush()
}

// Flush writes the entries that are still buffered.
func (e *EntryWriter) Flush() error {
	if len(e.block) == 0 {
		return nil
	}
	err := writeBlock(e.w, e.block)
	e.block = e.block[:0]
	e.Blocks++
	return err
}

// ReadEntries calls visit for each entry of a file. The entry's bytes are valid
// during that call.
func ReadEntries(r io.Reader, visit func(statebackend.Entry) error) error {
	return ReadEntryBlocks(r, func(block []byte) ([]byte, error) {
		key, value, size := CutEntry(block)
		if size == 0 {
			return nil, ErrBadEntry
		}
		return block[size:], visit(statebackend.Entry{Key: key, Value: value, Delete: value == nil})
	})
}

// ReadEntryBlocks is a faster [ReadEntries], without a call for each entry. take gets a run of
// encoded entries, handles at least one, and returns the rest.
func ReadEntryBlocks(r io.Reader, take func(entries []byte) (rest []byte, err error)) error {
	blocks, err := newBlockReader(r, entriesMagic)
	for err == nil {
		var block []byte
		block, err = blocks.next()
		if errors.Is(err, errEnd) {
			return nil
		}
		for err == nil && len(block) > 0 {
			block, err = take(block)
		}
	}
	return err
}

// ErrBadEntry is the error for bytes that [CutEntry] refuses.
var ErrBadEntry = damaged("an entry runs past its block")

// CutEntry returns the first entry in b, whose value is nil for a delete, and its
// size, which is zero if b holds none.
func CutEntry(b []byte) (key, value []byte, size int) {
	n, start := uvarint(b)
	if start <= 0 || n > uint64(len(b)-start) {
		return nil, nil, 0
	}
	mid := start + int(n)
	n, width := uvarint(b[mid:])
	switch end := mid + width; {
	case width <= 0 || n > uint64(len(b)-end)+1:
		return nil, nil, 0
	case n == 0:
		return b[start:mid], nil, end
	default:
		return b[start:mid], b[end : end+int(n)-1], end + int(n) - 1
	}
}

// uvarint is [binary.Uvarint], with a short cut for the usual length.
func uvarint(b []byte) (uint64, int) {
	if len(b) > 0 && b[0] < 0x80 {
		return uint64(b[0]), 1
	}
	return binary.Uvarint(b)
}
