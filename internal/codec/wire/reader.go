package wire

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"time"
)

// A Reader takes values off the front of a byte slice. Slices that it returns
// point into that slice. Input that ends early gives [io.ErrUnexpectedEOF].
// After any error the position is undefined.
type Reader struct {
	src []byte
	pos int
}

// NewReader returns a reader at the start of src.
func NewReader(src []byte) Reader { return Reader{src: src} }

// Rest returns what has not been read.
func (r *Reader) Rest() []byte { return r.src[r.pos:] }

// Nil reports whether the next value is nil, and reads it if so.
func (r *Reader) Nil() bool {
	if r.peek() != codeNil {
		return false
	}
	r.pos++
	return true
}

// AtArray reports whether the next value is an array.
func (r *Reader) AtArray() bool {
	c := r.peek()
	return c&0xf0 == codeFixArray || c == codeArray16 || c == codeArray32
}

// AtInteger reports whether the next value is an integer.
func (r *Reader) AtInteger() bool {
	c := r.peek()
	return c < codeFixMap || c >= codeNegFix || c >= codeUint8 && c <= codeInt64
}

// AtText reports whether the next value is a string.
func (r *Reader) AtText() bool {
	c := r.peek()
	return c&0xe0 == codeFixStr || c >= codeStr8 && c <= codeStr32
}

// Bool reads a bool.
func (r *Reader) Bool() (bool, error) {
	c := r.peek()
	if c != codeTrue && c != codeFalse {
		return false, r.unexpected("a bool")
	}
	r.pos++
	return c == codeTrue, nil
}

// Integer reads an integer of any width. If negative is set, v is to be taken
// as an int64.
func (r *Reader) Integer() (v uint64, negative bool, err error) {
	switch c := r.peek(); {
	case c < codeFixMap || c >= codeNegFix:
		r.pos++
		return uint64(int8(c)), c >= codeNegFix, nil
	case c >= codeUint8 && c <= codeUint64:
		v, err = r.operand(1 << (c - codeUint8))
		return v, false, err
	case c >= codeInt8 && c <= codeInt64:
		size := 1 << (c - codeInt8)
		v, err = r.operand(size)
		shift := 64 - 8*size
		signed := int64(v) << shift >> shift
		return uint64(signed), signed < 0, err
	}
	return 0, false, r.unexpected("an integer")
}

// SmallInteger is a short cut for the commonest keys and values: it returns the
// integer from 0 below 2³² that src starts with, and its size; or else size 0.
func SmallInteger(src []byte) (v uint64, size int) {
	switch {
	case len(src) >= 5 && src[0] == codeUint32:
		return uint64(binary.BigEndian.Uint32(src[1:])), 5
	case len(src) >= 1 && src[0] < codeFixMap:
		return uint64(src[0]), 1
	case len(src) >= 3 && src[0] == codeUint16:
		return uint64(src[1])<<8 | uint64(src[2]), 3
	}
	return 0, 0
}

// Natural is a short cut that reads into v most integers that fit both an int64 and a uint64. Otherwise
// it reads nothing, makes *v zero, and returns false.
func (r *Reader) Natural(v *uint64) bool {
	src := r.Rest()
	n, size := SmallInteger(src)
	if size == 0 && len(src) >= 9 && src[0] == codeUint64 && src[1] <= math.MaxInt8 {
		n, size = binary.BigEndian.Uint64(src[1:]), 9
	}
	*v = n
	r.pos += size
	return size > 0
}

// Int reads an integer that fits an int.
func (r *Reader) Int() (int, error) {
	v, negative, err := r.Integer()
	if err == nil && (uint64(int(v)) != v || negative != (int(v) < 0)) {
		err = errors.New("integer overflows int")
	}
	return int(v), err
}

// Float32 reads a 32-bit float.
func (r *Reader) Float32() (float32, error) {
	if r.peek() != codeFloat32 {
		return 0, r.unexpected("a 32-bit float")
	}
	bits, err := r.operand(4)
	return math.Float32frombits(uint32(bits)), err
}

// Float64 reads a float of either width.
func (r *Reader) Float64() (float64, error) {
	switch r.peek() {
	case codeFloat64:
		bits, err := r.operand(8)
		return math.Float64frombits(bits), err
	case codeFloat32:
		v, err := r.Float32()
		return float64(v), err
	}
	return 0, r.unexpected("a float")
}

// Text reads a string.
func (r *Reader) Text() ([]byte, error) {
	switch c := r.peek(); {
	case c&0xe0 == codeFixStr:
		r.pos++
		return r.take(uint64(c & 0x1f))
	case c >= codeStr8 && c <= codeStr32:
		return r.sized(1 << (c - codeStr8))
	}
	return nil, r.unexpected("a string")
}

// Bytes reads a byte string.
func (r *Reader) Bytes() ([]byte, error) {
	if c := r.peek(); c >= codeBin8 && c <= codeBin32 {
		return r.sized(1 << (c - codeBin8))
	}
	return nil, r.unexpected("a byte string")
}

// ArrayLen reads the header of an array.
func (r *Reader) ArrayLen() (int, error) { return r.count(codeFixArray, codeArray16, "an array") }

// MapLen reads the header of a map.
func (r *Reader) MapLen() (int, error) { return r.count(codeFixMap, codeMap16, "a map") }

// Array reads the header of an array that must hold n values.
func (r *Reader) Array(n int) error {
	got, err := r.ArrayLen()
	if err == nil && got != n {
		return fmt.Errorf("want an array of %d values, found %d", n, got)
	}
	return err
}

// Timestamp reads a timestamp as a time in UTC.
func (r *Reader) Timestamp() (time.Time, error) {
	var header, size int
	switch r.peek() {
	case codeFixExt4:
		header, size = 2, 4
	case codeFixExt8:
		header, size = 2, 8
	case codeExt8:
		header, size = 3, 12
	default:
		return time.Time{}, r.unexpected("a timestamp")
	}
	b, err := r.take(uint64(header + size))
	if err != nil {
		return time.Time{}, err
	}
	var sec, nsec uint64
	switch body := b[header:]; size {
	case 4:
		sec = uint64(binary.BigEndian.Uint32(body))
	case 8:
		both := binary.BigEndian.Uint64(body)
		sec, nsec = both&(1<<34-1), both>>34
	default:
		sec, nsec = binary.BigEndian.Uint64(body[4:]), uint64(binary.BigEndian.Uint32(body))
	}
	if b[header-1] != extTimestamp || (size == 12 && b[1] != 12) || nsec >= 1e9 {
		return time.Time{}, errors.New("malformed timestamp")
	}
	return time.Unix(int64(sec), int64(nsec)).UTC(), nil
}

// Skip steps over one value. It counts the values that are still due instead
// of recursing, so no depth of nesting can exhaust the stack.
func (r *Reader) Skip() error {
	for due := 1; due > 0; due-- {
		n, err := r.skipHead()
		if err != nil {
			return err
		}
		if n > len(r.Rest())-(due-1) {
			return io.ErrUnexpectedEOF
		}
		due += n
	}
	return nil
}

// Raw reads one value without decoding it.
func (r *Reader) Raw() ([]byte, error) {
	start := r.pos
	if err := r.Skip(); err != nil {
		return nil, err
	}
	return r.src[start:r.pos], nil
}

// skipHead steps over a scalar, or over the header of an array or map, and
// returns the number of values inside.
func (r *Reader) skipHead() (inside int, err error) {
	switch c := r.peek(); {
	case c == codeUnused:
		err = r.unexpected("a value")
	case r.AtArray():
		return r.ArrayLen()
	case c&0xf0 == codeFixMap || c == codeMap16 || c == codeMap32:
		inside, err = r.MapLen()
		return 2 * inside, err
	case c&0xe0 == codeFixStr || (c >= codeStr8 && c <= codeStr32):
		_, err = r.Text()
	case c >= codeBin8 && c <= codeBin32:
		_, err = r.Bytes()
	case c >= codeExt8 && c <= codeExt32:
		// The length leaves out the byte that gives the extension's type.
		_, err = r.sized(1 << (c - codeExt8))
		if err == nil {
			_, err = r.take(1)
		}
	case c >= codeFixExt1 && c <= codeFixExt16:
		_, err = r.take(2 + 1<<(c-codeFixExt1))
	case c == codeFloat32 || c == codeFloat64:
		_, err = r.Float64()
	case c == codeNil || c == codeFalse || c == codeTrue:
		r.pos++
	default:
		_, _, err = r.Integer()
	}
	return 0, err
}

// peek returns the next byte, or at the end a code that starts no value.
func (r *Reader) peek() byte {
	if r.pos < len(r.src) {
		return r.src[r.pos]
	}
	return codeUnused
}

func (r *Reader) take(n uint64) ([]byte, error) {
	rest := r.Rest()
	if n > uint64(len(rest)) {
		return nil, io.ErrUnexpectedEOF
	}
	r.pos += int(n)
	return rest[:n:n], nil
}

// operand reads a code and the number of the given size that follows it.
func (r *Reader) operand(size int) (uint64, error) {
	b := r.src[r.pos+1:]
	if len(b) < size {
		return 0, io.ErrUnexpectedEOF
	}
	r.pos += 1 + size
	switch size {
	case 1:
		return uint64(b[0]), nil
	case 2:
		return uint64(binary.BigEndian.Uint16(b)), nil
	case 4:
		return uint64(binary.BigEndian.Uint32(b)), nil
	}
	return binary.BigEndian.Uint64(b), nil
}

// sized reads a code, a length of the given size, and that many bytes.
func (r *Reader) sized(size int) ([]byte, error) {
	n, err := r.operand(size)
	if err != nil {
		return nil, err
	}
	return r.take(n)
}

func (r *Reader) count(fix, code16 byte, want string) (int, error) {
	var n uint64
	var err error
	switch c := r.peek(); {
	case c&0xf0 == fix:
		r.pos++
		n = uint64(c & 0x0f)
	case c == code16 || c == code16+1:
		n, err = r.operand(2 << (c - code16))
	default:
		err = r.unexpected(want)
	}
	if n > uint64(len(r.src)-r.pos) {
		return 0, io.ErrUnexpectedEOF
	}
	return int(n), err
}

func (r *Reader) unexpected(want string) error {
	if r.pos >= len(r.src) {
		return io.ErrUnexpectedEOF
	}
	return fmt.Errorf("want %s at byte %d, found code %#02x", want, r.pos, r.peek())
}
