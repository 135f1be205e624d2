package state

import (
	"slices"
	"unsafe"
)

// AppendSnugly is append with less room to spare. State has many short lists, whose spare room
// would add up to half as much again.
func AppendSnugly(dst, more []byte) []byte {
	const doublesUpTo = 64
	if need := len(dst) + len(more); need > cap(dst) && need > doublesUpTo {
		dst = append(slices.Grow([]byte(nil), need+len(dst)/8), dst...)
	}
	return append(dst, more...)
}

// BytesOf returns the bytes of a string without a copy. They must not be changed.
func BytesOf(s string) []byte { return unsafe.Slice(unsafe.StringData(s), len(s)) }

// stringOf is the inverse of BytesOf. The string must not be kept.
func stringOf(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }
