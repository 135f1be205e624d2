package format

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
)

// jsonOptions make types behave as with encoding/json, which is what users
// have tagged them for, except that text is never altered.
func jsonOptions(more ...json.Options) json.Options {
	return json.JoinOptions(
		jsonv1.DefaultOptionsV1(),
		jsonv1.ReportErrorsWithLegacySemantics(false),
		jsontext.AllowInvalidUTF8(false),
		jsontext.EscapeForHTML(false),
		jsontext.EscapeForJS(false),
		json.JoinOptions(more...),
	)
}

// JSONLines is the format in which every line is a T in JSON.
func JSONLines[T any](options Options) (Format[T], error) {
	if options.Delimiter != 0 || options.DecimalComma {
		return Format[T]{}, errors.New("the options Delimiter and DecimalComma do not apply to JSON Lines")
	}
	style, err := options.style()
	decoding := jsonOptions(json.WithUnmarshalers(json.UnmarshalFromFunc(style.unmarshalTime)))
	open := func(File) (Decoder[T], error) {
		decode := func(record []byte, v *T) error {
			if string(bytes.TrimSpace(record)) == "null" {
				return errors.New("the line is null, not a record")
			}
			*v = *new(T) // or it would be merged with the last record
			if err := json.Unmarshal(record, v, decoding); err != nil {
				return jsonError(record, err)
			}
			return nil
		}
		return Decoder[T]{Blank: isBlank, Decode: decode}, nil
	}
	return Format[T]{Reads: anyName, Open: open}, err
}

// unmarshalTime reads times by the same rules as in delimited files.
func (s style) unmarshalTime(dec *jsontext.Decoder, t *time.Time) error {
	value, err := dec.ReadValue()
	if err != nil || value.Kind() == 'n' {
		return err
	}
	f, _ := jsonField(value, nil)
	if *t, err = s.parseTime(f.text); err != nil {
		return &json.SemanticError{JSONPointer: dec.StackPointer(), JSONValue: value.Clone(), Err: err}
	}
	return nil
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
			return fmt.Errorf("value %s: %w", quote(f.text), cause)
		}
		return cellError(strings.TrimPrefix(string(e.JSONPointer), "/"), f.text, cause)
	}
	if e, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		err = fmt.Errorf("at byte %d: %w", e.ByteOffset+1, e.Err)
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
