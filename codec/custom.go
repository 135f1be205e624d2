package codec

import (
	"fmt"
	"reflect"
	"unsafe"

	"github.com/weir/weir/codec/internal/custom"
)

// A Custom replaces the built-in coding of a type wherever that type occurs.
// Make one with [Versioned] or with package codec/proto, and pass it to [For].
type Custom custom.Rule

// Versioned stores values of type T by the given functions.
//
// The name stands for T in schemas and must stay the same when T is renamed or
// moved. Each value is stored with the version that wrote it, and decode is
// told which that was, so raising the version needs no rewrite of stored data.
// A value from a version above the current one is an error.
//
// encode appends to dst and returns the result. Both functions must be safe for
// concurrent use. If T can be nil, nil is stored without calling them.
func Versioned[T any](
	name string,
	version int,
	encode func(dst []byte, v T) ([]byte, error),
	decode func(src []byte, version int) (T, error),
) Custom {
	t := reflect.TypeFor[T]()
	if name == "" || version < 0 || encode == nil || decode == nil {
		return Custom(custom.Invalid(fmt.Errorf("codec.Versioned[%v] needs a name, a version of 0 or more, and both functions", t)))
	}
	return Custom(custom.Exact(t, &custom.Coder{
		Name:    name,
		Version: version,
		Append:  func(dst []byte, p unsafe.Pointer) ([]byte, error) { return encode(dst, *(*T)(p)) },
		Decode: func(src []byte, version int, p unsafe.Pointer) (err error) {
			*(*T)(p), err = decode(src, version)
			return err
		},
	}))
}
