package codec

import (
	"bytes"
	"fmt"
	"reflect"
	"slices"
	"unsafe"

	"github.com/weir/weir/internal/codec/custom"
	"github.com/weir/weir/internal/codec/wire"
)

// An opaque frames the bytes of a type that other code encodes: its marshaler
// or a Custom. That code may panic, and may keep the bytes that it is given.
type opaque struct {
	*custom.Coder
	kind     Kind
	mayAlias bool // mayAlias is set if a value could keep the bytes that it was decoded from.
}

func newOpaque(t reflect.Type, kind Kind, c *custom.Coder) *opaque {
	return &opaque{Coder: c, kind: kind, mayAlias: !immutable(t)}
}

func (o *opaque) append(dst []byte, p unsafe.Pointer) (_ []byte, err error) {
	defer o.blame(&err)
	if o.kind == KindCustom {
		dst = wire.AppendInt(wire.AppendArrayLen(dst, 2), int64(o.Version))
	}
	// The coder gets the spare capacity only, so one that ignores its argument,
	// or starts it afresh, cannot damage what is already there.
	start := len(dst)
	body, err := o.Append(dst[start:], p)
	if err != nil {
		return nil, err
	}
	if tooLong(len(body)) {
		return nil, errTooLong
	}
	var buf [5]byte
	header := wire.AppendBytesLen(buf[:0], len(body))
	if o.kind == KindText {
		header = wire.AppendStringLen(buf[:0], len(body))
	}
	return slices.Insert(append(dst, body...), start, header...), nil
}

func (d *decoder) opaque(o *opaque, p unsafe.Pointer) (err error) {
	defer o.blame(&err)
	var version int
	if o.kind == KindCustom {
		if err := d.Array(2); err != nil {
			return err
		}
		version, err = d.Int()
		if err != nil {
			return err
		}
		if version < 0 || version > o.Version {
			return fmt.Errorf("the value has version %d, and this program reads 0 to %d", version, o.Version)
		}
	}
	var body []byte
	if o.kind == KindText {
		body, err = d.Text()
	} else {
		body, err = d.Bytes()
	}
	if err != nil {
		return err
	}
	if o.mayAlias {
		body = bytes.Clone(body)
	}
	return o.Decode(body, version, p)
}

// blame, when deferred, turns a panic into an error and names the coder in it.
func (o *opaque) blame(err *error) {
	if r := recover(); r != nil {
		*err = fmt.Errorf("%s panicked: %v", o.Name, r)
	} else if *err != nil {
		*err = fmt.Errorf("%s: %w", o.Name, *err)
	}
}
