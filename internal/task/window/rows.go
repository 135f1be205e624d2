package window

import (
	"encoding/binary"
	"errors"
	"math"

	"github.com/weir/weir/internal/codec/wire"
	"github.com/weir/weir/internal/state"
)

// rows are the records that wait on one side of a join, in the order of their times, and of their
// arrival among equals. Each is its time, the length of its encoding, and that encoding. As bytes
// they take little memory, the garbage collector does not scan them, and a checkpoint copies them.
type rows []byte

const rowHeader = 8 + 4

// stamped is the stored form of a row.
type stamped[T any] struct {
	Time  int64
	Value T
}

func appendRow(dst rows, time int64, value []byte) rows {
	dst = binary.LittleEndian.AppendUint64(dst, uint64(time))
	dst = binary.LittleEndian.AppendUint32(dst, uint32(len(value)))
	return append(dst, value...)
}

// time returns that of the first row, like size and value.
func (r rows) time() int64   { return int64(binary.LittleEndian.Uint64(r)) }
func (r rows) size() int     { return rowHeader + int(binary.LittleEndian.Uint32(r[8:])) }
func (r rows) value() []byte { return r[rowHeader:r.size()] }

// through returns the size and the number of the leading rows with times up to t, at most limit of
// them, and the time of the last.
func (r rows) through(t int64, limit int) (size, n int, last int64) {
	for size < len(r) && n < limit && r[size:].time() <= t {
		last = r[size:].time()
		size += r[size:].size()
		n++
	}
	return size, n, last
}

const noLimit = math.MaxInt

// insertAt adds a row before the one at an offset.
func (r rows) insertAt(offset int, row rows) rows {
	r = state.AppendSnugly(r, row)
	if offset < len(r)-len(row) {
		copy(r[offset+len(row):], r[offset:])
		copy(r[offset:], row)
	}
	return r
}

// appendStored appends the rows as a []stamped.
func (r rows) appendStored(dst []byte) []byte {
	_, n, _ := r.through(math.MaxInt64, noLimit)
	dst = wire.AppendArrayLen(dst, n)
	for ; len(r) > 0; r = r[r.size():] {
		dst = wire.AppendArrayLen(dst, 2)
		dst = wire.AppendInt(dst, r.time())
		dst = append(dst, r.value()...)
	}
	return dst
}

// readRows is the inverse of appendStored.
func readRows(in *wire.Reader) (r rows, err error) {
	if in.Nil() {
		return nil, nil
	}
	n, err := in.ArrayLen()
	for ; n > 0 && err == nil; n-- {
		pairErr := in.Array(2)
		time, timeErr := state.ReadInt(in)
		value, valueErr := in.Raw()
		r, err = appendRow(r, time, value), errors.Join(pairErr, timeErr, valueErr)
	}
	return r, err
}

// pagePacking is the [state.Packing] of a page, which is rows that never change.
type pagePacking struct{}

func (pagePacking) Append(dst []byte, page *string) ([]byte, error) {
	return rows(state.BytesOf(*page)).appendStored(dst), nil
}

func (pagePacking) Decode(src []byte, page *string) error {
	in := wire.NewReader(src)
	r, err := readRows(&in)
	*page = string(r)
	return err
}
