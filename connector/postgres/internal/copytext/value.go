package copytext

import (
	"database/sql/driver"
	"encoding"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"time"
)

// errNull is how a format says that a value is NULL.
var errNull = errors.New("null")

// A format writes the values of one Go type as PostgreSQL reads them.
type format struct {
	// append adds the text of v, which is addressable, without escapes.
	append func(dst []byte, v reflect.Value) ([]byte, error)
	// plain says that the text never needs any.
	plain bool
	// array says that it is an array, which needs no quotes within another.
	array bool
}

func implements[I any](t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[I]())
}

func formatsItself(t reflect.Type) bool {
	return implements[driver.Valuer](t) || implements[encoding.TextMarshaler](t)
}

// formatOf returns the format of t, which is a part of the types in outer.
func formatOf(t reflect.Type, outer []reflect.Type) (format, error) {
	switch {
	case slices.Contains(outer, t):
		return format{}, fmt.Errorf("%v contains itself", t)
	case t == reflect.TypeFor[time.Time]():
		return format{append: appendTimeValue, plain: true}, nil
	case t == reflect.TypeFor[time.Duration]():
		return format{append: appendDuration, plain: true}, nil
	case t == reflect.TypeFor[json.RawMessage]():
		return nullable(t, format{append: appendRaw}), nil
	case implements[driver.Valuer](t):
		return format{append: appendValuer}, nil
	case implements[encoding.TextMarshaler](t):
		return nullable(t, format{append: appendMarshaler}), nil
	}
	switch zero := reflect.Zero(t); {
	case zero.CanInt():
		return format{append: appendInt, plain: true}, nil
	case zero.CanUint():
		return format{append: appendUint, plain: true}, nil
	case zero.CanFloat():
		return format{append: appendFloat, plain: true}, nil
	}
	switch t.Kind() {
	case reflect.Bool:
		return format{append: appendBool, plain: true}, nil
	case reflect.String:
		return format{append: appendString}, nil
	case reflect.Map, reflect.Struct:
		return nullable(t, format{append: appendJSON}), nil
	case reflect.Pointer:
		f, err := formatOf(t.Elem(), append(outer, t))
		appendElem := f.append
		f.append = func(dst []byte, v reflect.Value) ([]byte, error) { return appendElem(dst, v.Elem()) }
		return nullable(t, f), err
	case reflect.Slice, reflect.Array:
		if t.Elem().Kind() == reflect.Uint8 {
			return nullable(t, format{append: appendBytes}), nil
		}
		elem, err := formatOf(t.Elem(), append(outer, t))
		return nullable(t, format{append: elem.appendArray, array: true}), err
	}
	return format{}, fmt.Errorf("no column can hold a %v", t)
}

// nullable makes nil NULL, if t has one.
func nullable(t reflect.Type, f format) format {
	if k := t.Kind(); k == reflect.Pointer || k == reflect.Slice || k == reflect.Map {
		appendValue := f.append
		f.append = func(dst []byte, v reflect.Value) ([]byte, error) {
			if v.IsNil() {
				return nil, errNull
			}
			return appendValue(dst, v)
		}
	}
	return f
}

func appendBool(dst []byte, v reflect.Value) ([]byte, error) {
	if v.Bool() {
		return append(dst, 't'), nil
	}
	return append(dst, 'f'), nil
}

func appendInt(dst []byte, v reflect.Value) ([]byte, error) {
	return strconv.AppendInt(dst, v.Int(), 10), nil
}

func appendUint(dst []byte, v reflect.Value) ([]byte, error) {
	return strconv.AppendUint(dst, v.Uint(), 10), nil
}

// appendFloat writes whole numbers without an exponent, so that integer columns take them.
func appendFloat(dst []byte, v reflect.Value) ([]byte, error) {
	f, style := v.Float(), byte('g')
	if size := max(f, -f); 1 <= size && size < 1e21 {
		style = 'f'
	}
	return strconv.AppendFloat(dst, f, style, -1, v.Type().Bits()), nil
}

func appendString(dst []byte, v reflect.Value) ([]byte, error) {
	return append(dst, v.String()...), nil
}

func appendRaw(dst []byte, v reflect.Value) ([]byte, error) { return append(dst, v.Bytes()...), nil }

func appendBytes(dst []byte, v reflect.Value) ([]byte, error) {
	return hex.AppendEncode(append(dst, `\x`...), v.Bytes()), nil
}

func appendTimeValue(dst []byte, v reflect.Value) ([]byte, error) {
	t, _ := reflect.TypeAssert[*time.Time](v.Addr())
	return appendTime(dst, *t), nil
}

// appendTime cuts off nanoseconds, which the server would round, perhaps into the next day.
func appendTime(dst []byte, t time.Time) []byte {
	t = t.Add(-time.Duration(t.Nanosecond() % 1000))
	_, offset := t.Zone()
	year := t.Year()
	if year > 0 && year < 10000 && offset%60 == 0 {
		begin := len(dst)
		dst = t.AppendFormat(dst, time.RFC3339Nano)
		// The server has to look letters up in a table.
		dst[begin+len(time.DateOnly)] = ' '
		if offset == 0 {
			dst = append(dst[:len(dst)-1], "+00"...)
		}
		return dst
	}
	era := ""
	if year <= 0 {
		year, era = 1-year, " BC"
	}
	return fmt.Appendf(dst, "%04d%s%s", year, t.Format("-01-02 15:04:05.999999-07:00:00"), era)
}

func appendJSON(dst []byte, v reflect.Value) ([]byte, error) {
	text, err := json.Marshal(v.Addr().Interface())
	return append(dst, text...), err
}

func appendMarshaler(dst []byte, v reflect.Value) ([]byte, error) {
	text, err := v.Addr().Interface().(encoding.TextMarshaler).MarshalText()
	return append(dst, text...), err
}

func appendValuer(dst []byte, v reflect.Value) ([]byte, error) {
	value, err := v.Addr().Interface().(driver.Valuer).Value()
	if err != nil {
		return nil, err
	} else if value == nil {
		return nil, errNull
	} else if !driver.IsValue(value) {
		return nil, fmt.Errorf("the Value method of %v returns a %T, which is no driver.Value", v.Type(), value)
	}
	inner := reflect.New(reflect.TypeOf(value)).Elem()
	inner.Set(reflect.ValueOf(value))
	f, err := formatOf(inner.Type(), nil)
	if err != nil {
		return nil, err
	}
	return f.append(dst, inner)
}

// appendArray writes v, whose elements have the format f.
func (f format) appendArray(dst []byte, v reflect.Value) ([]byte, error) {
	dst = append(dst, '{')
	for i := range v.Len() {
		if i > 0 {
			dst = append(dst, ',')
		}
		begin := len(dst)
		text, err := f.append(dst, v.Index(i))
		switch {
		case err == errNull: //nolint:errorlint // never wrapped
			dst = append(dst, "NULL"...)
		case err != nil:
			return nil, err
		case f.array:
			dst = text
		default:
			dst = append(slices.Insert(escape(text, begin, &arrayEscapes), begin, '"'), '"')
		}
	}
	return append(dst, '}'), nil
}
