package format

import (
	"bytes"
	"encoding/csv"
	"fmt"
	"reflect"
	"strings"

	"github.com/go-json-experiment/json"
)

// An Encoding writes files of one kind.
type Encoding[T any] struct {
	Extension string
	// Header starts every file.
	Header []byte
	// NewEncoder returns a function, for one goroutine, that adds a record and
	// its line break to buf.
	NewEncoder func(buf *bytes.Buffer) func(T) error
}

// LinesEncoding writes each string as a line.
func LinesEncoding() Encoding[string] {
	return Encoding[string]{Extension: ".txt", NewEncoder: func(buf *bytes.Buffer) func(string) error {
		return func(line string) error {
			if strings.Contains(line, "\n") {
				return fmt.Errorf("%s holds a line break, and would be read as several records", quote([]byte(line)))
			}
			buf.WriteString(line)
			return buf.WriteByte('\n')
		}
	}}
}

// JSONEncoding writes each value as a line of JSON.
func JSONEncoding[T any]() Encoding[T] {
	options := jsonOptions()
	return Encoding[T]{Extension: ".jsonl", NewEncoder: func(buf *bytes.Buffer) func(T) error {
		scratch := new(T)
		return func(v T) error {
			*scratch = v
			if err := json.MarshalWrite(buf, scratch, options); err != nil {
				return err
			}
			return buf.WriteByte('\n')
		}
	}}
}

// CSVEncoding writes each struct as a row, under a header.
func CSVEncoding[T any]() (Encoding[T], error) {
	fields, err := structFields(reflect.TypeFor[T](), false)
	if err != nil {
		return Encoding[T]{}, err
	}
	var header bytes.Buffer
	err = csv.NewWriter(&header).WriteAll([][]string{columnNames(fields)})
	return Encoding[T]{Extension: ".csv", Header: header.Bytes(), NewEncoder: func(buf *bytes.Buffer) func(T) error {
		scratch, values := bind[T](fields)
		cells := make([]string, len(fields))
		w := csv.NewWriter(buf)
		return func(v T) (err error) {
			*scratch = v
			for i, f := range fields {
				if cells[i], err = f.write(values[i]); err != nil {
					return fmt.Errorf("column %q: %w", f.column, err)
				}
			}
			return w.WriteAll([][]string{cells})
		}
	}}, err
}
