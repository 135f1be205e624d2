package codec

import (
	"fmt"
	"reflect"
	"unsafe"

	"github.com/weir/weir/internal/codec/custom"
)

// A Custom replaces the built-in coding of a type wherever that type occurs.
// Make one with [Versioned] or with package codec/proto, and pass it to [For].
type Custom custom.Rule

// Versioned implements the function of the same name in the public package codec.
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
