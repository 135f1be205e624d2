package jsonform

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	jsonv2 "github.com/go-json-experiment/json"

	"github.com/weir/weir/internal/codec"
	"github.com/weir/weir/internal/codec/wire"
)

// Stored appends the stored form of one JSON value. It refuses all that the
// schema's type could not hold exactly.
func (f *Form) Stored(dst, text []byte) ([]byte, error) {
	return f.parse(dst, f.root, bytes.TrimSpace(text), 0)
}

// Typed is Stored for what a person has typed: JSON or, for a string, also bare text.
func (f *Form) Typed(text string) ([]byte, error) {
	stored, err := f.Stored(nil, []byte(text))
	if err != nil {
		if quoted, retry := f.Stored(nil, AppendText(nil, []byte(text))); retry == nil {
			return quoted, nil
		}
	}
	return stored, err
}

// Decode is json.Unmarshal without its guesses: names must match exactly and
// occur once, and text must be valid.
func Decode[T any](text []byte) (v T, err error) {
	if string(text) == "null" {
		return v, errors.New("it cannot be null")
	}
	err = jsonv2.Unmarshal(text, &v, jsonv2.RejectUnknownMembers(true))
	return v, err
}

// Text is the inverse of [AppendText].
func Text(text []byte) (string, error) {
	if bytes.HasPrefix(text, []byte("{")) {
		raw, err := Decode[rawText](text)
		return string(raw.Base64), err
	}
	return Decode[string](text)
}

func (f *Form) parse(dst []byte, s *codec.Schema, text []byte, depth int) ([]byte, error) {
	s = f.resolve(s)
	if depth > maxDepth {
		return nil, errDepth
	}
	if s.Nullable && string(text) == "null" {
		return wire.AppendNil(dst), nil
	}
	switch s.Kind {
	case codec.KindStruct:
		return f.parseStruct(dst, s, text, depth+1)
	case codec.KindMap:
		return f.parseMap(dst, s, text, depth+1)
	case codec.KindPointer:
		if !f.resolve(s.Elem).Nullable {
			return f.parse(dst, s.Elem, text, depth+1)
		}
		return f.parseArray(dst, s.Elem, 1, text, depth+1)
	case codec.KindArray:
		return f.parseArray(dst, s.Elem, s.Len, text, depth+1)
	case codec.KindSlice:
		return f.parseArray(dst, s.Elem, -1, text, depth+1)
	case codec.KindComplex:
		return f.parseArray(dst, &codec.Schema{Kind: codec.KindFloat, Bits: s.Bits / 2}, 2, text, depth+1)
	default:
	}
	dst, err := parseScalar(dst, s, text)
	if err != nil {
		return nil, fmt.Errorf("%.40s is no %v: %w", text, s, err)
	}
	return dst, nil
}

func (f *Form) parseStruct(dst []byte, s *codec.Schema, text []byte, depth int) ([]byte, error) {
	fields, err := Decode[map[string]json.RawMessage](text)
	if err != nil {
		return nil, fmt.Errorf("%.40s is no %v: %w", text, s, err)
	}
	dst = wire.AppendArrayLen(dst, len(s.Fields))
	for i, field := range s.Fields {
		value, ok := fields[field.Name]
		if !ok {
			return nil, fmt.Errorf("field %s is missing", field.Name)
		}
		dst, err = f.parse(dst, &s.Fields[i].Type, value, depth)
		if err != nil {
			return nil, fmt.Errorf("field %s: %w", field.Name, err)
		}
		delete(fields, field.Name)
	}
	for name := range fields {
		return nil, fmt.Errorf("%v has no field %q", s, name)
	}
	return dst, nil
}

// parseArray takes any number of items if n is negative.
func (f *Form) parseArray(dst []byte, elem *codec.Schema, n int, text []byte, depth int) ([]byte, error) {
	items, err := Decode[[]json.RawMessage](text)
	if err != nil {
		return nil, fmt.Errorf("%.40s is no array: %w", text, err)
	} else if n >= 0 && len(items) != n {
		return nil, fmt.Errorf("an array has %d items, not %d", len(items), n)
	}
	dst = wire.AppendArrayLen(dst, len(items))
	for i := 0; err == nil && i < len(items); i++ {
		dst, err = f.parse(dst, elem, items[i], depth)
	}
	return dst, err
}

func (f *Form) parseMap(dst []byte, s *codec.Schema, text []byte, depth int) (_ []byte, err error) {
	var pairs [][2]json.RawMessage
	if bytes.HasPrefix(text, []byte("{")) {
		var named map[string]json.RawMessage
		named, err = Decode[map[string]json.RawMessage](text)
		for name, value := range named {
			pairs = append(pairs, [2]json.RawMessage{AppendText(nil, []byte(name)), value})
		}
	} else {
		pairs, err = Decode[[][2]json.RawMessage](text)
	}
	if err != nil {
		return nil, fmt.Errorf("%.40s is no %v: %w", text, s, err)
	}
	entries, seen := make([][]byte, len(pairs)), map[string]bool{}
	for i, pair := range pairs {
		key, err := f.parse(nil, s.Key, pair[0], depth)
		if err != nil {
			return nil, err
		} else if seen[string(key)] && !bytes.Contains(pair[0], []byte(`"NaN`)) {
			return nil, fmt.Errorf("a map has the key %.40s twice", pair[0])
		}
		seen[string(key)] = true
		entries[i], err = f.parse(key, s.Elem, pair[1], depth)
		if err != nil {
			return nil, err
		}
	}
	slices.SortFunc(entries, bytes.Compare)
	return append(wire.AppendMapLen(dst, len(entries)), bytes.Join(entries, nil)...), nil
}

func parseScalar(dst []byte, s *codec.Schema, text []byte) ([]byte, error) {
	switch s.Kind {
	case codec.KindBool:
		v, err := Decode[bool](text)
		return wire.AppendBool(dst, v), err
	case codec.KindInt:
		v, err := strconv.ParseInt(string(text), 10, s.Bits)
		return wire.AppendInt(dst, v), errors.Unwrap(err)
	case codec.KindUint:
		v, err := strconv.ParseUint(string(text), 10, s.Bits)
		return wire.AppendUint(dst, v), errors.Unwrap(err)
	case codec.KindFloat:
		return parseFloat(dst, s.Bits, strings.Trim(string(text), `"`))
	case codec.KindString, codec.KindText:
		v, err := Text(text)
		return wire.AppendString(dst, v), err
	case codec.KindBytes, codec.KindByteArray, codec.KindBinary, codec.KindGob:
		v, err := Decode[[]byte](text)
		if err == nil && s.Kind == codec.KindByteArray && len(v) != s.Len {
			err = fmt.Errorf("it has %d bytes", len(v))
		}
		return wire.AppendBytes(dst, v), err
	case codec.KindCustom:
		v, err := Decode[customValue](text)
		if err == nil && (v.Version < 0 || v.Version > s.Version) {
			err = fmt.Errorf("it has version %d", v.Version)
		}
		return wire.AppendBytes(wire.AppendInt(wire.AppendArrayLen(dst, 2), int64(v.Version)), v.Base64), err
	case codec.KindTime:
		return parseTime(dst, text)
	case codec.KindAny:
		return storeDynamic(dst, text)
	default:
		return nil, errSchema
	}
}

func parseFloat(dst []byte, bits int, text string) ([]byte, error) {
	if bits == 32 {
		v, err := parseFloat32(text)
		return wire.AppendFloat32(dst, v), err
	}
	v, err := parseFloat64(text)
	return wire.AppendFloat64(dst, v), err
}

func parseFloat32(text string) (float32, error) {
	if hex, ok := strings.CutPrefix(text, "NaN:"); ok {
		raw, err := strconv.ParseUint(hex, 16, 32)
		return math.Float32frombits(uint32(raw)), errors.Unwrap(err)
	}
	v, err := strconv.ParseFloat(text, 32)
	return float32(v), errors.Unwrap(err)
}

func parseFloat64(text string) (float64, error) {
	if hex, ok := strings.CutPrefix(text, "NaN:"); ok {
		raw, err := strconv.ParseUint(hex, 16, 64)
		return math.Float64frombits(raw), errors.Unwrap(err)
	}
	v, err := strconv.ParseFloat(text, 64)
	return v, errors.Unwrap(err)
}

func parseTime(dst, text []byte) ([]byte, error) {
	zoned, err := Decode[zonedTime](text)
	if err != nil {
		t, err := parseInstant(text)
		if _, offset := t.Zone(); offset != 0 {
			return appendZoned(dst, t, offset, "", false), err
		}
		return wire.AppendTimestamp(dst, t), err
	}
	t, err := parseInstant(zoned.UTC)
	var zone string
	if err == nil && zoned.Zone != nil {
		zone, err = Text(zoned.Zone)
	}
	return appendZoned(dst, t, zoned.Offset, zone, zoned.Rules), err
}

func appendZoned(dst []byte, t time.Time, offset int, zone string, rules bool) []byte {
	dst = wire.AppendInt(wire.AppendTimestamp(wire.AppendArrayLen(dst, 4), t), int64(offset))
	return wire.AppendBool(wire.AppendString(dst, zone), rules)
}

func parseInstant(text []byte) (time.Time, error) {
	if bytes.HasPrefix(text, []byte("{")) {
		far, err := Decode[farTime](text)
		return time.Unix(far.Unix, far.Nanos).UTC(), err
	}
	return Decode[time.Time](text)
}
