package codec

import (
	"errors"
	"fmt"
	"reflect"
	"unsafe"

	"github.com/weir/weir/internal/codec/wire"
)

// A Key encodes keys of type K, such that two keys are == exactly when their
// bytes are equal. The bytes depend on neither the process nor the width of
// integers, and will not change. It is safe for concurrent use.
type Key[K comparable] struct {
	root  *node
	steps []step
}

// A step is one part of a key: a scalar, a byte array, or, as opArray, the
// header of an array or struct. Keys have a fixed shape, so a flat list of
// steps covers them.
type step struct {
	op     op
	offset uintptr
	size   uintptr // in bytes; for opArray, the number of values
}

// ForKey compiles a key codec for K, which must be a bool, an integer, a
// string, or an array or struct of these. Just as == does, it counts unexported
// fields and ignores blank fields and marshalers.
func ForKey[K comparable]() (*Key[K], error) {
	t := reflect.TypeFor[K]()
	root, err := compileKey(t)
	if err != nil {
		return nil, fmt.Errorf("codec: cannot use %v as a key: %w", t, err)
	}
	return &Key[K]{root: root, steps: flatten(nil, root, 0)}, nil
}

// Append appends key as canonical msgpack. It allocates only to grow dst.
func (k *Key[K]) Append(dst []byte, key K) []byte {
	p := unsafe.Pointer(&key)
	switch k.root.op {
	case opInt:
		return wire.AppendInt(dst, loadInt(p, unsafe.Sizeof(key)))
	case opUint:
		return wire.AppendUint(dst, loadUint(p, unsafe.Sizeof(key)))
	case opString:
		return wire.AppendString(dst, *(*string)(p))
	}
	return appendSteps(dst, k.steps, p)
}

// Decode reads a key that Append wrote from the front of src. The key shares no
// memory with src.
func (k *Key[K]) Decode(src []byte) (key K, rest []byte, err error) {
	if n, size := wire.SmallInteger(src); size > 0 && unsafe.Sizeof(key) == 8 && k.root.isInteger() {
		*(*uint64)(unsafe.Pointer(&key)) = n
		return key, src[size:], nil
	}
	d := decoder{Reader: wire.NewReader(src)}
	if err := d.value(k.root, noescape(unsafe.Pointer(&key)), 0); err != nil {
		return k.failed(err)
	}
	return key, d.Rest(), nil
}

// AppendOrdered appends key in a form, not msgpack, whose bytes sort as the keys
// do: false before true, numbers by value, strings bytewise, and arrays and
// structs part by part. No key's bytes are a prefix of another's, so whatever is
// appended to them leaves the order intact.
func (k *Key[K]) AppendOrdered(dst []byte, key K) []byte {
	return appendOrdered(dst, k.steps, unsafe.Pointer(&key))
}

// DecodeOrdered reads a key that AppendOrdered wrote from the front of src. The
// key shares no memory with src.
func (k *Key[K]) DecodeOrdered(src []byte) (key K, rest []byte, err error) {
	rest, err = decodeOrdered(src, k.steps, unsafe.Pointer(&key))
	if err != nil {
		return k.failed(err)
	}
	return key, rest, nil
}

// Schema describes the bytes that Append writes. The caller owns the result.
func (k *Key[K]) Schema() Schema { return describe(k.root) }

func (k *Key[K]) failed(cause error) (zero K, rest []byte, err error) {
	return zero, nil, fmt.Errorf("codec: decode key %v: %w", k.root.typ, cause)
}

func appendSteps(dst []byte, steps []step, key unsafe.Pointer) []byte {
	for _, s := range steps {
		switch p := unsafe.Add(key, s.offset); s.op {
		case opBool:
			dst = wire.AppendBool(dst, *(*bool)(p))
		case opInt:
			dst = wire.AppendInt(dst, loadInt(p, s.size))
		case opUint:
			dst = wire.AppendUint(dst, loadUint(p, s.size))
		case opString:
			dst = wire.AppendString(dst, *(*string)(p))
		case opByteArray:
			dst = wire.AppendBytes(dst, unsafe.Slice((*byte)(p), s.size))
		case opArray:
			dst = wire.AppendArrayLen(dst, int(s.size))
		}
	}
	return dst
}

func compileKey(t reflect.Type) (_ *node, err error) {
	n := newNode(t)
	op, scalar := scalarOp(t)
	switch {
	case op == opFloat || op == opComplex:
		return nil, fmt.Errorf("%v has no stable identity, as NaN differs from itself and -0 equals 0; "+
			"use a scaled integer or math.Float64bits", t)
	case scalar:
		n.op = op
	case isTime(t):
		return nil, fmt.Errorf("%v has many values for one instant; use its UnixNano or UnixMilli", t)
	case isAddress(t):
		return nil, fmt.Errorf("%v holds a pointer; use its String, or an address's As16", t)
	case t.Kind() == reflect.Array && t.Elem().Kind() == reflect.Uint8:
		n.op, n.len = opByteArray, t.Len()
	case t.Kind() == reflect.Array:
		n.op, n.len = opArray, t.Len()
		n.elem, err = compileKey(t.Elem())
		err = at("[]", err)
	case t.Kind() == reflect.Struct:
		n.op = opStruct
		n.fields, err = compileKeyFields(t)
	case t.Kind() == reflect.Interface:
		return nil, fmt.Errorf("%v is an interface; use a concrete type, such as a string or an integer", t)
	default:
		return nil, fmt.Errorf("%v is compared by address, which does not outlive the process; "+
			"use the value itself, or a string or integer that identifies it", t)
	}
	return n, err
}

func compileKeyFields(t reflect.Type) ([]field, error) {
	var fields []field
	for f := range t.Fields() {
		if f.Name == "_" {
			continue
		}
		if skipped(f) {
			return nil, at("."+f.Name, errors.New("a skipped field would give different keys the same bytes; "+
				"remove the field or its tag"))
		}
		child, err := compileKey(f.Type)
		if err != nil {
			return nil, at("."+f.Name, err)
		}
		fields = append(fields, field{name: f.Name, offset: f.Offset, node: child})
	}
	return fields, nil
}

// flatten appends the steps for a value of n's type at the given offset.
func flatten(steps []step, n *node, offset uintptr) []step {
	switch n.op {
	case opStruct:
		steps = append(steps, step{op: opArray, size: uintptr(len(n.fields))})
		for _, f := range n.fields {
			steps = flatten(steps, f.node, offset+f.offset)
		}
		return steps
	case opArray:
		steps = append(steps, step{op: opArray, size: uintptr(n.len)})
		for i := range uintptr(n.len) {
			steps = flatten(steps, n.elem, offset+i*n.elem.size)
		}
		return steps
	}
	return append(steps, step{op: n.op, offset: offset, size: n.size})
}
