// Package copytext writes structs as lines in the text format of PostgreSQL's COPY.
//
// Unlike the binary format, that one does not depend on the types of the columns. So a
// line can be written without a server, and still be loaded after its table was altered.
// [BinaryReader] converts lines once the types are known.
package copytext

import (
	"bytes"
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// A Layout maps the fields of the struct T to columns.
type Layout[T any] struct {
	Columns []string
	fields  []field
}

type field struct {
	index []int
	format
}

// For returns the layout of T.
func For[T any]() (*Layout[T], error) {
	l, t := new(Layout[T]), reflect.TypeFor[T]()
	if t.Kind() != reflect.Struct {
		return nil, fmt.Errorf("a row must be a struct, and %v is none", t)
	}
	if err := l.add(t, nil); err != nil {
		return nil, err
	}
	if len(l.fields) == 0 {
		return nil, fmt.Errorf("%v has no exported fields", t)
	}
	return l, nil
}

func (l *Layout[T]) add(t reflect.Type, path []int) error {
	for f := range t.Fields() {
		tag, index := f.Tag.Get("db"), slices.Concat(path, f.Index)
		embedded := f.Anonymous && tag == ""
		switch {
		case tag == "-":
		case embedded && f.Type.Kind() == reflect.Struct && !formatsItself(f.Type):
			if err := l.add(f.Type, index); err != nil {
				return err
			}
		case embedded && f.Type.Kind() == reflect.Pointer:
			return fmt.Errorf("field %s of %v is an embedded pointer; embed the value, or give it a db tag", f.Name, t)
		case f.IsExported():
			column := cmp.Or(tag, snakeCase(f.Name))
			if slices.Contains(l.Columns, column) {
				return fmt.Errorf("two fields of %v are for column %q", reflect.TypeFor[T](), column)
			}
			format, err := formatOf(f.Type, nil)
			if err != nil {
				return fmt.Errorf("field %s of %v: %w", f.Name, t, err)
			}
			l.Columns = append(l.Columns, column)
			l.fields = append(l.fields, field{index, format})
		}
	}
	return nil
}

// snakeCase turns UserID into user_id, HTTPStatus into http_status and TagIDs into tag_ids.
func snakeCase(name string) string {
	var b strings.Builder
	runes := []rune(name)
	for i, r := range runes {
		if i > 0 && unicode.IsUpper(r) && runes[i-1] != '_' {
			rest := runes[i+1:]
			startsWord := len(rest) > 0 && unicode.IsLower(rest[0]) && string(rest) != "s"
			if !unicode.IsUpper(runes[i-1]) || startsWord {
				b.WriteByte('_')
			}
		}
		b.WriteRune(unicode.ToLower(r))
	}
	return b.String()
}

// Only returns the layout of some of the columns, in the given order. It skips those that T lacks.
func (l *Layout[T]) Only(columns []string) *Layout[T] {
	only := new(Layout[T])
	for _, column := range columns {
		if i := slices.Index(l.Columns, column); i >= 0 {
			only.Columns = append(only.Columns, column)
			only.fields = append(only.fields, l.fields[i])
		}
	}
	return only
}

// Widen adds a line with all of l's columns to dst. It has the values of line, which has the
// given columns, and otherwise NULL.
func (l *Layout[T]) Widen(dst, line []byte, columns []string) []byte {
	values := split(line)
	for _, column := range l.Columns {
		if i := slices.Index(columns, column); i >= 0 {
			dst = append(dst, values[i]...)
		} else {
			dst = append(dst, `\N`...)
		}
		dst = append(dst, '\t')
	}
	dst[len(dst)-1] = '\n'
	return dst
}

func split(line []byte) [][]byte { return bytes.Split(line[:len(line)-1], []byte{'\t'}) }

// Null returns the index of a line's first NULL, or -1.
func Null(line []byte) int {
	if !bytes.Contains(line, []byte(`\N`)) {
		return -1
	}
	return slices.IndexFunc(split(line), func(value []byte) bool { return string(value) == `\N` })
}

// Append adds a row's line to dst. After an error it returns dst as it was.
func (l *Layout[T]) Append(dst []byte, row *T) ([]byte, error) {
	line, v := dst, reflect.ValueOf(row).Elem()
	for i := range l.fields {
		f, begin := &l.fields[i], len(line)
		text, err := f.append(line, v.FieldByIndex(f.index))
		switch {
		case err == errNull: //nolint:errorlint // never wrapped
			text = append(line, `\N`...)
		case err != nil:
			return dst, fmt.Errorf("column %q: %w", l.Columns[i], err)
		case !f.plain:
			text = escape(text, begin, &copyEscapes)
		}
		line = append(text, '\t')
	}
	line[len(line)-1] = '\n'
	return line, nil
}

// Each of these gives the letter that stands for a byte after a backslash.
var (
	copyEscapes  = [256]byte{'\\': '\\', '\t': 't', '\n': 'n', '\r': 'r'}
	arrayEscapes = [256]byte{'\\': '\\', '"': '"'}
)

// escape rewrites text[begin:] in place.
func escape(text []byte, begin int, escapes *[256]byte) []byte {
	extra := 0
	for _, c := range text[begin:] {
		if escapes[c] != 0 {
			extra++
		}
	}
	from := len(text) - 1
	text = append(text, make([]byte, extra)...)
	for ; extra > 0; from-- {
		c := text[from]
		text[from+extra] = cmp.Or(escapes[c], c)
		if escapes[c] != 0 {
			extra--
			text[from+extra] = '\\'
		}
	}
	return text
}

// Head returns as many whole lines as fit in size bytes, and at least one.
func Head(lines []byte, size int) []byte {
	end := bytes.LastIndexByte(lines[:min(size, len(lines))], '\n')
	if end < 0 {
		end = bytes.IndexByte(lines, '\n')
	}
	return lines[:end+1]
}

// NotText returns the index of a line's first value that has a NUL byte or invalid UTF-8,
// or -1.
func NotText(line []byte) int {
	return slices.IndexFunc(bytes.Split(line, []byte{'\t'}), func(value []byte) bool {
		return !utf8.Valid(value) || bytes.IndexByte(value, 0) >= 0
	})
}
