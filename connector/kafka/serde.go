package kafka

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"unicode/utf8"

	"github.com/go-json-experiment/json"

	"github.com/weir/weir/connector/internal/jsonrules"
	"github.com/weir/weir/restart"
)

// A Serde turns a part of a message into a T, and back. Subtasks call it concurrently. It
// never sees Kafka's null.
//
// An error is taken for the fault of the record, which becomes a dead letter or else ends the
// job. One that is marked with [restart.Outage] or [restart.Permanent] fails the task instead,
// so that the record is read again.
type Serde[T any] interface {
	Serialize(ctx context.Context, part Part, v T) ([]byte, error)
	// Deserialize may keep data, but must not change it.
	Deserialize(ctx context.Context, part Part, data []byte) (T, error)
}

// Validator is an optional part of a [Serde].
type Validator interface {
	// Validate returns why the serde cannot work, which fails the job as it starts.
	Validate() error
}

// A Part tells a [Serde] what it works on.
type Part struct {
	Topic string
	// Key and Header say that it is a key or a header, and not a value.
	Key, Header bool
	// Headers are those of a message that is being read.
	Headers []Header
}

func validateSerde[T any](serde Serde[T]) error {
	if serde == nil {
		return errors.New("a serde or function is nil")
	}
	if v, ok := serde.(Validator); ok {
		return v.Validate()
	}
	return nil
}

// blamesRecord reports whether an error of a serde is the fault of the record.
func blamesRecord(err error) bool { return !restart.IsOutage(err) && !restart.IsPermanent(err) }

// A plainSerde depends on nothing but its input.
type plainSerde[T any] struct {
	serialize   func(T) ([]byte, error)
	deserialize func([]byte) (T, error)
}

func (s plainSerde[T]) Serialize(_ context.Context, _ Part, v T) ([]byte, error) {
	return s.serialize(v)
}

func (s plainSerde[T]) Deserialize(_ context.Context, _ Part, data []byte) (T, error) {
	return s.deserialize(data)
}

// Raw leaves bytes as they are, like Serdes.ByteArray in Java.
func Raw() Serde[[]byte] {
	same := func(b []byte) ([]byte, error) { return b, nil }
	return plainSerde[[]byte]{same, same}
}

// String is UTF-8, like Serdes.String in Java. Other bytes are an error, where Java replaces them.
func String() Serde[string] {
	check := func(b []byte) error {
		if !utf8.Valid(b) {
			return errors.New("it is not UTF-8; use kafka.Raw")
		}
		return nil
	}
	return plainSerde[string]{
		serialize: func(v string) ([]byte, error) {
			b := []byte(v)
			return b, check(b)
		},
		deserialize: func(b []byte) (string, error) { return string(b), check(b) },
	}
}

// Int32 is four big-endian bytes, like Serdes.Integer in Java.
func Int32() Serde[int32] {
	return bigEndian(4, func(v int32) uint64 { return uint64(v) }, func(bits uint64) int32 { return int32(bits) })
}

// Int64 is eight big-endian bytes, like Serdes.Long in Java.
func Int64() Serde[int64] {
	return bigEndian(8, func(v int64) uint64 { return uint64(v) }, func(bits uint64) int64 { return int64(bits) })
}

// Float64 is eight big-endian bytes of IEEE 754, like Serdes.Double in Java.
func Float64() Serde[float64] { return bigEndian(8, math.Float64bits, math.Float64frombits) }

func bigEndian[T any](size int, toBits func(T) uint64, fromBits func(uint64) T) Serde[T] {
	return plainSerde[T]{
		serialize: func(v T) ([]byte, error) { return binary.BigEndian.AppendUint64(nil, toBits(v))[8-size:], nil },
		deserialize: func(b []byte) (v T, err error) {
			if len(b) != size {
				return v, fmt.Errorf("it has %d bytes, but a number of type %T has %d; is it text?", len(b), v, size)
			}
			var word [8]byte
			copy(word[8-size:], b)
			return fromBits(binary.BigEndian.Uint64(word[:])), nil
		},
	}
}

// JSONSerde is JSON without a schema, by the rules of encoding/json, except that HTML is not
// escaped and invalid UTF-8 is an error.
func JSONSerde[T any]() Serde[T] {
	options := jsonrules.For[T]()
	return plainSerde[T]{
		serialize: func(v T) ([]byte, error) {
			data, err := json.Marshal(&v, options)
			return data, jsonrules.NameField(err)
		},
		deserialize: func(data []byte) (v T, err error) {
			err = json.Unmarshal(data, &v, options)
			return v, err
		},
	}
}
