package codec

import (
	"fmt"
	"unsafe"
)

// sliceHeader is the layout of a slice of any type.
type sliceHeader struct {
	data     unsafe.Pointer
	len, cap int
}

// isNil reports whether the nullable value at p is nil. Every such type starts
// with a pointer that is nil just then.
func isNil(p unsafe.Pointer) bool { return *(*unsafe.Pointer)(p) == nil }

func loadInt(p unsafe.Pointer, size uintptr) int64 {
	switch size {
	case 8:
		return *(*int64)(p)
	case 4:
		return int64(*(*int32)(p))
	case 2:
		return int64(*(*int16)(p))
	}
	return int64(*(*int8)(p))
}

func loadUint(p unsafe.Pointer, size uintptr) uint64 {
	switch size {
	case 8:
		return *(*uint64)(p)
	case 4:
		return uint64(*(*uint32)(p))
	case 2:
		return uint64(*(*uint16)(p))
	}
	return uint64(*(*uint8)(p))
}

// storeInteger writes v, which is an int64 if negative is set, to the integer
// at p, provided that it fits.
func storeInteger(p unsafe.Pointer, op op, size uintptr, v uint64, negative bool) error {
	var fits bool
	switch bits := 8 * size; {
	case op == opUint:
		fits = !negative && v>>bits == 0
	case negative:
		fits = ^v>>(bits-1) == 0
	default:
		fits = v>>(bits-1) == 0
	}
	if !fits {
		return overflow(op, size, v, negative)
	}
	switch size {
	case 8:
		*(*uint64)(p) = v
	case 4:
		*(*uint32)(p) = uint32(v)
	case 2:
		*(*uint16)(p) = uint16(v)
	default:
		*(*uint8)(p) = uint8(v)
	}
	return nil
}

func overflow(op op, size uintptr, v uint64, negative bool) error {
	if negative {
		return fmt.Errorf("%d overflows %s%d", int64(v), kinds[op], 8*size)
	}
	return fmt.Errorf("%d overflows %s%d", v, kinds[op], 8*size)
}
