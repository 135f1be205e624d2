package codec

import (
	"errors"
	"math"
	"time"
	"unsafe"

	"github.com/weir/weir/internal/base/prefetch"
	"github.com/weir/weir/internal/codec/wire"
	"github.com/weir/weir/restart"
)

// maxDepth bounds the pointers, slices and maps that lead to a value. Encoding
// and decoding count alike, so what can be written can be read.
const maxDepth = 10_000

var (
	errTooDeep = restart.Permanent(errors.New("the value has a cycle or is nested more than 10,000 deep"))
	errTooLong = TooLarge(MaxBytes)
)

func tooLong(n int) bool { return n > MaxBytes }

// append appends the value at p.
func (n *node) append(dst []byte, p unsafe.Pointer, depth int) ([]byte, error) {
	if n.nullable {
		if isNil(p) {
			return wire.AppendNil(dst), nil
		}
		depth++
		if depth > maxDepth {
			return nil, errTooDeep
		}
	}
	switch n.op {
	case opBool:
		return wire.AppendBool(dst, *(*bool)(p)), nil
	case opInt:
		return wire.AppendInt(dst, loadInt(p, n.size)), nil
	case opUint:
		return wire.AppendUint(dst, loadUint(p, n.size)), nil
	case opFloat:
		return appendFloat(dst, p, n.size), nil
	case opComplex:
		half := n.size / 2
		dst = appendFloat(wire.AppendArrayLen(dst, 2), p, half)
		return appendFloat(dst, unsafe.Add(p, half), half), nil
	case opString:
		s := *(*string)(p)
		if tooLong(len(s)) {
			return nil, errTooLong
		}
		return wire.AppendString(dst, s), nil
	case opBytes:
		return appendBytes(dst, *(*[]byte)(p))
	case opByteArray:
		return appendBytes(dst, unsafe.Slice((*byte)(p), n.len))
	case opTime:
		return appendTime(dst, *(*time.Time)(p)), nil
	case opArray:
		return n.elem.appendArray(dst, p, n.len, depth)
	case opStruct:
		return n.appendStruct(dst, p, depth)
	case opSlice:
		s := (*sliceHeader)(p)
		return n.elem.appendArray(dst, s.data, s.len, depth)
	case opMap:
		return n.appendMap(dst, *(*unsafe.Pointer)(p), depth)
	case opPointer:
		if n.elem.nullable {
			dst = wire.AppendArrayLen(dst, 1)
		}
		return n.elem.append(dst, *(*unsafe.Pointer)(p), depth)
	case opDynamic:
		return appendDynamic(dst, *(*any)(p), depth)
	default:
		return n.opaque.append(dst, p)
	}
}

func (n *node) appendStruct(dst []byte, p unsafe.Pointer, depth int) (_ []byte, err error) {
	dst = wire.AppendArrayLen(dst, len(n.fields))
	for i := range n.fields {
		f := &n.fields[i]
		// The commonest fields are worth sparing a call.
		switch field, value := f.node, unsafe.Add(p, f.offset); {
		case field.op == opUint && field.size == 8:
			dst = wire.AppendUint(dst, *(*uint64)(value))
		case field.op == opInt && field.size == 8:
			dst = wire.AppendInt(dst, *(*int64)(value))
		default:
			dst, err = field.append(dst, value, depth)
			if err != nil {
				return nil, at("."+f.name, err)
			}
		}
	}
	return dst, nil
}

// appendArray appends the count values of n's type that start at p.
func (n *node) appendArray(dst []byte, p unsafe.Pointer, count, depth int) (_ []byte, err error) {
	if tooLong(count) {
		return nil, errTooLong
	}
	dst = wire.AppendArrayLen(dst, count)
	// Counters, sketches and samples are worth loops of their own.
	switch {
	case n.op == opUint && n.size == 8:
		for _, v := range unsafe.Slice((*uint64)(p), count) {
			dst = wire.AppendUint(dst, v)
		}
	case n.op == opInt && n.size == 8:
		for _, v := range unsafe.Slice((*int64)(p), count) {
			dst = wire.AppendInt(dst, v)
		}
	case n.op == opFloat && n.size == 8:
		for _, v := range unsafe.Slice((*float64)(p), count) {
			dst = wire.AppendFloat64(dst, v)
		}
	default:
		trusted := trialEnd(dst, depth)
		for i := range count {
			if i%prefetchedItems == 0 && len(n.texts) > 0 {
				n.prefetchTexts(unsafe.Add(p, uintptr(i)*n.size), min(count-i, prefetchedItems))
			}
			dst, err = n.append(dst, unsafe.Add(p, uintptr(i)*n.size), depth)
			if err != nil {
				return nil, atIndex(i, err)
			}
			if len(dst) > trusted {
				if err := n.measureArray(p, count, depth); err != nil {
					return nil, err
				}
				trusted = math.MaxInt
			}
		}
	}
	return dst, nil
}

const prefetchedItems = 8

// prefetchTexts starts to load the strings of some items. In state that a checkpoint encodes they lie
// all over the heap, and the encoder would wait for one after the other.
func (n *node) prefetchTexts(items unsafe.Pointer, count int) {
	const mostTexts, mostLines = 4, 5
	addresses := make([]uintptr, 0, prefetchedItems*mostTexts*mostLines)
	for i := range uintptr(count) {
		for _, offset := range n.texts[:min(len(n.texts), mostTexts)] {
			addresses = prefetch.AppendLines(addresses, unsafe.Add(items, i*n.size+offset), 1)
		}
	}
	prefetch.All(addresses)
}

func (n *node) measureArray(p unsafe.Pointer, count, depth int) error {
	sizer := Sizer{Limit: MaxBytes}
	for i := range count {
		if err := sizer.Add(n.append(sizer.Scratch, unsafe.Add(p, uintptr(i)*n.size), depth)); err != nil {
			return err
		}
	}
	return nil
}

func appendFloat(dst []byte, p unsafe.Pointer, size uintptr) []byte {
	if size == 4 {
		return wire.AppendFloat32(dst, *(*float32)(p))
	}
	return wire.AppendFloat64(dst, *(*float64)(p))
}

func appendBytes(dst, b []byte) ([]byte, error) {
	if tooLong(len(b)) {
		return nil, errTooLong
	}
	return wire.AppendBytes(dst, b), nil
}
