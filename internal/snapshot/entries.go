package snapshot

import (
	"encoding/binary"
	"errors"
	"io"

	"github.com/weir/weir/statebackend"
)

const entriesBlock = 128 << 10

// An EntryWriter writes a flat file of keyed state. Of two entries with one key,
// the later counts.
type EntryWriter struct {
	w     io.Writer
	block []byte
}

// NewEntryWriter starts a file on w.
func NewEntryWriter(w io.Writer) (*EntryWriter, error) {
	return &EntryWriter{w: w}, writeHeader(w, entriesMagic)
}

// Add appends an entry.
func (e *EntryWriter) Add(entry statebackend.Entry) error {
	b := binary.AppendUvarint(e.block, uint64(len(entry.Key)))
	b = append(b, entry.Key...)
	if entry.Delete {
		b = append(b, 0)
	} else {
		b = binary.AppendUvarint(b, uint64(len(entry.Value))+1)
		b = append(b, entry.Value...)
	}
	if e.block = b; len(b) < entriesBlock {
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
	return err
}

// ReadEntries calls visit for each entry of a file. The entry's bytes are valid
// during that call.
func ReadEntries(r io.Reader, visit func(statebackend.Entry) error) error {
	blocks, err := newBlockReader(r, entriesMagic)
	if err != nil {
		return err
	}
	for {
		block, err := blocks.next()
		if errors.Is(err, errEnd) {
			return nil
		} else if err != nil {
			return err
		}
		for len(block) > 0 {
			var entry statebackend.Entry
			var ok bool
			if entry, block, ok = cutEntry(block); !ok {
				return damaged("an entry runs past its block")
			}
			if err := visit(entry); err != nil {
				return err
			}
		}
	}
}

func cutEntry(b []byte) (e statebackend.Entry, rest []byte, ok bool) {
	size, n := binary.Uvarint(b)
	if n <= 0 || size > uint64(len(b)-n) {
		return e, nil, false
	}
	e.Key, b = b[n:n+int(size)], b[n+int(size):]
	size, n = binary.Uvarint(b)
	if n <= 0 || size > uint64(len(b)-n)+1 {
		return e, nil, false
	}
	if size == 0 {
		e.Delete = true
		return e, b[n:], true
	}
	end := n + int(size-1)
	e.Value = b[n:end]
	return e, b[end:], true
}
