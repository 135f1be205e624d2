// Package wire reads and writes single msgpack values.
//
// Writers always choose the shortest form, so equal values give equal bytes.
// Their callers keep lengths below 2^32, which is all that msgpack can express.
// Readers check every length against the input before they act on it.
package wire

import (
	"encoding/binary"
	"math"
	"time"
)

// The first byte of a value. A fix form carries a small value or length in its
// low bits.
const (
	codeFixMap   = 0x80
	codeFixArray = 0x90
	codeFixStr   = 0xa0
	codeNil      = 0xc0
	codeUnused   = 0xc1
	codeFalse    = 0xc2
	codeTrue     = 0xc3
	codeBin8     = 0xc4
	codeBin16    = 0xc5
	codeBin32    = 0xc6
	codeExt8     = 0xc7
	codeExt16    = 0xc8
	codeExt32    = 0xc9
	codeFloat32  = 0xca
	codeFloat64  = 0xcb
	codeUint8    = 0xcc
	codeUint16   = 0xcd
	codeUint32   = 0xce
	codeUint64   = 0xcf
	codeInt8     = 0xd0
	codeInt16    = 0xd1
	codeInt32    = 0xd2
	codeInt64    = 0xd3
	codeFixExt1  = 0xd4
	codeFixExt4  = 0xd6
	codeFixExt8  = 0xd7
	codeFixExt16 = 0xd8
	codeStr8     = 0xd9
	codeStr16    = 0xda
	codeStr32    = 0xdb
	codeArray16  = 0xdc
	codeArray32  = 0xdd
	codeMap16    = 0xde
	codeMap32    = 0xdf
	codeNegFix   = 0xe0

	extTimestamp = 0xff
)

// AppendNil appends nil.
func AppendNil(dst []byte) []byte { return append(dst, codeNil) }

// AppendBool appends v.
func AppendBool(dst []byte, v bool) []byte {
	if v {
		return append(dst, codeTrue)
	}
	return append(dst, codeFalse)
}

// AppendUint appends v.
func AppendUint(dst []byte, v uint64) []byte {
	switch {
	case v <= math.MaxInt8:
		return append(dst, byte(v))
	case v <= math.MaxUint8:
		return append(dst, codeUint8, byte(v))
	case v <= math.MaxUint16:
		return append16(dst, codeUint16, uint16(v))
	case v <= math.MaxUint32:
		return append32(dst, codeUint32, uint32(v))
	}
	return append64(dst, codeUint64, v)
}

// AppendInt appends v. If v is not negative, the bytes are those of AppendUint.
func AppendInt(dst []byte, v int64) []byte {
	switch {
	case v >= 0:
		return AppendUint(dst, uint64(v))
	case v >= -32:
		return append(dst, byte(v))
	case v >= math.MinInt8:
		return append(dst, codeInt8, byte(v))
	case v >= math.MinInt16:
		return append16(dst, codeInt16, uint16(v))
	case v >= math.MinInt32:
		return append32(dst, codeInt32, uint32(v))
	}
	return append64(dst, codeInt64, uint64(v))
}

// AppendFloat32 appends v bit for bit.
func AppendFloat32(dst []byte, v float32) []byte {
	return append32(dst, codeFloat32, math.Float32bits(v))
}

// AppendFloat64 appends v bit for bit.
func AppendFloat64(dst []byte, v float64) []byte {
	return append64(dst, codeFloat64, math.Float64bits(v))
}

// AppendString appends s.
func AppendString(dst []byte, s string) []byte {
	if len(s) < 32 {
		return append(append(dst, codeFixStr|byte(len(s))), s...)
	}
	return append(AppendStringLen(dst, len(s)), s...)
}

// AppendStringLen appends the header of a string of n bytes.
func AppendStringLen(dst []byte, n int) []byte {
	switch {
	case n < 32:
		return append(dst, codeFixStr|byte(n))
	case n <= math.MaxUint8:
		return append(dst, codeStr8, byte(n))
	}
	return appendLongLen(dst, codeStr16, n)
}

// AppendBytes appends b as a byte string.
func AppendBytes(dst, b []byte) []byte { return append(AppendBytesLen(dst, len(b)), b...) }

// AppendBytesLen appends the header of a byte string of n bytes.
func AppendBytesLen(dst []byte, n int) []byte {
	if n <= math.MaxUint8 {
		return append(dst, codeBin8, byte(n))
	}
	return appendLongLen(dst, codeBin16, n)
}

// AppendArrayLen appends the header of an array of n values.
func AppendArrayLen(dst []byte, n int) []byte {
	if n < 16 {
		return append(dst, codeFixArray|byte(n))
	}
	return appendLongLen(dst, codeArray16, n)
}

// AppendMapLen appends the header of a map of n entries.
func AppendMapLen(dst []byte, n int) []byte {
	if n < 16 {
		return append(dst, codeFixMap|byte(n))
	}
	return appendLongLen(dst, codeMap16, n)
}

// AppendTimestamp appends the instant of t, without its zone, in msgpack's
// timestamp extension.
func AppendTimestamp(dst []byte, t time.Time) []byte {
	sec, nsec := uint64(t.Unix()), uint64(t.Nanosecond())
	switch {
	case sec>>32 == 0 && nsec == 0:
		return append32(append(dst, codeFixExt4), extTimestamp, uint32(sec))
	case sec>>34 == 0:
		return append64(append(dst, codeFixExt8), extTimestamp, nsec<<34|sec)
	}
	dst = append32(append(dst, codeExt8, 12), extTimestamp, uint32(nsec))
	return binary.BigEndian.AppendUint64(dst, sec)
}

// appendLongLen relies on every 32-bit code following its 16-bit one.
func appendLongLen(dst []byte, code16 byte, n int) []byte {
	if n <= math.MaxUint16 {
		return append16(dst, code16, uint16(n))
	}
	return append32(dst, code16+1, uint32(n))
}

func append16(dst []byte, code byte, v uint16) []byte {
	return append(dst, code, byte(v>>8), byte(v))
}

func append32(dst []byte, code byte, v uint32) []byte {
	return append(dst, code, byte(v>>24), byte(v>>16), byte(v>>8), byte(v))
}

func append64(dst []byte, code byte, v uint64) []byte {
	return binary.BigEndian.AppendUint64(append(dst, code), v)
}
