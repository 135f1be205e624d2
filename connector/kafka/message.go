package kafka

import (
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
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
