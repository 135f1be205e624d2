package format

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/weir/weir/connector/internal/cell"
)

// CSVEncoding writes each struct as a row, under a header. Package encoding/csv would not do:
// it writes nil like an empty string, and a lone empty cell as a line that readers skip.
//
// For a spreadsheet, no cell is left to be taken for a formula, and a byte-order
// mark announces UTF-8.
func CSVEncoding[T any](spreadsheet bool) (Encoding[T], error) {
	fields, err := structFields(reflect.TypeFor[T](), false)
	if err != nil {
		return Encoding[T]{}, err
	}
	header := headerRow(fields, spreadsheet, spreadsheet)
	// Readers skip a row that repeats the header, so a record with those values is quoted otherwise.
	twin := headerRow(fields, spreadsheet, !spreadsheet)
	// A lone cell is quoted even if it is nil, and in quotes it is a string.
	refusesNil := len(fields) == 1 && fields[0].pointer && fields[0].text && !spreadsheet

	newEncoder := func(buf *bytes.Buffer) func(T) error {
		scratch, values := bind[T](fields)
		return func(v T) error {
			*scratch = v
			if refusesNil && values[0].IsNil() {
				return fmt.Errorf("column %q: %w", fields[0].column, errLoneNil)
			}
			start := buf.Len()
			row := rowWriter{buf: buf, spreadsheet: spreadsheet, quotesText: spreadsheet}
			for i := range fields {
				if err := row.field(&fields[i], values[i]); err != nil {
					return fmt.Errorf("column %q: %w", fields[i].column, err)
				}
			}
			row.end()
			switch {
			case !bytes.Equal(buf.Bytes()[start:], header):
			case bytes.Equal(twin, header):
				return errLikeHeader
			default:
				buf.Truncate(start)
				buf.Write(twin)
			}
			return nil
		}
	}
	encoding := Encoding[T]{Extension: ".csv", Header: header, NewEncoder: newEncoder}
	if spreadsheet {
		encoding.Header = append([]byte("\ufeff"), header...)
	}
	return encoding, nil
}

var (
	errLoneNil    = errors.New("nil in a file's only column would be read back as an empty string; add a second column, or write a string in its place")
	errLikeHeader = errors.New("its values are the names of the columns, so it would be read back as a header")
)

func headerRow(fields []structField, spreadsheet, quotesText bool) []byte {
	row := rowWriter{buf: new(bytes.Buffer), spreadsheet: spreadsheet, quotesText: quotesText}
	for _, f := range fields {
		row.value(f.column, true)
	}
	row.end()
	return row.buf.Bytes()
}

// A rowWriter appends one row to a buffer.
type rowWriter struct {
	buf         *bytes.Buffer
	spreadsheet bool
	// quotesText is for a spreadsheet, which may be set to split at other characters than the comma too.
	quotesText  bool
	cells, nils int
}

func (w *rowWriter) field(f *structField, v reflect.Value) error {
	if f.pointer && v.IsNil() {
		w.startCell()
		w.nils++
		return nil
	}
	text, err := f.write(v)
	if err != nil {
		return err
	}
	if !utf8.ValidString(text) {
		return errors.New("invalid UTF-8 in " + quote([]byte(text)))
	}
	w.value(text, f.text)
	return nil
}

func (w *rowWriter) startCell() {
	if w.cells > 0 {
		w.buf.WriteByte(',')
	}
	w.cells++
}

// value adds a cell. isString says that it is text even if it looks like a number.
func (w *rowWriter) value(text string, isString bool) {
	w.startCell()
	isText := (w.spreadsheet || w.quotesText) && (isString || !isNumber(text))
	if isText && w.spreadsheet && startsLikeFormula(text) {
		text = "'" + text
	}
	if quoted := isText && w.quotesText || needsQuotes(text); !quoted {
		w.buf.WriteString(text)
		return
	}
	w.buf.WriteByte('"')
	w.buf.WriteString(strings.ReplaceAll(text, `"`, `""`))
	w.buf.WriteByte('"')
}

func (w *rowWriter) end() {
	if w.cells == 1 && w.nils == 1 {
		w.buf.WriteString(`""`) // readers skip an empty line
	}
	w.buf.WriteByte('\n')
}

func needsQuotes(text string) bool {
	// A line that is just \. ends the input of PostgreSQL's COPY.
	if text == "" || text == `\.` {
		return true
	}
	for i := range len(text) {
		if c := text[i]; c == ',' || c == '"' || c == '\n' || c == '\r' {
			return true
		}
	}
	first, _ := utf8.DecodeRuneInString(text)
	return unicode.IsSpace(first)
}

func isNumber(text string) bool {
	_, err := cell.AppendDecimal(nil, []byte(text), '.')
	return err == nil
}

// startsLikeFormula looks past white space, which some spreadsheets trim, and
// knows the full-width signs that East Asian ones accept.
func startsLikeFormula(text string) bool {
	first, _ := utf8.DecodeRuneInString(text)
	visible, _ := utf8.DecodeRuneInString(strings.TrimLeftFunc(text, unicode.IsSpace))
	return strings.ContainsRune("\t\r\n", first) || strings.ContainsRune("=+-@＝＋－＠", visible)
}
