package codec

import (
	"bytes"
	"errors"
	"io"
	"math/bits"
	"strings"
	"unsafe"
)

// In the ordered form, an integer starts with a tag that sorts it by magnitude:
//
//	0x00 to 0x07    negative; its low 8 to 1 bytes follow
//	0x08 to 0xf7    0 to 239; nothing follows
//	0xf8 to 0xff    240 or more; its low 1 to 8 bytes follow
//
// A string ends with 00 01, and has 00 ff for each zero byte in it, so it sorts
// before every string that it is a prefix of. A bool is 0 or 1. A byte array is
// itself. Arrays and structs are their parts, with no header.
const (
	tagZero     = 0x08
	tagMaxSmall = 0xf7
	maxSmall    = tagMaxSmall - tagZero

	endOfString = 0x01
	escapedZero = 0xff
)

var errNotOrdered = errors.New("the bytes are not in the ordered form")

func appendOrdered(dst []byte, steps []step, key unsafe.Pointer) []byte {
	for _, s := range steps {
		switch p := unsafe.Add(key, s.offset); s.op {
		case opBool, opByteArray:
			dst = append(dst, unsafe.Slice((*byte)(p), s.size)...)
		case opInt:
			v := loadInt(p, s.size)
			dst = appendOrderedInteger(dst, uint64(v), v < 0)
		case opUint:
			dst = appendOrderedInteger(dst, loadUint(p, s.size), false)
		case opString:
			dst = appendOrderedString(dst, *(*string)(p))
		}
	}
	return dst
}

// orderedTag returns the tag of an integer and the number of bytes after it.
func orderedTag(v uint64, negative bool) (tag byte, size int) {
	switch {
	case negative:
		size = max(1, (bits.Len64(^v)+7)/8)
		return tagZero - byte(size), size
	case v <= maxSmall:
		return tagZero + byte(v), 0
	}
	size = (bits.Len64(v) + 7) / 8
	return tagMaxSmall + byte(size), size
}

func appendOrderedInteger(dst []byte, v uint64, negative bool) []byte {
	tag, size := orderedTag(v, negative)
	dst = append(dst, tag)
	for i := size - 1; i >= 0; i-- {
		dst = append(dst, byte(v>>(8*i)))
	}
	return dst
}

func appendOrderedString(dst []byte, s string) []byte {
	for {
		i := strings.IndexByte(s, 0)
		if i < 0 {
			return append(append(dst, s...), 0, endOfString)
		}
		dst = append(append(dst, s[:i]...), 0, escapedZero)
		s = s[i+1:]
	}
}

func decodeOrdered(src []byte, steps []step, key unsafe.Pointer) (rest []byte, err error) {
	for _, s := range steps {
		switch p := unsafe.Add(key, s.offset); s.op {
		case opBool, opByteArray:
			if uintptr(len(src)) < s.size {
				return nil, io.ErrUnexpectedEOF
			}
			if s.op == opBool && src[0] > 1 {
				return nil, errNotOrdered
			}
			src = src[copy(unsafe.Slice((*byte)(p), s.size), src):]
		case opInt, opUint:
			src, err = decodeOrderedInteger(src, s, p)
		case opString:
			*(*string)(p), src, err = decodeOrderedString(src)
		}
		if err != nil {
			return nil, err
		}
	}
	return src, nil
}

func decodeOrderedInteger(src []byte, s step, p unsafe.Pointer) (rest []byte, err error) {
	if len(src) == 0 {
		return nil, io.ErrUnexpectedEOF
	}
	tag, src := src[0], src[1:]
	negative := tag < tagZero
	var v uint64
	var size int
	switch {
	case negative:
		v, size = ^uint64(0), int(tagZero-tag)
	case tag <= tagMaxSmall:
		v = uint64(tag - tagZero)
	default:
		size = int(tag - tagMaxSmall)
	}
	if len(src) < size {
		return nil, io.ErrUnexpectedEOF
	}
	for _, b := range src[:size] {
		v = v<<8 | uint64(b)
	}
	if shortest, _ := orderedTag(v, negative); shortest != tag || (negative && int64(v) >= 0) {
		return nil, errNotOrdered
	}
	return src[size:], storeInteger(p, s.op, s.size, v, negative)
}

func decodeOrderedString(src []byte) (s string, rest []byte, err error) {
	var unescaped []byte
	for {
		i := bytes.IndexByte(src, 0)
		if i < 0 || i == len(src)-1 {
			return "", nil, io.ErrUnexpectedEOF
		}
		switch src[i+1] {
		case endOfString:
			return string(unescaped) + string(src[:i]), src[i+2:], nil
		case escapedZero:
			unescaped, src = append(unescaped, src[:i+1]...), src[i+2:]
		default:
			return "", nil, errNotOrdered
		}
	}
}
