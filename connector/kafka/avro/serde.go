package avro

import (
	"encoding/binary"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/twmb/avro"

	"github.com/weir/weir/connector/kafka"
	"github.com/weir/weir/connector/kafka/internal/wire"
	"github.com/weir/weir/connector/kafka/registry"
)

// An Option is a setting of a [Serde].
type Option func(*settings)

type settings struct {
	schema *registry.Schema
	name   string
}

// Schema gives the serde its schema as text, in place of the one that follows from its Go type.
// The references define the named types that the text only uses.
func Schema(text string, references ...registry.Reference) Option {
	return func(s *settings) {
		s.schema = &registry.Schema{Type: registry.Avro, Text: text, References: slices.Clone(references)}
	}
}

// Name gives the record of the Go type a full name, such as "com.shop.Order". The serde then reads
// only records of that name, in any namespace. By default it writes the Go type's name, and reads any.
func Name(fullName string) Option { return func(s *settings) { s.name = fullName } }

// Serde reads and writes T. It writes with the schema of T, and resolves each writer's schema
// against that by Avro's rules. A field that a writer lacks must be a pointer or have a default.
func Serde[T any](client *registry.Client, options ...Option) kafka.Serde[T] {
	var s settings
	for _, option := range options {
		option(&s)
	}
	format, err := newFormat[T](s)
	if err != nil {
		err = fmt.Errorf("the Avro schema of %v: %w", reflect.TypeFor[T](), err)
	}
	return wire.NewSerde(client, format, err)
}

func newFormat[T any](s settings) (format wire.Format[T], err error) {
	own, err := ownSchema[T](s)
	if err != nil {
		return format, err
	}
	reader := readerSchema{tree: newTree(own), goType: reflect.TypeFor[T](), derived: s.schema == nil, named: s.name != ""}
	format.Schema = registry.Schema{Type: registry.Avro, Text: own.String()}
	if s.schema != nil {
		format.Schema = *s.schema
		if err := reader.checkGoType(); err != nil {
			return format, err
		}
	}

	// Confluent's serializers leave out the length if the whole schema is bytes.
	bare := reader.root.Type == "bytes"
	format.Append = func(dst []byte, v T) ([]byte, error) {
		data, err := own.AppendEncode(dst, &v)
		if err == nil && bare {
			_, size := binary.Varint(data[len(dst):])
			data = slices.Delete(data, len(dst), len(dst)+size)
		}
		return data, err
	}
	format.Resolve = func(schema registry.Schema) (wire.Decoder[T], error) {
		writer, err := parse(schema)
		if err != nil {
			return nil, err
		}
		resolved, err := reader.resolve(writer)
		return decoder[T](resolved, writer.Root().Type == "bytes"), err
	}
	return format, nil
}

func decoder[T any](resolved *avro.Schema, bare bool) wire.Decoder[T] {
	return func(payload []byte) (v T, err error) {
		if bare {
			payload = append(binary.AppendVarint(nil, int64(len(payload))), payload...)
		}
		rest, err := resolved.Decode(payload, &v)
		if err == nil && len(rest) > 0 {
			err = fmt.Errorf("it is corrupt: %d bytes follow the value", len(rest))
		}
		return v, err
	}
}

// A box lets the library, which takes only structs, find the schema of any type.
type box[T any] struct{ Value T }

func ownSchema[T any](s settings) (*avro.Schema, error) {
	switch t := indirect(reflect.TypeFor[T]()); {
	case s.schema != nil && s.name != "":
		return nil, fmt.Errorf("it has both avro.Schema and avro.Name; put the name %q in the schema", s.name)
	case s.schema != nil:
		return parse(*s.schema)
	case isRecord(t):
		dot := strings.LastIndexByte(s.name, '.')
		schema, err := avro.SchemaFor[T](avro.WithNamespace(s.name[:max(dot, 0)]), avro.WithName(s.name[dot+1:]))
		if err != nil {
			return nil, fmt.Errorf("%w; change the type, or give avro.Name or avro.Schema", err)
		}
		return schema, nil
	case s.name != "":
		return nil, fmt.Errorf("it is no record, so it cannot have the name %q", s.name)
	}
	boxed, err := avro.SchemaFor[box[T]](avro.WithName("box"))
	if err != nil {
		return nil, fmt.Errorf("%w; change the type, or give avro.Schema", err)
	}
	return boxed.Root().Fields[0].Type.Schema()
}

// javaNames admits the names that a registry does.
var javaNames = avro.WithLaxNames(avro.JavaNaming)

func parse(schema registry.Schema) (*avro.Schema, error) {
	var named avro.SchemaCache
	for _, ref := range wire.Imports(schema) {
		if _, err := named.Parse(ref.Schema.Text, javaNames); err != nil {
			return nil, fmt.Errorf("its reference %q: %w", ref.Name, err)
		}
	}
	return named.Parse(schema.Text, javaNames)
}
