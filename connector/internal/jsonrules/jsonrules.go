// Package jsonrules has the rules by which connectors read and write JSON.
//
// Types behave as with encoding/json, which is what users have tagged them for,
// except that nothing is altered in silence: invalid UTF-8 is an error, HTML is
// not escaped, and an integer that a float64 would round stays exact in an any.
package jsonrules

import (
	"bytes"
	stdjson "encoding/json"
	"errors"
	"fmt"
	"math"
	"reflect"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
)

// For returns the options for values of type T.
func For[T any](unmarshalers ...*json.Unmarshalers) json.Options {
	options := []json.Options{
		jsonv1.DefaultOptionsV1(),
		jsonv1.ReportErrorsWithLegacySemantics(false),
		jsontext.AllowInvalidUTF8(false),
		jsontext.EscapeForHTML(false),
		jsontext.EscapeForJS(false),
	}
	// A function for one type slows down all others, so only a T that needs these gets them.
	if mayHoldNumber(reflect.TypeFor[T](), map[reflect.Type]bool{}) {
		options = append(options, json.WithMarshalers(json.MarshalToFunc(marshalNumber)))
		unmarshalers = append(unmarshalers, json.UnmarshalFromFunc(unmarshalNumber), json.UnmarshalFromFunc(unmarshalAny))
	}
	if len(unmarshalers) > 0 {
		options = append(options, json.WithUnmarshalers(json.JoinUnmarshalers(unmarshalers...)))
	}
	return json.JoinOptions(options...)
}

// mayHoldNumber reports whether there can be a [stdjson.Number] in a value of type t.
func mayHoldNumber(t reflect.Type, seen map[reflect.Type]bool) bool {
	if seen[t] {
		return false
	}
	seen[t] = true
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		return mayHoldNumber(t.Elem(), seen)
	case reflect.Struct:
		for field := range t.Fields() {
			if mayHoldNumber(field.Type, seen) {
				return true
			}
		}
		return false
	default:
		return t.Kind() == reflect.Interface || t == reflect.TypeFor[stdjson.Number]()
	}
}

// The library has a Number of its own, and would take the standard one for a string.

func marshalNumber(enc *jsontext.Encoder, n stdjson.Number) error {
	return jsonv1.Number(n).MarshalJSONTo(enc)
}

func unmarshalNumber(dec *jsontext.Decoder, n *stdjson.Number) error {
	return (*jsonv1.Number)(n).UnmarshalJSONFrom(dec)
}

// unmarshalAny makes a number a float64, unless it is an integer beyond 2^53.
func unmarshalAny(dec *jsontext.Decoder, v *any) error {
	if dec.PeekKind() != '0' {
		return errors.ErrUnsupported
	}
	text, err := dec.ReadValue()
	if err != nil {
		return err
	}
	if isLargeInteger(text) {
		*v = stdjson.Number(text)
		return nil
	}
	f, _ := strconv.ParseFloat(string(text), 64) // the syntax has been checked
	if math.IsInf(f, 0) {
		return &json.SemanticError{JSONPointer: dec.StackPointer(), JSONValue: text.Clone(), Err: strconv.ErrRange}
	}
	*v = f
	return nil
}

func isLargeInteger(number []byte) bool {
	if bytes.ContainsAny(number, ".eE") {
		return false
	}
	n, _ := strconv.ParseInt(string(number), 10, 64) // which gives the nearest int64 for a larger one
	return n > 1<<53 || n < -1<<53
}

// NameField rewrites an error from marshaling so that it starts with the field at fault.
func NameField(err error) error {
	var at jsontext.Pointer
	cause := err
	if e, ok := errors.AsType[*json.SemanticError](err); ok {
		at, cause = e.JSONPointer, e.Err
		if cause == nil {
			cause = fmt.Errorf("JSON has no form for the type %v", e.GoType)
		}
	} else if e, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		at, cause = e.JSONPointer, e.Err
	}
	if at == "" {
		return cause
	}
	return fmt.Errorf("field %.200q: %w", strings.TrimPrefix(string(at), "/"), cause)
}
