package state

import (
	"math/bits"
	"unsafe"
)

// A Recycler appends to the many short runs of bytes in a state. It leaves less room to spare than
// append, which would add half as much again to the state. So runs are moved often, and it hands the
// array that one has outgrown to the next that reaches this size, instead of to the garbage collector.
type Recycler struct {
	// spare has empty arrays by their size class.
	spare [recycledClasses][][]byte
}

const (
	// There are four size classes to each doubling, from minClassSize to 8 KiB.
	minClassSize    = 32
	recycledClasses = 4*8 + 1
	// spareArrays is the most that are kept of one class, which makes about 400 KiB in all.
	spareArrays = 8
)

// sizeClass returns the number and the size of the smallest class that has room for n bytes.
func sizeClass(n int) (class, size int) {
	n = max(n, minClassSize)
	shift := bits.Len(uint(n-1)) - 3
	quarters := (n-1)>>shift + 1 // This is from 5 to 8.
	return 4*shift + quarters - 16, quarters << shift
}

// Append is append(dst, more...). Nothing else may point into dst's array.
func (r *Recycler) Append(dst, more []byte) []byte {
	need := len(dst) + len(more)
	if need <= cap(dst) {
		return append(dst, more...)
	}
	var grown []byte
	class, size := sizeClass(need)
	if class < recycledClasses && len(r.spare[class]) > 0 {
		last := len(r.spare[class]) - 1
		grown = r.spare[class][last]
		r.spare[class][last] = nil
		r.spare[class] = r.spare[class][:last]
	} else {
		grown = make([]byte, 0, size)
	}
	grown = append(append(grown, dst...), more...)
	r.Release(dst)
	return grown
}

// Release takes an array that nothing points into any more.
func (r *Recycler) Release(b []byte) {
	class, size := sizeClass(cap(b))
	if size == cap(b) && class < recycledClasses && len(r.spare[class]) < spareArrays {
		r.spare[class] = append(r.spare[class], b[:0])
	}
}

// BytesOf returns the bytes of a string without a copy. They must not be changed.
func BytesOf(s string) []byte { return unsafe.Slice(unsafe.StringData(s), len(s)) }

// stringOf is the inverse of BytesOf. The string must not be kept.
func stringOf(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }
