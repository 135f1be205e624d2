package kafka

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kgo"
)

// spareRecords are those whose promise has been kept, after which the client leaves them alone.
var spareRecords = sync.Pool{New: func() any { return new(kgo.Record) }}

// A producer sends messages to a topic, and remembers the first that has failed.
type producer struct {
	client   *kgo.Client
	topic    string
	promise  func(*kgo.Record, error)
	underWay sync.WaitGroup
	failure  atomic.Pointer[error]
}

func newProducer(client *kgo.Client, topic string) *producer {
	p := &producer{client: client, topic: topic}
	p.promise = func(r *kgo.Record, err error) {
		if err != nil {
			p.failure.CompareAndSwap(nil, new(classify(fmt.Errorf("produce to topic %q: %w", topic, err))))
		}
		*r = kgo.Record{}
		spareRecords.Put(r)
		p.underWay.Done()
	}
	return p
}

func (p *producer) send(ctx context.Context, m *Message) error {
	r := spareRecords.Get().(*kgo.Record)
	r.Topic, r.Key, r.Value, r.Headers, r.Timestamp = p.topic, m.Key, m.Value, m.Headers, m.Time
	p.underWay.Add(1)
	p.client.Produce(ctx, r, p.promise)
	return p.err()
}

// flush returns nil if the broker has acknowledged every message so far.
func (p *producer) flush(ctx context.Context) error {
	if err := p.client.Flush(ctx); err != nil {
		return fmt.Errorf("produce to topic %q: %w", p.topic, err)
	}
	// Flush does not wait for the promise of a record that was refused before it was buffered.
	p.underWay.Wait()
	return p.err()
}

func (p *producer) err() error {
	if err := p.failure.Load(); err != nil {
		return *err
	}
	return nil
}
