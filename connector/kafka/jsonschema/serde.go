package jsonschema

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/url"
	"reflect"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/weir/weir/connector/kafka"
	"github.com/weir/weir/connector/kafka/internal/wire"
	"github.com/weir/weir/connector/kafka/registry"
)

// An Option is a setting of a [Serde].
type Option func(*settings)

type settings struct{ schema *registry.Schema }

// Schema gives the serde the schema that it writes with, in place of the one that follows from its
// Go type. The references are the documents that its $refs name. Without $schema it is draft 7.
func Schema(text string, references ...registry.Reference) Option {
	return func(s *settings) {
		s.schema = &registry.Schema{Type: registry.JSON, Text: text, References: slices.Clone(references)}
	}
}

// Serde reads and writes T by the rules of [kafka.JSONSerde]. What it writes is validated against
// its schema. What it reads must have each field of T that is not a pointer, omitempty or omitzero.
func Serde[T any](client *registry.Client, options ...Option) kafka.Serde[T] {
	var s settings
	for _, option := range options {
		option(&s)
	}
	format, err := newFormat[T](s)
	if err != nil {
		err = fmt.Errorf("the JSON Schema of %v: %w", reflect.TypeFor[T](), err)
	}
	return wire.NewSerde(client, format, err)
}

func newFormat[T any](s settings) (format wire.Format[T], err error) {
	own, err := shapes{}.of(reflect.TypeFor[T]())
	if err != nil {
		return format, err
	}
	if s.schema == nil {
		text, err := json.Marshal(own.document(), json.Deterministic(true))
		if err != nil {
			return format, err
		}
		s.schema = &registry.Schema{Type: registry.JSON, Text: string(text)}
	}
	compiled, err := compile(*s.schema)
	if err != nil {
		return format, err
	}
	if err := own.canMeet(compiled); err != nil {
		return format, err
	}

	plain := kafka.JSONSerde[T]() // It uses neither the context nor the part.
	format.Schema = *s.schema
	format.Append = func(dst []byte, v T) ([]byte, error) {
		data, err := plain.Serialize(context.Background(), kafka.Part{}, v)
		if err != nil {
			return nil, err
		}
		return append(dst, data...), validate(compiled, data)
	}
	decode := func(payload []byte) (T, error) {
		v, err := plain.Deserialize(context.Background(), kafka.Part{}, payload)
		if err != nil {
			return v, err
		}
		return v, own.checkPresent(payload)
	}
	// JSON names its own fields, so the writer's schema adds nothing.
	format.Resolve = func(registry.Schema) (wire.Decoder[T], error) { return decode, nil }
	return format, nil
}

// base is the address against which the names of references are resolved.
var base = &url.URL{Scheme: "registry", Host: "schemas", Path: "/.root"}

func compile(schema registry.Schema) (*jsonschema.Schema, error) {
	c := jsonschema.NewCompiler()
	c.DefaultDraft(jsonschema.Draft7)
	// By default a $ref may name any file on this machine.
	c.UseLoader(jsonschema.SchemeURLLoader{})
	for _, ref := range append(wire.Imports(schema), registry.Reference{Name: base.String(), Schema: schema}) {
		address, err := base.Parse(ref.Name)
		if err != nil {
			return nil, err
		}
		document, err := jsonschema.UnmarshalJSON(strings.NewReader(ref.Schema.Text))
		if err != nil {
			return nil, fmt.Errorf("it is not JSON: %w", err)
		}
		if err := c.AddResource(address.String(), document); err != nil {
			return nil, err
		}
	}
	return c.Compile(base.String())
}

func validate(schema *jsonschema.Schema, data []byte) error {
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(data))
	if err == nil {
		err = schema.Validate(document)
	}
	if invalid, ok := errors.AsType[*jsonschema.ValidationError](err); ok {
		for len(invalid.Causes) == 1 {
			invalid = invalid.Causes[0]
		}
		// The library writes a tree of causes, one to a line.
		return fmt.Errorf("it breaks its JSON Schema: %.1000s", strings.Join(strings.Fields(invalid.Error()), " "))
	}
	return err
}
