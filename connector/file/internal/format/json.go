package format

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/weir/weir/connector/internal/jsonrules"
)

// JSONLines is the format in which every line, or every element of an array, is a T in JSON.
func JSONLines[T any](options Options) (Format[T], error) {
	if options.Delimiter != 0 || options.DecimalComma {
		return Format[T]{}, errors.New("the options Delimiter and DecimalComma do not apply to JSON Lines")
	}
	style, err := options.style()
	always := json.JoinUnmarshalers(json.UnmarshalFromFunc(style.unmarshalTime), bigNumbers)
	strict := jsonrules.For[T](always)
	lenient := jsonrules.For[T](always, json.UnmarshalFromFunc(unmarshalLooseNumber))
	open := func(f File) (Decoder[T], error) {
		ofFolders := newFolderMembers[T](f, lenient)
		unmarshal := func(record []byte, v *T, options json.Options) error {
			*v = *new(T) // or it would be merged with the last record
			if ofFolders.object != nil {
				if err := json.Unmarshal(ofFolders.object, v, lenient); err != nil {
					return err
				}
			}
			return json.Unmarshal(record, v, options)
		}
		decode := func(record []byte, v *T) error {
			if string(bytes.TrimSpace(record)) == "null" {
				return errors.New("the line is null, not a record")
			}
			err := unmarshal(record, v, strict)
			if _, misfit := errors.AsType[*json.SemanticError](err); misfit {
				// The lenient rules cost a call for each value, and few records need them.
				err = unmarshal(record, v, lenient)
			}
			if err != nil {
				return jsonError(record, err)
			}
			return ofFolders.check(record)
		}
		if arrayIsRecord(reflect.TypeFor[T](), f.Name) {
			return Decoder[T]{Blank: isBlank, Decode: decode}, nil
		}
		return openJSON(f, decode)
	}
	return Format[T]{Reads: anyName, Open: open}, err
}

// arrayIsRecord reports whether an array at the start of a file is one record of
// type t, and not a list of them. If t could be either, the file's name decides.
func arrayIsRecord(t reflect.Type, name string) bool {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if t.Kind() == reflect.Interface || reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]()) {
		return extension(name) != ".json"
	}
	return t.Kind() == reflect.Slice || t.Kind() == reflect.Array
}

// openJSON returns a decoder of the file's lines or, if it holds an array of
// objects, of those.
func openJSON[T any](f File, decode func(record []byte, v *T) error) (Decoder[T], error) {
	scanner, err := f.Scan(0)
	if err != nil {
		return Decoder[T]{}, err
	}
	decoder := Decoder[T]{Blank: isBlank, Decode: decode}
	entered, err := scanner.EnterArray()
	if entered {
		decoder.Body = scanner.Cursor()
	}
	return decoder, err
}

// unmarshalTime reads times by the same rules as in delimited files.
func (s style) unmarshalTime(dec *jsontext.Decoder, t *time.Time) error {
	value, err := dec.ReadValue()
	if err != nil || value.Kind() == 'n' {
		return err
	}
	f, _ := jsonField(value, nil)
	*t, err = s.parseTime(f.text)
	return valueError(dec, value, err)
}

// valueError adds the value that has just been read, and its place, to an error or nil.
func valueError(dec *jsontext.Decoder, value jsontext.Value, err error) error {
	if err == nil {
		return nil
	}
	return &json.SemanticError{JSONPointer: dec.StackPointer(), JSONValue: value.Clone(), Err: err}
}

func jsonError(record []byte, err error) error {
	if e, ok := errors.AsType[*json.SemanticError](err); ok {
		cause := e.Err
		if cause == nil {
			cause = fmt.Errorf("does not fit the type %v", e.GoType)
		}
		value := e.JSONValue
		if value == nil && e.ByteOffset < int64(len(record)) {
			value, _ = jsontext.NewDecoder(bytes.NewReader(record[e.ByteOffset:])).ReadValue()
		}
		f, _ := jsonField(value, nil)
		if e.JSONPointer == "" {
			return fmt.Errorf("value %s: %w", quote(f.text), brief(cause))
		}
		return cellError(strings.TrimPrefix(string(e.JSONPointer), "/"), f.text, cause)
	}
	if e, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		place := fmt.Sprint("at byte ", e.ByteOffset+1)
		if e.JSONPointer != "" {
			place += ", in " + quote([]byte(e.JSONPointer[1:]))
		}
		err = fmt.Errorf("%s: %w", place, e.Err)
	}
	return fmt.Errorf("not one JSON value on one line (%w): %s", err, quote(record))
}

// jsonField returns the content of a well-formed value. It points into value
// or, if escapes had to be undone, into scratch, which is returned extended.
func jsonField(value jsontext.Value, scratch []byte) (field, []byte) {
	switch value.Kind() {
	case 'n':
		return field{kind: plain}, scratch
	case '0':
		return field{text: value, kind: jsonNumber}, scratch
	case '{', '[':
		return field{text: value, kind: nested}, scratch
	case '"':
		inner := value[1 : len(value)-1]
		if bytes.IndexByte(inner, '\\') < 0 {
			return field{text: inner, kind: plain}, scratch
		}
		extended, err := jsontext.AppendUnquote(scratch, value)
		if err != nil {
			return field{text: inner, kind: misencoded}, scratch
		}
		return field{text: extended[len(scratch):], kind: plain}, extended
	default:
		return field{text: value, kind: plain}, scratch
	}
}
