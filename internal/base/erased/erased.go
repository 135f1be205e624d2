// Package erased handles values and slices whose type the code at hand does not name.
//
// Go compiles a generic function anew for each type, and every method of a generic type, used or
// not, in each job that names it. So the engine is generic only where a record passes. All else is
// written once against a [Type], and compiled once.
package erased

import (
	"reflect"
	"unsafe"
)

// A Type makes, copies and clears values as their Go type requires, so that the garbage collector
// sees all their pointers.
type Type struct {
	Reflect reflect.Type
	Size    uintptr

	make  func(n int) unsafe.Pointer
	copy  func(dst, src unsafe.Pointer, n int)
	clear func(p unsafe.Pointer, n int)
}

// TypeFor returns the Type of T.
//
//go:noinline
func TypeFor[T any]() *Type {
	t := reflect.TypeFor[T]()
	return &Type{
		Reflect: t,
		Size:    t.Size(),
		make:    func(n int) unsafe.Pointer { return unsafe.Pointer(unsafe.SliceData(make([]T, n))) },
		copy:    func(dst, src unsafe.Pointer, n int) { copy(unsafe.Slice((*T)(dst), n), unsafe.Slice((*T)(src), n)) },
		clear:   func(p unsafe.Pointer, n int) { clear(unsafe.Slice((*T)(p), n)) },
	}
}

// New returns a pointer to a zero value.
func (t *Type) New() unsafe.Pointer { return t.make(1) }

// Assign is *dst = *src.
func (t *Type) Assign(dst, src unsafe.Pointer) { t.copy(dst, src, 1) }

// Zero makes *p zero.
func (t *Type) Zero(p unsafe.Pointer) { t.clear(p, 1) }

// A Slice is a slice of values of some Type.
type Slice struct {
	Base     unsafe.Pointer
	Len, Cap int
}

// SliceOf erases the type of a slice.
func SliceOf[T any](s []T) Slice { return Slice{unsafe.Pointer(unsafe.SliceData(s)), len(s), cap(s)} }

// As is the inverse of [SliceOf].
func As[T any](s Slice) []T { return *(*[]T)(unsafe.Pointer(&s)) }

// Make returns an empty slice with room for n values.
func (t *Type) Make(n int) Slice { return Slice{Base: t.make(n), Cap: n} }

// At is &s[i], for an index below the capacity. It does not check that.
func (t *Type) At(s Slice, i int) unsafe.Pointer { return unsafe.Add(s.Base, uintptr(i)*t.Size) }

// Cut is s[from:to:to].
func (t *Type) Cut(s Slice, from, to int) Slice {
	if from == to {
		return Slice{} // A pointer just past the end would point into another object.
	}
	if from < 0 || from > to || to > s.Cap {
		panic("erased: slice bounds out of range")
	}
	return Slice{t.At(s, from), to - from, to - from}
}

// Append is append(s, more...), for a slice that has the room.
func (t *Type) Append(s, more Slice) Slice {
	if room := t.Cut(s, s.Len, s.Len+more.Len); room.Base != more.Base {
		t.copy(room.Base, more.Base, more.Len)
	}
	s.Len += more.Len
	return s
}

// Clear is clear(s).
func (t *Type) Clear(s Slice) { t.clear(s.Base, s.Len) }

// Parts flattens nested structs into their fields, of which it sets only the type and the offset.
// A value that is no struct is its own only part.
func Parts(t reflect.Type) (parts []reflect.StructField) {
	if t.Kind() != reflect.Struct {
		return []reflect.StructField{{Type: t}}
	}
	for f := range t.Fields() {
		for _, part := range Parts(f.Type) {
			part.Offset += f.Offset
			parts = append(parts, part)
		}
	}
	return parts
}

// TextOffsets returns the offsets of the [Parts] that are strings.
func TextOffsets(t reflect.Type) (offsets []uintptr) {
	for _, part := range Parts(t) {
		if part.Type.Kind() == reflect.String {
			offsets = append(offsets, part.Offset)
		}
	}
	return offsets
}
