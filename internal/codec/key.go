package codec

import (
	"errors"
	"fmt"
	"reflect"
	"unsafe"

	"github.com/weir/weir/internal/codec/wire"
)

// A KeyPlan encodes keys of one type, which it takes by their addresses, such that two keys are ==
// exactly when their bytes are equal. The bytes depend on neither the process nor the width of
// integers, and will not change. It is safe for concurrent use.
type KeyPlan struct {
	root  *node
	size  uintptr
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

// NewKeyPlan compiles a plan for keys, which must be bools, integers, strings, or arrays or structs
// of these. Just as == does, it counts unexported fields and ignores blank fields and marshalers.
func NewKeyPlan(t reflect.Type) (*KeyPlan, error) {
	root, err := compileKey(t)
	if err != nil {
		return nil, fmt.Errorf("codec: cannot use %v as a key: %w", t, err)
	}
	return &KeyPlan{root: root, size: t.Size(), steps: flatten(nil, root, 0)}, nil
}

// Type returns that of the keys.
func (k *KeyPlan) Type() reflect.Type { return k.root.typ }

// Append appends *key as canonical msgpack. It allocates only to grow dst.
func (k *KeyPlan) Append(dst []byte, key unsafe.Pointer) []byte {
	switch k.root.op {
	case opInt:
		return wire.AppendInt(dst, loadInt(key, k.size))
	case opUint:
		return wire.AppendUint(dst, loadUint(key, k.size))
	case opString:
		return wire.AppendString(dst, *(*string)(key))
	}
	return appendSteps(dst, k.steps, key)
}

// Decode reads a key that Append wrote from the front of src. The key shares no
// memory with src.
func (k *KeyPlan) Decode(src []byte, key unsafe.Pointer) (rest []byte, err error) {
	if n, size := wire.SmallInteger(src); size > 0 && k.size == 8 && k.root.isInteger() {
		*(*uint64)(key) = n
		return src[size:], nil
	}
	d := decoder{Reader: wire.NewReader(src)}
	if err := d.value(k.root, noescape(key), 0); err != nil {
		return nil, k.wrap(err)
	}
	return d.Rest(), nil
}

// AppendOrdered appends *key in a form, not msgpack, whose bytes sort as the keys
// do: false before true, numbers by value, strings bytewise, and arrays and
// structs part by part. No key's bytes are a prefix of another's, so whatever is
// appended to them leaves the order intact.
func (k *KeyPlan) AppendOrdered(dst []byte, key unsafe.Pointer) []byte {
	return appendOrdered(dst, k.steps, key)
}

// DecodeOrdered reads a key that AppendOrdered wrote from the front of src. The
// key shares no memory with src.
func (k *KeyPlan) DecodeOrdered(src []byte, key unsafe.Pointer) (rest []byte, err error) {
	rest, err = decodeOrdered(src, k.steps, key)
	if err != nil {
		return nil, k.wrap(err)
	}
	return rest, nil
}

// Schema describes the bytes that Append writes. The caller owns the result.
func (k *KeyPlan) Schema() Schema { return describe(k.root) }

func (k *KeyPlan) wrap(cause error) error {
	return fmt.Errorf("codec: decode key %v: %w", k.root.typ, cause)
}

// A Key is a [KeyPlan] for keys of type K.
type Key[K comparable] KeyPlan

// ForKey is [NewKeyPlan] for K.
func ForKey[K comparable]() (*Key[K], error) {
	k, err := NewKeyPlan(reflect.TypeFor[K]())
	return (*Key[K])(k), err
}

// Plan returns k without its type.
func (k *Key[K]) Plan() *KeyPlan { return (*KeyPlan)(k) }

// Append is [KeyPlan.Append].
func (k *Key[K]) Append(dst []byte, key K) []byte { return k.Plan().Append(dst, unsafe.Pointer(&key)) }

// Decode is [KeyPlan.Decode]. On error the key is zero.
func (k *Key[K]) Decode(src []byte) (key K, rest []byte, err error) {
	rest, err = k.Plan().Decode(src, unsafe.Pointer(&key))
	if err != nil {
		return *new(K), nil, err
	}
	return key, rest, nil
}

// AppendOrdered is [KeyPlan.AppendOrdered].
func (k *Key[K]) AppendOrdered(dst []byte, key K) []byte {
	return k.Plan().AppendOrdered(dst, unsafe.Pointer(&key))
}

// DecodeOrdered is [KeyPlan.DecodeOrdered]. On error the key is zero.
func (k *Key[K]) DecodeOrdered(src []byte) (key K, rest []byte, err error) {
	rest, err = k.Plan().DecodeOrdered(src, unsafe.Pointer(&key))
	if err != nil {
		return *new(K), nil, err
	}
	return key, rest, nil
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
