package state

import (
	"reflect"
	"unsafe"

	"github.com/weir/weir/internal/base/erased"
)

// A slab holds the strings of values that are kept for good, side by side. Apart, each would cost the
// garbage collector a cache miss in every cycle, and keep alive the input that it was cut from.
type slab struct {
	// offsets are those of the strings in a value.
	offsets []uintptr
	bytes   []byte
}

const (
	slabSize = 32 << 10
	// A string beyond maxSlabbed stays where it is.
	maxSlabbed = slabSize / 16
)

func newSlab(value reflect.Type) slab { return slab{offsets: erased.Offsets(value, reflect.String)} }

// adopt moves the strings of a value into the slab. A string cannot change, so nobody can tell.
func (s *slab) adopt(value unsafe.Pointer) {
	for _, offset := range s.offsets {
		text := (*string)(unsafe.Add(value, offset))
		if len(*text) == 0 || len(*text) > maxSlabbed {
			continue
		}
		if len(*text) > cap(s.bytes)-len(s.bytes) {
			s.bytes = make([]byte, 0, slabSize)
		}
		start := len(s.bytes)
		s.bytes = append(s.bytes, *text...)
		*text = unsafe.String(&s.bytes[start], len(*text))
	}
}
