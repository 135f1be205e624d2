package kafka

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// A feed carries the records of one partition from a consumer to a reader.
type feed struct {
	from     Position
	wake     func()
	consumer *consumer    // nil if there is nothing to fetch
	read     atomic.Int64 // the reader's offset
	stable   atomic.Int64 // the partition's last stable offset, at the latest fetch
	// provenAt is when the partition last had nothing beyond what has been queued. It is nil at first.
	provenAt atomic.Pointer[time.Time]
	// wasStale says that there has been a gap between two proofs, of which the reader has not heard.
	wasStale atomic.Bool

	mu      sync.Mutex
	queue   []*kgo.Record
	fetched int64 // the offset after the last record that was queued
	err     error // follows the queue; io.EOF at the end
	starved bool  // the reader has asked in vain
	paused  bool
}

func newFeed(from Position, wake func()) *feed {
	f := &feed{from: from, wake: wake, fetched: from.Offset}
	f.read.Store(from.Offset)
	return f
}

// put queues records and, after them, an error. Nothing follows an error.
func (f *feed) put(records []*kgo.Record, err error) {
	f.mu.Lock()
	if f.err == nil {
		f.err = err
		if len(records) > 0 {
			f.fetched = records[len(records)-1].Offset + 1
			f.starved = false
			if len(f.queue) > 0 {
				records = append(f.queue, records...)
			}
			f.queue = records
		}
	}
	f.mu.Unlock()
	f.wake()
}

// take returns the queued records, or else the error, if any.
func (f *feed) take() ([]*kgo.Record, error) {
	if f.consumer == nil {
		return nil, nil
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	records := f.queue
	if len(records) > 0 || !f.starved {
		f.consumer.nudge()
	}
	f.queue, f.starved = nil, len(records) == 0
	if f.starved {
		return nil, f.err
	}
	if f.paused {
		f.paused = false
		f.consumer.client.ResumeFetchPartitions(f.partitions())
	}
	return records, nil
}

// state reports whether a poll would overfill the feed, and whether its reader waits for one.
func (f *feed) state() (full, starved bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return len(f.queue) > 0 && !f.paused, f.starved
}

// progress returns the offset to fetch next, and whether the reader waits for it.
func (f *feed) progress() (fetched int64, starved bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.fetched, f.starved && f.err == nil
}

// prove notes that all which the partition held at a time has been queued.
func (f *feed) prove(at time.Time) {
	if last := f.provenAt.Load(); last != nil && at.Sub(*last) > staleAfter {
		f.wasStale.Store(true)
	}
	f.provenAt.Store(&at)
}

// position returns the place after the last record that was queued.
func (f *feed) position() Position {
	at := f.from
	at.Offset, _ = f.progress()
	return at
}

func (f *feed) pauseIfFull() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.queue) > 0 && !f.paused {
		f.paused = true
		f.consumer.client.PauseFetchPartitions(f.partitions())
	}
}

func (f *feed) partitions() map[string][]int32 {
	return map[string][]int32{f.from.Topic: {f.from.Partition}}
}
