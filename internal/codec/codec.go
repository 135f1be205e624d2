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

	"github.com/weir/weir/internal/base/erased"
	"github.com/weir/weir/internal/codec/wire"
)

// A Plan encodes and decodes values of one type, which it takes by their addresses. It is safe for
// concurrent use.
type Plan struct {
	root      *node
	typ       *erased.Type
	customs   []Custom
	immutable bool
	values    sync.Pool // pointers to zero values, to stand in for values that may be on a stack
	buffers   sync.Pool // *[]byte, for Clone
}

// NewPlan compiles a plan. If the type cannot round-trip exactly, the error names the field at
// fault and what to do about it.
func NewPlan(t *erased.Type, custom ...Custom) (*Plan, error) {
	root, err := compile(t.Reflect, custom)
	if err != nil {
		return nil, fmt.Errorf("codec: cannot store %v: %w", t.Reflect, err)
	}
	return &Plan{
		root:      root,
		typ:       t,
		customs:   custom,
		immutable: immutable(t.Reflect),
		values:    sync.Pool{New: func() any { return t.New() }},
		buffers:   sync.Pool{New: func() any { return new([]byte) }},
	}, nil
}

// Append appends the encoding of *v to dst. On error it returns dst as it was.
func (p *Plan) Append(dst []byte, v unsafe.Pointer) ([]byte, error) {
	var out []byte
	var err error
	if p.root.exposed {
		tmp := p.values.Get().(unsafe.Pointer)
		p.typ.Assign(tmp, v)
		out, err = p.root.append(dst, tmp, 0)
		p.release(tmp)
	} else {
		out, err = p.root.append(dst, v, 0)
	}
	if err != nil {
		return dst, fmt.Errorf("codec: encode %v: %w", p.root.typ, err)
	}
	return out, nil
}

// Decode replaces *v with the one value that src holds. The result shares no
// memory with src or with the old *v. On error *v is zero.
func (p *Plan) Decode(src []byte, v unsafe.Pointer) error { return p.decode(src, v, false) }

func (p *Plan) decode(src []byte, v unsafe.Pointer, shares bool) error {
	if n, size := wire.SmallInteger(src); size == len(src) && size > 0 && p.typ.Size == 8 && p.root.isInteger() {
		*(*uint64)(v) = n
		return nil
	}
	var err error
	switch {
	case !p.root.exposed:
		p.typ.Zero(v)
		err = decode(p.root, src, v, shares)
	case p.immutable:
		tmp := p.values.Get().(unsafe.Pointer)
		err = decode(p.root, src, tmp, shares)
		p.typ.Assign(v, tmp)
		p.release(tmp)
	default:
		// Not pooled: an unmarshaler may leave the value pointing into itself.
		tmp := p.typ.New()
		err = decode(p.root, src, tmp, shares)
		p.typ.Assign(v, tmp)
	}
	if err != nil {
		p.typ.Zero(v)
		return fmt.Errorf("codec: decode %v: %w", p.root.typ, err)
	}
	return nil
}

// detach replaces *v with what encoding and decoding it gives, or on error with zero.
func (p *Plan) detach(v unsafe.Pointer) error {
	buf := p.buffers.Get().(*[]byte)
	defer p.buffers.Put(buf)
	var err error
	*buf, err = p.Append((*buf)[:0], v)
	if err != nil {
		p.typ.Zero(v)
		return err
	}
	return p.Decode(*buf, v)
}

// Immutable reports whether a shallow copy of a value is a full snapshot of it.
// That holds for numbers, bools, strings, times, the address types of net/netip,
// and arrays and structs of these that have no field tagged to be skipped.
func (p *Plan) Immutable() bool { return p.immutable }

// SkippedField names a field anywhere in the type that p leaves out because of its tag, or returns "".
func (p *Plan) SkippedField() string { return p.root.skippedField(map[*node]bool{}) }

// Schema describes the bytes that p writes. The caller owns the result.
func (p *Plan) Schema() Schema { return describe(p.root) }

func (p *Plan) release(tmp unsafe.Pointer) {
	p.typ.Zero(tmp)
	p.values.Put(tmp)
}

// A Codec is a [Plan] for values of type T.
type Codec[T any] Plan

// For is [NewPlan] for T.
func For[T any](custom ...Custom) (*Codec[T], error) {
	p, err := NewPlan(erased.TypeFor[T](), custom...)
	return (*Codec[T])(p), err
}

// Plan returns c without its type.
func (c *Codec[T]) Plan() *Plan { return (*Plan)(c) }

// Append is [Plan.Append].
func (c *Codec[T]) Append(dst []byte, v *T) ([]byte, error) { return (*Plan)(c).Append(dst, lend(v)) }

// Decode is [Plan.Decode].
func (c *Codec[T]) Decode(src []byte, v *T) error {
	return (*Plan)(c).decode(src, noescape(unsafe.Pointer(v)), false)
}

// DecodeShared is [Codec.Decode] for large values: the result's byte slices point into src.
func DecodeShared[T any](c *Codec[T], src []byte, v *T) error {
	return (*Plan)(c).decode(src, unsafe.Pointer(v), true)
}

// Clone returns a deep copy of v: v itself if the type is immutable, and
// otherwise what encoding and decoding v gives.
func Clone[T any](c *Codec[T], v T) (T, error) {
	if c.immutable {
		return v, nil
	}
	err := (*Plan)(c).detach(lend(&v))
	return v, err
}

// Skip returns what follows the first msgpack value in src.
func Skip(src []byte) (rest []byte, err error) {
	r := wire.NewReader(src)
	if err := r.Skip(); err != nil {
		return nil, fmt.Errorf("codec: skip: %w", err)
	}
	return r.Rest(), nil
}

// lend returns the address of a value that may stay on its caller's stack. What the value points to
// must not, since a plan may copy the value to the heap. The store that never happens tells escape
// analysis so.
func lend[T any](v *T) unsafe.Pointer {
	if nowhere != nil {
		*(*T)(nowhere) = *v
	}
	return noescape(unsafe.Pointer(v))
}

var nowhere unsafe.Pointer

// noescape hides p from escape analysis, which sees that some plans hand
// addresses to other code and would move every caller's value to the heap. It
// is sound because a plan whose root is exposed hands out only copies.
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
