// Package proto lets package codec store protocol buffers. It is a package of
// its own so that programs without them do not link protobuf.
package proto

import (
	"fmt"
	"reflect"
	"unsafe"

	"google.golang.org/protobuf/proto"

	"github.com/weir/weir/codec"
	"github.com/weir/weir/internal/codec/custom"
)

// Codec covers every pointer to a generated message, wherever it occurs.
//
// Messages are stored in protobuf's wire format, deterministically, with their
// oneofs and unknown fields. A nil message stays nil. A schema knows a message
// by its full protobuf name alone: a message may change as protobuf allows, and
// changes that protobuf does not allow go undetected.
func Codec() codec.Custom { return codec.Custom(custom.Family(coderFor)) }

func coderFor(t reflect.Type) (*custom.Coder, error) {
	if t.Kind() != reflect.Pointer || !custom.Declares[proto.Message](t.Elem()) {
		return nil, nil
	}
	message := func(p unsafe.Pointer) proto.Message {
		return reflect.NewAt(t.Elem(), p).Interface().(proto.Message)
	}
	empty := func() unsafe.Pointer { return reflect.New(t.Elem()).UnsafePointer() }

	descriptor := message(empty()).ProtoReflect().Descriptor()
	if descriptor == nil {
		return nil, fmt.Errorf("%v does not say which message it holds; use a generated type, anypb.Any or codec.Versioned", t)
	}
	// State may well hold a message whose required fields are not all set yet.
	marshal := proto.MarshalOptions{Deterministic: true, AllowPartial: true}
	unmarshal := proto.UnmarshalOptions{AllowPartial: true}
	return &custom.Coder{
		Name: "proto:" + string(descriptor.FullName()),
		Append: func(dst []byte, p unsafe.Pointer) ([]byte, error) {
			return marshal.MarshalAppend(dst, message(*(*unsafe.Pointer)(p)))
		},
		Decode: func(src []byte, _ int, p unsafe.Pointer) error {
			m := empty()
			*(*unsafe.Pointer)(p) = m
			return unmarshal.Unmarshal(src, message(m))
		},
	}, nil
}
