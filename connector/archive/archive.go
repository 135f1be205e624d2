// Package archive keeps a Kafka topic in Parquet files, and lets a new job start with those and go on
// with the topic, at exactly the next offsets.
//
//	orders := archive.JSON[Order](kafka.Brokers("127.0.0.1:9092"), "orders")
//
//	// One job keeps the archive.
//	weir.To(weir.From(job, "orders", orders.Live()), "archive", archive.NewSink[Order]("s3://lake/orders"))
//
//	// Another reads all that the topic has ever had.
//	weir.From(job, "orders", orders.Backfill("s3://lake/orders")).EventTime(archive.Entry[Order].EventTime, time.Minute)
//
// The files of one partition of the topic appear in the order of their offsets. So what is visible is at
// any time the start of each partition, and the files' statistics tell where it ends.
package archive

import (
	"context"
	"time"

	"github.com/weir/weir/connector/kafka"
)

// An Entry is a record with its place in the topic. It is also a row of the archive, in which Value is one
// column, or a group of them if it is a struct.
type Entry[T any] struct {
	Partition int32 `parquet:"partition"`
	Offset    int64 `parquet:"offset"`
	// SpanStart and SpanEnd are the record's [kafka.Span]. With them a backfill tells a harmless gap from a loss.
	SpanStart int64 `parquet:"span_start"`
	SpanEnd   int64 `parquet:"span_end"`
	// Time is the record's timestamp, unless the topic has been given [Topic.DatedBy].
	Time  time.Time `parquet:"time"`
	Value T         `parquet:"value"`
}

// EventTime returns the entry's Time. A job that reads a backfill must go by that.
func (e Entry[T]) EventTime() time.Time { return e.Time }

// A Topic is one whose records are of type T.
type Topic[T any] struct {
	cluster  kafka.Cluster
	name     string
	decode   func(kafka.Record) (T, error)
	timeOf   func(T) time.Time
	skipLost bool
}

// Decode returns a topic whose records decode makes a T of, as for [kafka.Decode].
func Decode[T any](cluster kafka.Cluster, topic string, decode func(kafka.Record) (T, error)) Topic[T] {
	return Topic[T]{cluster: cluster, name: topic, decode: decode}
}

// JSON returns a topic whose values are read by [kafka.JSONSerde].
func JSON[T any](cluster kafka.Cluster, topic string) Topic[T] {
	serde := kafka.JSONSerde[T]()
	return Decode(cluster, topic, func(r kafka.Record) (T, error) {
		// JSON needs no registry, so there is no request to cancel.
		return serde.Deserialize(context.Background(), kafka.Part{Topic: r.Topic, Headers: r.Headers}, r.Value)
	})
}

// DatedBy returns the topic with entries whose Time is taken from their values.
func (t Topic[T]) DatedBy(timeOf func(T) time.Time) Topic[T] {
	t.timeOf = timeOf
	return t
}

// SkipLost returns the topic with [kafka.Source.SkipLost]. A backfill then goes on with what is left,
// even if the archive lacks a file, or the topic lacks the next offset after the archive.
func (t Topic[T]) SkipLost() Topic[T] {
	t.skipLost = true
	return t
}

// Live returns the source of the topic alone.
func (t Topic[T]) Live() *kafka.Source[Entry[T]] {
	source := kafka.Decode(t.cluster, func(r kafka.Record) (Entry[T], error) {
		value, err := t.decode(r)
		e := Entry[T]{Partition: r.Partition, Offset: r.Offset, Time: r.Time, Value: value}
		if err == nil && t.timeOf != nil {
			e.Time = t.timeOf(value)
		}
		// This is the form in which the time would come back from the archive.
		e.Time = e.Time.UTC().Truncate(time.Microsecond)
		return e, err
	}, t.name)
	source.Spans(func(e *Entry[T], span kafka.Span) { e.SpanStart, e.SpanEnd = span.Start, span.End })
	if t.skipLost {
		source.SkipLost()
	}
	return source
}
