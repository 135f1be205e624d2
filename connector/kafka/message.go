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

// A Span is the offsets that a record accounts for: its own, and those around it at which the source
// has nothing to emit. Offsets alone do not show that a record is missing, since transactions and
// compaction leave gaps.
type Span struct {
	// Start is the offset after the record that was emitted before, or zero for a partition's first.
	Start int64
	// End is the offset after the record, and after the markers of transactions that were fetched with it.
	End int64
}
