package state

import (
	"bytes"
	"errors"
	"unsafe"

	"github.com/weir/weir/internal/base/threshold"
	"github.com/weir/weir/internal/codec"
	"github.com/weir/weir/internal/codec/wire"
)

// A listForm converts between a run of encoded items and the stored form of a []V. It is also the
// [Packing] of a list's head.
type listForm[V any] struct {
	items  *codec.Codec[V]
	slices *codec.Codec[[]V]
	// plain says that a []V is stored as an array of its items. That is not so for a []byte, or for a
	// slice type with a codec of its own, whose items have to be decoded on the way.
	plain  bool
	limits *threshold.Set
}

// chunkOf returns the number of the chunk that an index lies in.
func (f *listForm[V]) chunkOf(index int64) int64 { return index >> f.limits.ChunkBits }

// startOf returns the first index of a chunk.
func (f *listForm[V]) startOf(chunk int64) int64 { return chunk << f.limits.ChunkBits }

// tailLen returns the number of items in a head.
func (f *listForm[V]) tailLen(h *listHead) int {
	return int(h.next - max(h.first, f.startOf(f.chunkOf(h.next))))
}

// appendSlice appends the stored form of n items.
func (f *listForm[V]) appendSlice(dst []byte, n int, items []byte) ([]byte, error) {
	if f.plain {
		return append(wire.AppendArrayLen(dst, n), items...), nil
	}
	slice := make([]V, n)
	r := wire.NewReader(items)
	for i := range slice {
		item, err := r.Raw()
		if err == nil {
			err = f.items.Decode(item, &slice[i])
		}
		if err != nil {
			return dst, err
		}
	}
	return f.slices.Append(dst, &slice)
}

// cutSlice is the inverse of appendSlice. items may point into stored.
func (f *listForm[V]) cutSlice(stored []byte) (n int, items []byte, err error) {
	if f.plain {
		r := wire.NewReader(stored)
		if !r.Nil() {
			n, err = r.ArrayLen()
		}
		return n, r.Rest(), err
	}
	var slice []V
	err = f.slices.Decode(stored, &slice)
	for i := 0; err == nil && i < len(slice); i++ {
		items, err = f.items.Append(items, &slice[i])
	}
	return len(slice), items, err
}

// Append implements [Packing].
func (f *listForm[V]) Append(dst []byte, h *listHead) ([]byte, error) {
	dst = wire.AppendArrayLen(dst, 3)
	dst = wire.AppendInt(dst, h.first)
	dst = wire.AppendInt(dst, h.next)
	return f.appendSlice(dst, f.tailLen(h), h.tail)
}

// Decode implements [Packing].
func (f *listForm[V]) Decode(src []byte, h *listHead) error {
	r := wire.NewReader(src)
	headErr := r.Array(3)
	first, firstErr := ReadInt(&r)
	next, nextErr := ReadInt(&r)
	n, tail, tailErr := f.cutSlice(r.Rest())
	if err := errors.Join(headErr, firstErr, nextErr, tailErr); err != nil {
		return err
	}
	*h = listHead{first, next, bytes.Clone(tail)}
	if n != f.tailLen(h) {
		return errShortList
	}
	return nil
}

// ReadInt reads an int64.
func ReadInt(r *wire.Reader) (int64, error) {
	v, _, err := r.Integer()
	return int64(v), err
}

// verbatim is the [packing] of values that are kept in their stored form, as strings.
type verbatim struct{}

func (verbatim) Append(dst []byte, v unsafe.Pointer) ([]byte, error) {
	return append(dst, *(*string)(v)...), nil
}

func (verbatim) Decode(src []byte, v unsafe.Pointer) error {
	*(*string)(v) = string(src)
	return nil
}
