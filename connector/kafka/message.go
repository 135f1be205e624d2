package kafka

import (
	"errors"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weir/weir/connector/internal/jsonrules"
)

// A Message is what a topic stores.
type Message struct {
	// Key and Value are nil where Kafka has null. A nil Value is a tombstone.
	Key, Value []byte
	Headers    []Header
	// Time is kept to the millisecond. A sink replaces zero with the time of sending.
	Time time.Time
}

// A Header is a named value in a message. Names may repeat.
type Header = kgo.RecordHeader

// A Record is a message and its place. Its bytes are part of a whole fetch, so copy
// what is to stay in state for long.
type Record struct {
	Message
	Topic     string
	Partition int32
	Offset    int64
}

func jsonDecoder[T any]() func(Record) (T, error) {
	options := jsonrules.For[T]()
	return func(r Record) (v T, err error) {
		if r.Value == nil {
			return v, errors.New("a tombstone is not JSON; read such a topic with kafka.Decode")
		}
		err = json.Unmarshal(r.Value, &v, options)
		return v, err
	}
}

func jsonEncoder[T any]() func(T) (Message, error) {
	options := jsonrules.For[T]()
	return func(v T) (Message, error) {
		value, err := json.Marshal(&v, options)
		return Message{Value: value}, jsonrules.NameField(err)
	}
}
