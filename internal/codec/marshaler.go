package codec

import (
	"encoding"
	"math/big"
	"reflect"
	"unsafe"

	"github.com/weir/weir/internal/codec/custom"
)

// These are the interfaces of encoding/gob, which is too large to link for them.
type (
	gobEncoder interface{ GobEncode() ([]byte, error) }
	gobDecoder interface{ GobDecode([]byte) error }
)

// findMarshaler returns the coding that t's own methods give it, or nil.
func findMarshaler(t reflect.Type) *opaque {
	if c := methodCoder(t, encoding.BinaryMarshaler.MarshalBinary, encoding.BinaryUnmarshaler.UnmarshalBinary); c != nil {
		preferAppender(c, t, encoding.BinaryAppender.AppendBinary)
		return newOpaque(t, KindBinary, c)
	}
	// The text of a big.Float leaves out its precision.
	if t != reflect.TypeFor[big.Float]() {
		if c := methodCoder(t, encoding.TextMarshaler.MarshalText, encoding.TextUnmarshaler.UnmarshalText); c != nil {
			preferAppender(c, t, encoding.TextAppender.AppendText)
			return newOpaque(t, KindText, c)
		}
	}
	if c := methodCoder(t, gobEncoder.GobEncode, gobDecoder.GobDecode); c != nil {
		return newOpaque(t, KindGob, c)
	}
	return nil
}

// methodCoder returns a coder that calls the two methods, or nil if t does not
// declare both.
func methodCoder[M, U any](t reflect.Type, marshal func(M) ([]byte, error), unmarshal func(U, []byte) error) *custom.Coder {
	if !custom.Declares[M](t) || !custom.Declares[U](t) {
		return nil
	}
	return &custom.Coder{
		Name: t.PkgPath() + "." + t.Name(),
		Append: func(dst []byte, p unsafe.Pointer) ([]byte, error) {
			b, err := marshal(receiver[M](t, p))
			return append(dst, b...), err
		},
		Decode: func(src []byte, _ int, p unsafe.Pointer) error { return unmarshal(receiver[U](t, p), src) },
	}
}

// preferAppender switches c to the method that need not allocate, if t has it.
func preferAppender[A any](c *custom.Coder, t reflect.Type, appendTo func(A, []byte) ([]byte, error)) {
	if custom.Declares[A](t) {
		c.Append = func(dst []byte, p unsafe.Pointer) ([]byte, error) { return appendTo(receiver[A](t, p), dst) }
	}
}

func receiver[I any](t reflect.Type, p unsafe.Pointer) I {
	return reflect.NewAt(t, p).Interface().(I)
}
