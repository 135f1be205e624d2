package protobuf

import (
	"encoding/binary"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/weir/weir/connector/kafka"
	"github.com/weir/weir/connector/kafka/internal/wire"
	"github.com/weir/weir/connector/kafka/registry"
)

// An Option is a setting of a [Serde].
type Option func(*settings)

type settings struct{ aliases []string }

// Alias also reads the messages that have another full name, such as "shop.v1.Order".
func Alias(fullName string) Option {
	return func(s *settings) { s.aliases = append(s.aliases, fullName) }
}

// Serde reads and writes T, a pointer to a generated message.
//
// It writes with the schema of T's file, whose imports become references. It reads a message that
// has T's full name, if each field that both have by number can be read without loss.
func Serde[T proto.Message](client *registry.Client, options ...Option) kafka.Serde[T] {
	var s settings
	for _, option := range options {
		option(&s)
	}
	format, err := newFormat[T](s)
	return wire.NewSerde(client, format, err)
}

func newFormat[T proto.Message](s settings) (format wire.Format[T], err error) {
	t := reflect.TypeFor[T]()
	if t.Kind() != reflect.Pointer || reflect.New(t.Elem()).Interface().(T).ProtoReflect().Descriptor() == nil {
		return format, fmt.Errorf("%v does not say which message it holds; use a pointer to a generated type", t)
	}
	messageType := (*new(T)).ProtoReflect().Type()
	own := messageType.Descriptor()
	indexes := encodeIndexes(indexesOf(own))

	format.Schema, err = schemaOf(own.ParentFile(), map[string]registry.Schema{})
	format.Append = func(dst []byte, v T) ([]byte, error) {
		if !v.ProtoReflect().IsValid() {
			return nil, errors.New("the message is nil")
		}
		// Equal keys must have equal bytes, to reach the same partition.
		return proto.MarshalOptions{Deterministic: true}.MarshalAppend(append(dst, indexes...), v)
	}
	format.Resolve = func(writer registry.Schema) (wire.Decoder[T], error) {
		verdicts, err := resolve(writer, own, s.aliases)
		return func(payload []byte) (v T, err error) {
			body, err := verdicts.admit(payload)
			if err != nil {
				return v, err
			}
			v = messageType.New().Interface().(T)
			return v, proto.Unmarshal(body, v)
		}, err
	}
	return format, err
}

// indexesOf returns the path to a message: its place in the file, and then in each outer message.
func indexesOf(message protoreflect.Descriptor) []int {
	if message.Parent() == nil {
		return nil
	}
	return append(indexesOf(message.Parent()), message.Index())
}

// encodeIndexes writes their count and then each, in zigzag. A lone zero stands for the first message.
func encodeIndexes(indexes []int) []byte {
	if slices.Equal(indexes, []int{0}) {
		return []byte{0}
	}
	b := binary.AppendVarint(nil, int64(len(indexes)))
	for _, i := range indexes {
		b = binary.AppendVarint(b, int64(i))
	}
	return b
}

// verdicts has why each message of a writer's file cannot be read, or nil, by its encoded indexes.
type verdicts map[string]error

// admit returns what follows the indexes, if they name a message that can be read.
func (v verdicts) admit(payload []byte) (body []byte, err error) {
	count, end := binary.Varint(payload)
	for ok := end > 0; ok && count > 0; count-- {
		_, size := binary.Varint(payload[end:])
		ok = size > 0
		end += max(size, 0)
	}
	indexes := payload[:max(end, 0)]
	if string(indexes) == "\x02\x00" {
		indexes = indexes[1:] // The first message may also be spelt in full.
	}
	err, found := v[string(indexes)]
	if !found {
		return nil, errors.New("its message indexes are corrupt, or name no message of that schema")
	}
	return payload[end:], err
}
