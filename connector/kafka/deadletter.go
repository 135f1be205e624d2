package kafka

import (
	"bytes"
	"strconv"
	"strings"

	"github.com/weir/weir"
)

// maxErrorBytes bounds what the text of an error adds to a message that may be near its limit.
const maxErrorBytes = 1000

// DeadLetterSink writes the dead letters of a source or a sink to a topic:
//
//	weir.To(weir.DeadLetters[string](orders), "bad", kafka.DeadLetterSink(cluster, "orders-bad"))
//
// A letter from a Kafka source becomes the message that was read, with its key, value and headers
// unchanged. The headers weir.topic, weir.partition, weir.offset and weir.timestamp are added, as
// text. Any other letter has its record for a value. All get the header weir.error, and the time
// of sending, so that retention counts from then. A value that is too large for the topic is cut
// short, and the header weir.size has its whole length.
func DeadLetterSink(cluster Cluster, topic string) *Sink[weir.DeadLetter[string]] {
	sink := EncodeSink(cluster, encodeDeadLetter, topic)
	sink.shorten = shortenDeadLetter
	return sink
}

// shortenDeadLetter cuts a value to fit. A letter that the topic refused would end the job at every start.
func shortenDeadLetter(m *Message, limit int) {
	m.Headers = append(m.Headers, Header{Key: "weir.size", Value: strconv.AppendInt(nil, int64(len(m.Value)), 10)})
	m.Value = m.Value[:max(0, len(m.Value)-(sizeOf(m)-limit))]
}

// asText replaces the bytes that some sinks would refuse in a string.
func asText(value []byte) string {
	return strings.ReplaceAll(strings.ToValidUTF8(string(value), "\uFFFD"), "\x00", "\uFFFD")
}

func encodeDeadLetter(letter weir.DeadLetter[string]) (m Message, _ error) {
	add := func(name, value string) { m.Headers = append(m.Headers, Header{Key: name, Value: []byte(value)}) }
	if o := letter.Origin; o != nil {
		m.Key = o.Key
		m.Value = o.Value
		for _, h := range o.Headers {
			m.Headers = append(m.Headers, Header(h))
		}
		add("weir.topic", o.Topic)
		add("weir.partition", strconv.Itoa(int(o.Partition)))
		add("weir.offset", strconv.FormatInt(o.Offset, 10))
		add("weir.timestamp", strconv.FormatInt(o.Time.UnixMilli(), 10))
	} else {
		m.Value = []byte(letter.Record)
	}
	add("weir.error", strings.ToValidUTF8(letter.Error[:min(len(letter.Error), maxErrorBytes)], ""))
	return m, nil
}

// originOf copies a record's bytes, which would otherwise keep a whole fetch alive.
func originOf(r *Record) *weir.Origin {
	o := &weir.Origin{
		Topic: r.Topic, Partition: r.Partition, Offset: r.Offset, Time: r.Time.UTC(),
		Key: bytes.Clone(r.Key), Value: bytes.Clone(r.Value),
	}
	for _, h := range r.Headers {
		// Java's client, too, reads a header's name as UTF-8.
		o.Headers = append(o.Headers, weir.Header{Key: strings.ToValidUTF8(h.Key, "\uFFFD"), Value: bytes.Clone(h.Value)})
	}
	return o
}
