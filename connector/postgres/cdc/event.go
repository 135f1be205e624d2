package cdc

import (
	"encoding/binary"
	"slices"

	"github.com/weir/weir/connector/postgres/internal/copytext"
)

// An event goes from the source to the [rows] of one table.
type event struct {
	Table  int
	Action action
	// Columns has the [traits] of each column that the job reads, in the order of the fields.
	Columns string
	// Chunk numbers a table's staged changes, from zero.
	Chunk int64
	// Changes are each an operation and its tuples. Staged ones are stored in checkpoints.
	Changes []byte
}

type action uint8

const (
	apply   action = iota // the changes
	stage                 // the changes, as a chunk of a snapshot
	release               // a chunk, which applies it
	discard               // all chunks, of a snapshot that was cut short
)

// eventBytes is the size at which an event takes no more changes. Channels count records and not
// bytes, so it bounds their memory, and how far a barrier lags.
const eventBytes = 2 << 10

// These are the operations.
const (
	opInsert   = 'I' // the row
	opUpdate   = 'U' // the row, whose key is the same
	opMove     = 'M' // the old key, which may be the same, and the row
	opDelete   = 'D' // the key
	opTruncate = 'T'
)

// traits are a column's [copytext.Kind], and these flags.
type traits byte

const (
	inKey traits = 1 << (4 + iota)
	// toastable is for a column whose value an update leaves out, if it is large and has not changed.
	toastable
)

func (t traits) kind() copytext.Kind { return copytext.Kind(t & (inKey - 1)) }

// A tuple has a value for each column that the job reads. Its encoding is, for each, one of the tags
// below as a varint, where that for text has the length added and is followed by the text.
type tuple []value

type value struct {
	text      []byte // nil for NULL
	unchanged bool
}

const (
	tagNull = iota
	tagUnchanged
	tagText
)

func (v value) append(dst []byte) []byte {
	switch {
	case v.unchanged:
		return append(dst, tagUnchanged)
	case v.text == nil:
		return append(dst, tagNull)
	}
	return append(binary.AppendUvarint(dst, tagText+uint64(len(v.text))), v.text...)
}

func (t tuple) append(dst []byte) []byte {
	for _, v := range t {
		dst = v.append(dst)
	}
	return dst
}

// decode makes v point into data, and returns the rest of that.
func (v *value) decode(data []byte) []byte {
	tag, n := binary.Uvarint(data)
	data = data[n:]
	if tag < tagText {
		*v = value{unchanged: tag == tagUnchanged}
		return data
	}
	*v = value{text: data[:tag-tagText]}
	return data[tag-tagText:]
}

func (t tuple) decode(data []byte) []byte {
	for i := range t {
		data = t[i].decode(data)
	}
	return data
}

func (t tuple) hasUnchanged() bool {
	return slices.ContainsFunc(t, func(v value) bool { return v.unchanged })
}
