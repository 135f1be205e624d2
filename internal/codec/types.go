package codec

import (
	"net/netip"
	"reflect"
	"time"
)

var timeType = reflect.TypeFor[time.Time]()

// isTime also covers types defined as time.Time.
func isTime(t reflect.Type) bool { return t.Kind() == reflect.Struct && t.ConvertibleTo(timeType) }

// isAddress reports whether t is a type of net/netip. These hold a pointer, but
// to an interned value that never changes.
func isAddress(t reflect.Type) bool {
	return t == reflect.TypeFor[netip.Addr]() || t == reflect.TypeFor[netip.AddrPort]() || t == reflect.TypeFor[netip.Prefix]()
}

func skipped(f reflect.StructField) bool { return f.Tag.Get("codec") == "-" }

// embedsStruct reports whether f is an embedded struct, whose exported fields
// are public even if its type is not.
func embedsStruct(f reflect.StructField) bool {
	t := f.Type
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return f.Anonymous && t.Kind() == reflect.Struct
}

func scalarOp(t reflect.Type) (op, bool) {
	switch t.Kind() {
	case reflect.Bool:
		return opBool, true
	case reflect.Int, reflect.Int8, reflect.Int16, reflect.Int32, reflect.Int64:
		return opInt, true
	case reflect.Uint, reflect.Uint8, reflect.Uint16, reflect.Uint32, reflect.Uint64:
		return opUint, true
	case reflect.Float32, reflect.Float64:
		return opFloat, true
	case reflect.Complex64, reflect.Complex128:
		return opComplex, true
	case reflect.String:
		return opString, true
	}
	return 0, false
}

// immutable reports whether a value of t reaches no memory that can change.
func immutable(t reflect.Type) bool {
	return madeOf(t, func(t reflect.Type) bool { return isTime(t) || isAddress(t) })
}

// equalsItsCopy reports whether == holds between a value of t and its decoded
// copy. NaN aside, that is: it finds nothing in the original map either.
func equalsItsCopy(t reflect.Type) bool { return madeOf(t, isAddress) }

// madeOf reports whether t holds nothing but scalars and types that leaf
// accepts, and skips no field.
func madeOf(t reflect.Type, leaf func(reflect.Type) bool) bool {
	if _, ok := scalarOp(t); ok || leaf(t) {
		return true
	}
	switch t.Kind() {
	case reflect.Array:
		return madeOf(t.Elem(), leaf)
	case reflect.Struct:
		for f := range t.Fields() {
			if f.Name != "_" && (skipped(f) || !madeOf(f.Type, leaf)) {
				return false
			}
		}
		return true
	}
	return false
}
