package wire

import (
	"bytes"
	"errors"
	"io"
	"math/bits"
	"strings"
)

// The ordered form is not msgpack: its bytes sort as its values do. An integer starts with a tag that sorts it by magnitude:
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

// ErrNotOrdered is the error for bytes that no writer of the ordered form makes.
var ErrNotOrdered = errors.New("the bytes are not in the ordered form")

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

// AppendOrderedInteger appends v, which is an int64 if negative is set.
func AppendOrderedInteger(dst []byte, v uint64, negative bool) []byte {
	tag, size := orderedTag(v, negative)
	dst = append(dst, tag)
	for i := size - 1; i >= 0; i-- {
		dst = append(dst, byte(v>>(8*i)))
	}
	return dst
}

// AppendOrderedString appends s.
func AppendOrderedString(dst []byte, s string) []byte {
	for {
		i := strings.IndexByte(s, 0)
		if i < 0 {
			return append(append(dst, s...), 0, endOfString)
		}
		dst = append(append(dst, s[:i]...), 0, escapedZero)
		s = s[i+1:]
	}
}

// OrderedInteger is the inverse of [AppendOrderedInteger].
func OrderedInteger(src []byte) (v uint64, negative bool, rest []byte, err error) {
	if len(src) == 0 {
		return 0, false, nil, io.ErrUnexpectedEOF
	}
	tag, src := src[0], src[1:]
	negative = tag < tagZero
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
		return 0, false, nil, io.ErrUnexpectedEOF
	}
	for _, b := range src[:size] {
		v = v<<8 | uint64(b)
	}
	if shortest, _ := orderedTag(v, negative); shortest != tag || (negative && int64(v) >= 0) {
		return 0, false, nil, ErrNotOrdered
	}
	return v, negative, src[size:], nil
}

// OrderedString is the inverse of [AppendOrderedString].
func OrderedString(src []byte) (s string, rest []byte, err error) {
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
			return "", nil, ErrNotOrdered
		}
	}
}
