package kafka

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weir/weir"
)

// A reader decodes what its feed brings.
type reader[T any] struct {
	ctx     context.Context
	source  *Source[T]
	feed    *feed
	at      Position
	records []*kgo.Record // the rest of the fetch in hand

	// record is the last that was taken, and value what it was decoded to.
	record Record
	value  T
}

func (r *reader[T]) Read(out *weir.Collector[T]) (err error) {
	defer func() { r.feed.read.Store(r.at.Offset) }()
	for r.at.Offset < r.at.End {
		if len(r.records) == 0 {
			// The proof is loaded first, lest it cover records that are queued after the take.
			provenAt := r.feed.provenAt.Load()
			r.records, err = r.feed.take()
			if len(r.records) == 0 {
				r.reportSilence(out, provenAt)
				return err
			}
		}
		record := r.records[0]
		r.records = r.records[1:]
		if record.Offset >= r.at.End {
			r.at.Offset = r.at.End
			break
		}
		more := true
		if !record.Attrs.IsControl() {
			more, err = r.emit(out, record)
			if err != nil {
				return err
			}
		}
		r.at.Offset = record.Offset + 1
		r.at.Epoch = record.LeaderEpoch
		if !more {
			return nil
		}
	}
	return io.EOF
}

func (r *reader[T]) emit(out *weir.Collector[T], k *kgo.Record) (more bool, err error) {
	r.record = Record{Message{k.Key, k.Value, k.Headers, k.Timestamp}, k.Topic, k.Partition, k.Offset}
	err = r.source.mapping.decode(r.ctx, &r.record, &r.value)
	if err == nil {
		if r.source.setSpan != nil {
			r.source.setSpan(&r.value, r.spanOf(k))
		}
		r.at.Emitted = k.Offset + 1
		return out.EmitAt(r.value, k.Timestamp), nil
	}
	err = fmt.Errorf("topic %q partition %d offset %d: %w", k.Topic, k.Partition, k.Offset, err)
	if !blamesRecord(err) || r.ctx.Err() != nil {
		return false, err
	}
	return out.Reject(asText(k.Value), err), nil
}

// spanOf returns the span of the record that was taken last.
func (r *reader[T]) spanOf(k *kgo.Record) Span {
	span := Span{Start: r.at.Emitted, End: k.Offset + 1}
	for _, next := range r.records {
		if !next.Attrs.IsControl() {
			break
		}
		span.End = next.Offset + 1
	}
	return span
}

func (r *reader[T]) reportSilence(out *weir.Collector[T], provenAt *time.Time) {
	// A reader that was busy with its last fetch must hear of an outage too.
	if r.feed.wasStale.Swap(false) || provenAt == nil || time.Since(*provenAt) > staleAfter {
		out.Stalled()
		return
	}
	out.CaughtUp(time.Since(*provenAt))
}

// Origin implements [weir.OriginReporter].
func (r *reader[T]) Origin() *weir.Origin { return originOf(&r.record) }

func (r *reader[T]) Position() Position { return r.at }

// Unread implements [weir.LagReporter].
func (r *reader[T]) Unread() int64 { return max(0, min(r.feed.stable.Load(), r.at.End)-r.at.Offset) }

func (r *reader[T]) Close() error {
	r.source.detach(r.feed)
	return nil
}
