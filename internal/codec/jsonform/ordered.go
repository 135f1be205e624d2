package jsonform

import (
	"io"

	"github.com/weir/weir/internal/codec"
	"github.com/weir/weir/internal/codec/wire"
)

// OrderedJSON is [Form.JSON] for the ordered form, which the keys of a map state have.
func (f *Form) OrderedJSON(dst, ordered []byte) ([]byte, error) {
	var stored []byte
	err := walkKey(f.root, func(n int) error { stored = wire.AppendArrayLen(stored, n); return nil }, func(s *codec.Schema) (err error) {
		size := s.Len
		switch s.Kind {
		case codec.KindInt, codec.KindUint:
			var v uint64
			var negative bool
			v, negative, ordered, err = wire.OrderedInteger(ordered)
			if negative {
				stored = wire.AppendInt(stored, int64(v))
			} else {
				stored = wire.AppendUint(stored, v)
			}
			return err
		case codec.KindString:
			var text string
			text, ordered, err = wire.OrderedString(ordered)
			stored = wire.AppendString(stored, text)
			return err
		case codec.KindBool:
			size = 1
		default:
		}
		if size < 0 || len(ordered) < size {
			return io.ErrUnexpectedEOF
		}
		if s.Kind == codec.KindBool {
			stored = wire.AppendBool(stored, ordered[0] != 0)
		} else {
			stored = wire.AppendBytes(stored, ordered[:size])
		}
		ordered = ordered[size:]
		return nil
	})
	if err == nil && len(ordered) > 0 {
		err = wire.ErrNotOrdered
	}
	if err != nil {
		return dst, err
	}
	return f.JSON(dst, stored)
}

// Ordered is the inverse of [Form.OrderedJSON].
func (f *Form) Ordered(dst, text []byte) ([]byte, error) {
	stored, err := f.Stored(nil, text)
	if err != nil {
		return nil, err
	}
	in := wire.NewReader(stored)
	err = walkKey(f.root, in.Array, func(s *codec.Schema) error {
		switch s.Kind {
		case codec.KindInt, codec.KindUint:
			v, negative, err := in.Integer()
			dst = wire.AppendOrderedInteger(dst, v, negative)
			return err
		case codec.KindString:
			text, err := in.Text()
			dst = wire.AppendOrderedString(dst, string(text))
			return err
		case codec.KindBool:
			v, err := in.Bool()
			dst = append(dst, 0)
			if v {
				dst[len(dst)-1] = 1
			}
			return err
		default:
			b, err := in.Bytes()
			dst = append(dst, b...)
			return err
		}
	})
	return dst, err
}

// maxKeyParts keeps a made-up schema from being walked for ever.
const maxKeyParts = 1 << 16

// walkKey visits the arrays and scalars of a key, which has a fixed shape.
func walkKey(root *codec.Schema, array func(n int) error, scalar func(*codec.Schema) error) error {
	parts := 0
	var walk func(*codec.Schema) error
	walk = func(s *codec.Schema) (err error) {
		parts++
		if s == nil || parts > maxKeyParts {
			return errSchema
		}
		switch s.Kind {
		case codec.KindStruct:
			err = array(len(s.Fields))
			for i := 0; err == nil && i < len(s.Fields); i++ {
				err = walk(&s.Fields[i].Type)
			}
		case codec.KindArray:
			err = array(s.Len)
			for i := 0; err == nil && i < s.Len; i++ {
				err = walk(s.Elem)
			}
		case codec.KindBool, codec.KindInt, codec.KindUint, codec.KindString, codec.KindByteArray:
			err = scalar(s)
		default:
			err = errSchema
		}
		return err
	}
	return walk(root)
}
