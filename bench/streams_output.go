package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

type shopMinute struct {
	Shop   string
	Minute int64
}

type minuteSum struct{ Orders, Cents int64 }

type minuteSums map[shopMinute]minuteSum

// add takes a row of a job's output.
func (s minuteSums) add(key, value []byte) (shopMinute, error) {
	var row struct {
		shopMinute
		minuteSum
	}
	if err := json.Unmarshal(value, &row); err != nil {
		return shopMinute{}, fmt.Errorf("the row %s: %w", value, err)
	}
	if string(key) != row.Shop {
		return shopMinute{}, fmt.Errorf("the row %s has the key %q", value, key)
	}
	if _, repeated := s[row.shopMinute]; repeated {
		return shopMinute{}, fmt.Errorf("the row %s is the second for its shop and minute", value)
	}
	s[row.shopMinute] = row.minuteSum
	return row.shopMinute, nil
}

// compare returns an error unless s has just the rows of want.
func (s minuteSums) compare(want minuteSums) error {
	for key, sum := range want {
		if got := s[key]; got != sum {
			return fmt.Errorf("the row %+v is %+v, and should be %+v", key, got, sum)
		}
	}
	if len(s) != len(want) {
		return fmt.Errorf("there are %d rows, and should be %d", len(s), len(want))
	}
	return nil
}

// outputPatience is how long a job may commit nothing before the bench gives up.
const outputPatience = 90 * time.Second

// An outputReader collects the committed rows of a topic.
type outputReader struct {
	client *kgo.Client
	topic  string
	rows   minuteSums
	// newest is the latest minute that has a row.
	newest int64
	// afterRow and afterAny are each partition's offsets after its last row, and after its last
	// row or transaction marker.
	afterRow, afterAny map[int32]int64
}

func newOutputReader(broker, topic string) (*outputReader, error) {
	client, err := kgo.NewClient(kgo.SeedBrokers(broker), kgo.ConsumeTopics(topic), kgo.DisableClientMetrics(),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords())
	return &outputReader{client: client, topic: topic, rows: minuteSums{}, afterRow: map[int32]int64{}, afterAny: map[int32]int64{}}, err
}

// readUntil reads until done reports true.
func (r *outputReader) readUntil(ctx context.Context, done func() bool) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silence := time.AfterFunc(outputPatience, func() { cancel(errors.New("no more rows are committed")) })
	defer silence.Stop()
	for !done() {
		fetches := r.client.PollFetches(ctx)
		if ctx.Err() != nil {
			return fmt.Errorf("after %d rows: %w", len(r.rows), context.Cause(ctx))
		}
		if err := fetches.Err(); err != nil {
			return err
		}
		before := len(r.rows)
		for record := range fetches.RecordsAll() {
			r.afterAny[record.Partition] = record.Offset + 1
			if record.Attrs.IsControl() {
				continue
			}
			key, err := r.rows.add(record.Key, record.Value)
			if err != nil {
				return err
			}
			r.afterRow[record.Partition] = record.Offset + 1
			r.newest = max(r.newest, key.Minute)
		}
		if len(r.rows) > before {
			silence.Reset(outputPatience)
		}
	}
	return nil
}

// readCount reads until there are so many rows.
func (r *outputReader) readCount(ctx context.Context, rows int) error {
	return r.readUntil(ctx, func() bool { return len(r.rows) >= rows })
}

// readBeyond reads until a row lies at or after its partition's offset in ends.
func (r *outputReader) readBeyond(ctx context.Context, ends kadm.ListedOffsets) error {
	return r.readUntil(ctx, func() bool {
		for partition, end := range ends[r.topic] {
			if r.afterRow[partition] > end.Offset {
				return true
			}
		}
		return false
	})
}

// verify reads the rest of what a job that has ended has committed, and compares all rows with the model.
func (r *outputReader) verify(ctx context.Context, model minuteSums) error {
	ends, err := kadm.NewClient(r.client).ListCommittedOffsets(ctx, r.topic)
	if err := errors.Join(err, ends.Error()); err != nil {
		return err
	}
	for partition, end := range ends[r.topic] {
		if err := r.readUntil(ctx, func() bool { return r.afterAny[partition] >= end.Offset }); err != nil {
			return err
		}
	}
	return r.rows.compare(model)
}
