package codec

import (
	"io"
	"unsafe"

	"github.com/weir/weir/internal/codec/wire"
)

func appendOrdered(dst []byte, steps []step, key unsafe.Pointer) []byte {
	for _, s := range steps {
		switch p := unsafe.Add(key, s.offset); s.op {
		case opBool, opByteArray:
			dst = append(dst, unsafe.Slice((*byte)(p), s.size)...)
		case opInt:
			v := loadInt(p, s.size)
			dst = wire.AppendOrderedInteger(dst, uint64(v), v < 0)
		case opUint:
			dst = wire.AppendOrderedInteger(dst, loadUint(p, s.size), false)
		case opString:
			dst = wire.AppendOrderedString(dst, *(*string)(p))
		}
	}
	return dst
}

func decodeOrdered(src []byte, steps []step, key unsafe.Pointer) (rest []byte, err error) {
	for _, s := range steps {
		switch p := unsafe.Add(key, s.offset); s.op {
		case opBool, opByteArray:
			if uintptr(len(src)) < s.size {
				return nil, io.ErrUnexpectedEOF
			}
			if s.op == opBool && src[0] > 1 {
				return nil, wire.ErrNotOrdered
			}
			src = src[copy(unsafe.Slice((*byte)(p), s.size), src):]
		case opInt, opUint:
			src, err = decodeOrderedInteger(src, s, p)
		case opString:
			*(*string)(p), src, err = wire.OrderedString(src)
		}
		if err != nil {
			return nil, err
		}
	}
	return src, nil
}

func decodeOrderedInteger(src []byte, s step, p unsafe.Pointer) ([]byte, error) {
	v, negative, rest, err := wire.OrderedInteger(src)
	if err != nil {
		return nil, err
	}
	return rest, storeInteger(p, s.op, s.size, v, negative)
}
