package codec

import (
	"fmt"
	"io"
	"reflect"
	"time"
	"unsafe"

	"github.com/weir/weir/internal/codec/wire"
)

type decoder struct {
	wire.Reader
	// unclaimed counts the bytes of input that no allocation has been charged to yet.
	// Checking each length against the rest of the input is not enough: nested
	// slices could all lay claim to the same bytes.
	unclaimed int
	shares    bool // shares makes decoded byte slices point into the input.
}

// decode fills the zero value at p from the one value in src.
func decode(n *node, src []byte, p unsafe.Pointer, shares bool) error {
	d := decoder{Reader: wire.NewReader(src), unclaimed: len(src), shares: shares}
	if err := d.value(n, p, 0); err != nil {
		return err
	}
	if extra := len(d.Rest()); extra > 0 {
		return fmt.Errorf("%d bytes follow the value", extra)
	}
	return nil
}

func (n *node) isInteger() bool { return n.op == opInt || n.op == opUint }

// claim sets input aside for count values of at least minLen bytes each.
func (d *decoder) claim(count, minLen int) error {
	if minLen > 0 && count > d.unclaimed/minLen {
		return io.ErrUnexpectedEOF
	}
	d.unclaimed -= count * minLen
	return nil
}

// value fills the zero value at p.
func (d *decoder) value(n *node, p unsafe.Pointer, depth int) (err error) {
	if n.nullable {
		if d.Nil() {
			return nil
		}
		depth++
		if depth > maxDepth {
			return errTooDeep
		}
	}
	switch n.op {
	case opBool:
		*(*bool)(p), err = d.Bool()
		return err
	case opInt, opUint:
		v, negative, err := d.Integer()
		if err != nil {
			return err
		}
		return storeInteger(p, n.op, n.size, v, negative)
	case opFloat:
		return d.float(p, n.size)
	case opComplex:
		return d.complex(p, n.size/2)
	case opString:
		b, err := d.Text()
		*(*string)(p) = string(b)
		return err
	case opBytes:
		b, err := d.Bytes()
		b = b[:len(b):len(b)]
		if !d.shares {
			b = append([]byte{}, b...)
		}
		*(*[]byte)(p) = b
		return err
	case opByteArray:
		return d.byteArray(p, n.len)
	case opTime:
		*(*time.Time)(p), err = d.time(n.zones)
		return err
	case opArray:
		if err := d.Array(n.len); err != nil {
			return err
		}
		return d.elements(n.elem, p, n.len, depth)
	case opStruct:
		return d.fields(n, p, depth)
	case opSlice:
		return d.slice(n, p, depth)
	case opMap:
		*(*unsafe.Pointer)(p), err = d.entries(n, depth)
		return err
	case opPointer:
		return d.pointer(n.elem, p, depth)
	case opDynamic:
		*(*any)(p), err = d.dynamic(depth)
		return err
	default:
		return d.opaque(n.opaque, p)
	}
}

func (d *decoder) float(p unsafe.Pointer, size uintptr) (err error) {
	if size == 4 {
		*(*float32)(p), err = d.Float32()
	} else {
		*(*float64)(p), err = d.Float64()
	}
	return err
}

func (d *decoder) complex(p unsafe.Pointer, half uintptr) error {
	if err := d.Array(2); err != nil {
		return err
	}
	if err := d.float(p, half); err != nil {
		return err
	}
	return d.float(unsafe.Add(p, half), half)
}

func (d *decoder) byteArray(p unsafe.Pointer, n int) error {
	b, err := d.Bytes()
	if err == nil && len(b) != n {
		return fmt.Errorf("want %d bytes, found %d", n, len(b))
	}
	copy(unsafe.Slice((*byte)(p), n), b)
	return err
}

func (d *decoder) fields(n *node, p unsafe.Pointer, depth int) error {
	if err := d.Array(len(n.fields)); err != nil {
		return err
	}
	for i := range n.fields {
		f := &n.fields[i]
		// The commonest fields are worth sparing two calls.
		if f.node.size == 8 && f.node.isInteger() && d.Natural((*uint64)(unsafe.Add(p, f.offset))) {
			continue
		}
		if err := d.value(f.node, unsafe.Add(p, f.offset), depth); err != nil {
			return at("."+f.name, err)
		}
	}
	return nil
}

func (d *decoder) elements(elem *node, p unsafe.Pointer, count, depth int) error {
	if (elem.op == opInt || elem.op == opUint) && elem.size == 8 {
		return d.words(elem.op, unsafe.Slice((*uint64)(p), count))
	}
	for i := range count {
		if err := d.value(elem, unsafe.Add(p, uintptr(i)*elem.size), depth); err != nil {
			return atIndex(i, err)
		}
	}
	return nil
}

// words is elements for 64-bit integers, where only the sign can overflow.
func (d *decoder) words(op op, dst []uint64) error {
	for i := range dst {
		v, negative, err := d.Integer()
		if err != nil {
			return atIndex(i, err)
		}
		if negative != (op == opInt && int64(v) < 0) {
			return atIndex(i, overflow(op, 8, v, negative))
		}
		dst[i] = v
	}
	return nil
}

func (d *decoder) slice(n *node, p unsafe.Pointer, depth int) error {
	count, err := d.ArrayLen()
	if err != nil {
		return err
	}
	if count == 0 {
		// An empty slice never touches its array, so any type's will do.
		*(*[]struct{})(p) = []struct{}{}
		return nil
	}
	if err := d.claim(count, n.elem.minLen); err != nil {
		return err
	}
	// Unlike MakeSlice, Grow allocates the array alone, and no header.
	reflect.NewAt(n.typ, p).Elem().Grow(count)
	s := (*sliceHeader)(p)
	s.len = count
	return d.elements(n.elem, s.data, count, depth)
}

func (d *decoder) pointer(elem *node, p unsafe.Pointer, depth int) error {
	if elem.nullable {
		if err := d.Array(1); err != nil {
			return err
		}
	}
	// The first byte was claimed for the pointer, in case it was nil.
	if err := d.claim(1, elem.minLen-1); err != nil {
		return err
	}
	target := reflect.New(elem.typ).UnsafePointer()
	*(*unsafe.Pointer)(p) = target
	return d.value(elem, target, depth)
}
