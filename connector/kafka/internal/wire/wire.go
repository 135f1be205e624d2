// Package wire is what the formats share of Confluent's wire format: a zero byte, the id of the
// writer's schema in four big-endian bytes, and the payload.
package wire

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/weir/weir/connector/kafka"
	"github.com/weir/weir/connector/kafka/internal/memo"
	"github.com/weir/weir/connector/kafka/registry"
	"github.com/weir/weir/restart"
)

const prefixSize = 5

// A Format is what a serde knows of its format and its Go type.
type Format[T any] struct {
	// Schema is the one that Append writes by.
	Schema registry.Schema
	Append func(dst []byte, v T) ([]byte, error)
	// Resolve is called once for each writer's schema.
	Resolve func(writer registry.Schema) (Decoder[T], error)
}

// A Decoder reads the payloads of one writer's schema.
type Decoder[T any] func(payload []byte) (T, error)

// NewSerde returns the serde of a format, or one that reports the mistake in its set-up.
func NewSerde[T any](client *registry.Client, format Format[T], mistake error) kafka.Serde[T] {
	return &serde[T]{client: client, format: format, mistake: restart.Permanent(errors.Join(client.Validate(), mistake))}
}

type serde[T any] struct {
	client  *registry.Client
	format  Format[T]
	mistake error

	ids      memo.Map[subject, int]
	decoders memo.Map[int, Decoder[T]]
}

func (s *serde[T]) Validate() error { return s.mistake }

func (s *serde[T]) Serialize(ctx context.Context, part kafka.Part, v T) ([]byte, error) {
	if s.mistake != nil {
		return nil, s.mistake
	}
	if part.Header {
		return nil, errNoSubject
	}
	under := subject{part.Topic, part.Key}
	id, err := s.ids.Get(ctx, under, func() (int, error) { return s.client.ID(ctx, under.name(), s.format.Schema) })
	if err != nil {
		return nil, err
	}
	prefix := make([]byte, prefixSize, 128)
	binary.BigEndian.PutUint32(prefix[1:], uint32(id))
	return s.format.Append(prefix, v)
}

var errNoSubject = restart.Permanent(errors.New("a registry has subjects for keys and values, but none for headers"))

// A subject is what a schema is registered under.
type subject struct {
	topic string
	key   bool
}

// name follows Confluent's TopicNameStrategy.
func (s subject) name() string {
	if s.key {
		return s.topic + "-key"
	}
	return s.topic + "-value"
}

func (s *serde[T]) Deserialize(ctx context.Context, part kafka.Part, data []byte) (zero T, err error) {
	if s.mistake != nil {
		return zero, s.mistake
	}
	id, err := schemaID(part, data)
	if err != nil {
		return zero, err
	}
	decode, err := s.decoders.Get(ctx, id, func() (Decoder[T], error) { return s.decoder(ctx, id) })
	if err != nil {
		return zero, err
	}
	v, err := decode(data[prefixSize:])
	if err != nil {
		return zero, fmt.Errorf("written with schema %d: %w", id, err)
	}
	return v, nil
}

func schemaID(part kafka.Part, data []byte) (int, error) {
	const unsupported = "a schema id in a header (__value_schema_id, __key_schema_id) or as a GUID is not supported, " +
		"so have the producer put it in the prefix"
	idHeader := "__value_schema_id"
	if part.Key {
		idHeader = "__key_schema_id"
	}
	// Such a message has no prefix, but its payload could pass for one.
	if !part.Header && slices.ContainsFunc(part.Headers, func(h kafka.Header) bool { return h.Key == idHeader }) {
		return 0, fmt.Errorf("it has the header %s; %s", idHeader, unsupported)
	}
	if len(data) < prefixSize {
		return 0, fmt.Errorf("it has %d bytes, too few for the prefix of Confluent's wire format", len(data))
	}
	if data[0] != 0 {
		return 0, fmt.Errorf("its magic byte is 0x%02x, but Confluent's wire format starts with 0; %s", data[0], unsupported)
	}
	return int(int32(binary.BigEndian.Uint32(data[1:]))), nil
}

// decoder fails only if the schema cannot be had. One that does not fit the Go type gets a decoder
// that says so, which spares the next record the work.
func (s *serde[T]) decoder(ctx context.Context, id int) (Decoder[T], error) {
	writer, err := s.client.Schema(ctx, id)
	if err != nil {
		return nil, err
	}
	if own := s.format.Schema.Type; writer.Type != own {
		return refuse[T](fmt.Errorf("that schema's type is %s, but the serde reads %s", writer.Type, own)), nil
	}
	decode, err := s.format.Resolve(writer)
	if err != nil {
		return refuse[T](fmt.Errorf("it cannot be read as %T: %w", *new(T), err)), nil
	}
	return decode, nil
}

func refuse[T any](err error) Decoder[T] {
	return func([]byte) (zero T, _ error) { return zero, err }
}

// Imports returns all that a schema refers to, directly or not. Each comes once, after those that
// it refers to itself.
func Imports(schema registry.Schema) (all []registry.Reference) {
	seen := map[string]bool{}
	var visit func(registry.Schema)
	visit = func(s registry.Schema) {
		for _, ref := range s.References {
			if !seen[ref.Name] {
				seen[ref.Name] = true
				visit(ref.Schema)
				all = append(all, ref)
			}
		}
	}
	visit(schema)
	return all
}
