// Package codec compiles, for a Go type, a plan that stores it as msgpack, and the schema of
// those bytes. The public package of this name describes the format.
//
// Below it are the single msgpack values (wire) and the JSON form of stored values (jsonform).
// They may all import base.
package codec

import (
	"fmt"
	"reflect"
	"sync"
	"unsafe"

	"github.com/weir/weir/internal/codec/wire"
)

// A Codec encodes and decodes values of type T. It is safe for concurrent use.
type Codec[T any] struct {
	root      *node
	customs   []Custom
	immutable bool
	values    sync.Pool // zeroed *T, to stand in for values that may be on a stack
	buffers   sync.Pool // *[]byte, for Clone
}

// For compiles a codec for T. If T cannot round-trip exactly, the error names
// the field at fault and what to do about it.
func For[T any](custom ...Custom) (*Codec[T], error) {
	t := reflect.TypeFor[T]()
	root, err := compile(t, custom)
	if err != nil {
		return nil, fmt.Errorf("codec: cannot store %v: %w", t, err)
	}
	return &Codec[T]{
		root:      root,
		customs:   custom,
		immutable: immutable(t),
		values:    sync.Pool{New: func() any { return new(T) }},
		buffers:   sync.Pool{New: func() any { return new([]byte) }},
	}, nil
}

// Append appends the encoding of *v to dst. On error it returns dst as it was.
func (c *Codec[T]) Append(dst []byte, v *T) ([]byte, error) {
	var out []byte
	var err error
	if c.root.exposed {
		tmp := c.values.Get().(*T)
		*tmp = *v
		out, err = c.root.append(dst, unsafe.Pointer(tmp), 0)
		c.release(tmp)
	} else {
		out, err = c.root.append(dst, noescape(unsafe.Pointer(v)), 0)
	}
	if err != nil {
		return dst, fmt.Errorf("codec: encode %v: %w", c.root.typ, err)
	}
	return out, nil
}

// Decode replaces *v with the one value that src holds. The result shares no
// memory with src or with the old *v. On error *v is zero.
func (c *Codec[T]) Decode(src []byte, v *T) error { return c.decode(src, v, false) }

// DecodeShared is Decode for large values: the result's byte slices point into src.
func (c *Codec[T]) DecodeShared(src []byte, v *T) error { return c.decode(src, v, true) }

func (c *Codec[T]) decode(src []byte, v *T, shares bool) error {
	if n, size := wire.SmallInteger(src); size == len(src) && size > 0 && unsafe.Sizeof(*v) == 8 && c.root.isInteger() {
		*(*uint64)(unsafe.Pointer(v)) = n
		return nil
	}
	var zero T
	var err error
	switch {
	case !c.root.exposed:
		*v = zero
		err = decode(c.root, src, noescape(unsafe.Pointer(v)), shares)
	case c.immutable:
		tmp := c.values.Get().(*T)
		err = decode(c.root, src, unsafe.Pointer(tmp), shares)
		*v = *tmp
		c.release(tmp)
	default:
		// Not pooled: an unmarshaler may leave the value pointing into itself.
		tmp := new(T)
		err = decode(c.root, src, unsafe.Pointer(tmp), shares)
		*v = *tmp
	}
	if err != nil {
		*v = zero
		return fmt.Errorf("codec: decode %v: %w", c.root.typ, err)
	}
	return nil
}

// Clone returns a deep copy of v: v itself if the type is immutable, and
// otherwise what encoding and decoding v gives.
func (c *Codec[T]) Clone(v T) (T, error) {
	if c.immutable {
		return v, nil
	}
	buf := c.buffers.Get().(*[]byte)
	defer c.buffers.Put(buf)
	var clone T
	var err error
	*buf, err = c.Append((*buf)[:0], &v)
	if err == nil {
		err = c.Decode(*buf, &clone)
	}
	return clone, err
}

// Immutable reports whether a shallow copy of a T is a full snapshot of it.
// That holds for numbers, bools, strings, times, the address types of net/netip,
// and arrays and structs of these that have no field tagged to be skipped.
func (c *Codec[T]) Immutable() bool { return c.immutable }

// SkippedField names a field anywhere in T that c leaves out because of its tag, or returns "".
func (c *Codec[T]) SkippedField() string { return c.root.skippedField(map[*node]bool{}) }

// Schema describes the bytes that c writes. The caller owns the result.
func (c *Codec[T]) Schema() Schema { return describe(c.root) }

func (c *Codec[T]) release(tmp *T) {
	var zero T
	*tmp = zero
	c.values.Put(tmp)
}

// Skip returns what follows the first msgpack value in src.
func Skip(src []byte) (rest []byte, err error) {
	r := wire.NewReader(src)
	if err := r.Skip(); err != nil {
		return nil, fmt.Errorf("codec: skip: %w", err)
	}
	return r.Rest(), nil
}

// noescape hides p from escape analysis, which sees that some plans hand
// addresses to other code and would move every caller's value to the heap. It
// is sound only for a plan whose root is not exposed.
//
//go:nosplit
func noescape(p unsafe.Pointer) unsafe.Pointer {
	address := uintptr(p)
	return *(*unsafe.Pointer)(unsafe.Pointer(&address))
}

// HasPointers reports whether a value of type t may point to other memory.
func HasPointers(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Array:
		return HasPointers(t.Elem())
	case reflect.Struct:
		for f := range t.Fields() {
			if HasPointers(f.Type) {
				return true
			}
		}
		return false
	default:
		return t.Kind() > reflect.Complex128
	}
}
