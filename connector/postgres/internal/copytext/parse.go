package copytext

import (
	"bytes"
	"database/sql"
	"encoding"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgtype"
)

// A Kind says what a column, or an element of one, holds. It decides what an [sql.Scanner] is given.
type Kind uint8

// A scanner gets a string, a []byte, a []byte, a time.Time and a bool for these.
const (
	Text Kind = iota
	Bytea
	JSON
	Time
	Bool
)

// A Parser sets the fields of the struct T from what the server prints, and so undoes a [Layout].
// The server must print with DateStyle ISO, IntervalStyle postgres, TimeZone UTC and bytea_output hex.
type Parser[T any] struct {
	Columns []string
	fields  []field
	parsers []parser
}

// A parser sets v, which is addressable and zero. Text is nil for NULL, and is not kept.
type parser func(v reflect.Value, text []byte, kind Kind) error

// ParserFor returns the parser of T.
func ParserFor[T any]() (*Parser[T], error) {
	layout, err := For[T]()
	if err != nil {
		return nil, err
	}
	p := &Parser[T]{Columns: layout.Columns, fields: layout.fields}
	for _, f := range layout.fields {
		declared := reflect.TypeFor[T]().FieldByIndex(f.index)
		parse, err := parserOf(declared.Type)
		if err != nil {
			return nil, fmt.Errorf("field %s of %v: %w", declared.Name, reflect.TypeFor[T](), err)
		}
		p.parsers = append(p.parsers, parse)
	}
	return p, nil
}

// Parse sets the field of a column, which must be zero. Text is nil for NULL.
func (p *Parser[T]) Parse(row *T, column int, text []byte, kind Kind) error {
	v := reflect.ValueOf(row).Elem().FieldByIndex(p.fields[column].index)
	if err := p.parsers[column](v, text, kind); err != nil {
		return fmt.Errorf("column %q does not fit its field of type %v: %w", p.Columns[column], v.Type(), err)
	}
	return nil
}

var errNotNullable = errors.New("it has NULL, which needs a pointer")

func parserOf(t reflect.Type) (parser, error) {
	if implements[sql.Scanner](t) {
		return parseScanner, nil
	}
	parse, err := valueParserOf(t)
	k := t.Kind()
	hasNil := k == reflect.Pointer || k == reflect.Slice || k == reflect.Map
	return func(v reflect.Value, text []byte, kind Kind) error {
		switch {
		case text != nil:
			return parse(v, text, kind)
		case hasNil:
			return nil
		}
		return errNotNullable
	}, err
}

// valueParserOf returns a parser for what is not NULL. [formatOf] has accepted t.
func valueParserOf(t reflect.Type) (parser, error) {
	switch zero := reflect.Zero(t); {
	case t == reflect.TypeFor[time.Time]():
		return parseTimeValue, nil
	case t == reflect.TypeFor[time.Duration]():
		return parseDuration, nil
	case t == reflect.TypeFor[json.RawMessage]():
		return parseRaw, nil
	case implements[encoding.TextUnmarshaler](t):
		return parseUnmarshaler, nil
	case formatsItself(t):
		return nil, fmt.Errorf("%v writes itself, so it needs a method Scan or UnmarshalText to be read", t)
	case zero.CanInt():
		return parseInt, nil
	case zero.CanUint():
		return parseUint, nil
	case zero.CanFloat():
		return parseFloat, nil
	}
	switch t.Kind() {
	case reflect.Bool:
		return parseBool, nil
	case reflect.String:
		return parseString, nil
	case reflect.Map, reflect.Struct:
		return parseJSON, nil
	}
	elem, err := parserOf(t.Elem())
	switch {
	case t.Kind() == reflect.Pointer:
		return elem.parsePointer, err
	case t.Elem().Kind() == reflect.Uint8:
		return parseBytes, nil
	}
	return elem.parseArray, err
}

func (p parser) parsePointer(v reflect.Value, text []byte, kind Kind) error {
	v.Set(reflect.New(v.Type().Elem()))
	return p(v.Elem(), text, kind)
}

func parseBool(v reflect.Value, text []byte, _ Kind) error {
	b, err := strconv.ParseBool(string(text))
	v.SetBool(b)
	return err
}

func parseInt(v reflect.Value, text []byte, _ Kind) error {
	n, err := strconv.ParseInt(string(text), 10, v.Type().Bits())
	v.SetInt(n)
	return err
}

func parseUint(v reflect.Value, text []byte, _ Kind) error {
	n, err := strconv.ParseUint(string(text), 10, v.Type().Bits())
	v.SetUint(n)
	return err
}

func parseFloat(v reflect.Value, text []byte, _ Kind) error {
	f, err := strconv.ParseFloat(string(text), v.Type().Bits())
	v.SetFloat(f)
	return err
}

func parseString(v reflect.Value, text []byte, _ Kind) error {
	v.SetString(string(text))
	return nil
}

func parseRaw(v reflect.Value, text []byte, _ Kind) error {
	v.SetBytes(bytes.Clone(text))
	return nil
}

func parseJSON(v reflect.Value, text []byte, _ Kind) error {
	return json.Unmarshal(text, v.Addr().Interface())
}

func parseUnmarshaler(v reflect.Value, text []byte, _ Kind) error {
	return v.Addr().Interface().(encoding.TextUnmarshaler).UnmarshalText(text)
}

func parseBytes(v reflect.Value, text []byte, kind Kind) error {
	b, err := bytesOf(text, kind)
	switch {
	case err != nil:
		return err
	case v.Kind() == reflect.Slice:
		v.SetBytes(b)
	case len(b) != v.Len():
		return fmt.Errorf("it has %d bytes", len(b))
	default:
		copy(v.Bytes(), b)
	}
	return nil
}

func bytesOf(text []byte, kind Kind) ([]byte, error) {
	if kind != Bytea {
		return bytes.Clone(text), nil
	}
	return hex.AppendDecode([]byte{}, bytes.TrimPrefix(text, []byte(`\x`)))
}

func parseTimeValue(v reflect.Value, text []byte, _ Kind) (err error) {
	t, _ := reflect.TypeAssert[*time.Time](v.Addr())
	*t, err = timeOf(string(text))
	return err
}

// timeOf reads a date or a timestamp, as one in UTC.
func timeOf(text string) (time.Time, error) {
	date, beforeChrist := strings.CutSuffix(text, " BC")
	digits, rest, _ := strings.Cut(strings.TrimSuffix(date, "+00"), "-")
	// Package time takes only years of four digits. Without a year it accepts the leap day.
	layout := "01-02 15:04:05"
	t, err := time.Parse(layout[:min(len(layout), max(len(rest), len("01-02")))], rest)
	year, yearErr := strconv.Atoi(digits)
	if err != nil || yearErr != nil {
		return time.Time{}, fmt.Errorf("%.40q is no point in time", text)
	}
	if beforeChrist {
		year = 1 - year
	}
	return t.AddDate(year, 0, 0), nil
}

// parseDuration takes a day for 24 hours.
func parseDuration(v reflect.Value, text []byte, _ Kind) error {
	var interval pgtype.Interval
	if err := interval.Scan(string(text)); err != nil {
		return err
	}
	const microsPerDay = 24 * 3600 * 1e6
	size := math.Abs(float64(interval.Days)*microsPerDay + float64(interval.Microseconds))
	if interval.Months != 0 || size >= math.MaxInt64/1000 {
		return fmt.Errorf("%q has months, or is too long", text)
	}
	v.SetInt((int64(interval.Days)*microsPerDay + interval.Microseconds) * 1000)
	return nil
}

func parseScanner(v reflect.Value, text []byte, kind Kind) error {
	scanner := v.Addr().Interface().(sql.Scanner)
	switch {
	case text == nil:
		return scanner.Scan(nil)
	case kind == Bool:
		return scanner.Scan(string(text) == "t")
	case kind == Bytea, kind == JSON:
		b, err := bytesOf(text, kind)
		if err != nil {
			return err
		}
		return scanner.Scan(b)
	case kind == Time:
		// Infinity is no time, and stays text.
		if t, err := timeOf(string(text)); err == nil {
			return scanner.Scan(t)
		}
	}
	return scanner.Scan(string(text))
}
