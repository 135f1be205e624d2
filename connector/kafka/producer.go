package kafka

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kgo"
)

// A producer sends messages to a topic, and remembers the first that has failed.
type producer struct {
	cluster  Cluster
	client   *kgo.Client
	topic    string
	underWay sync.WaitGroup // counts slabs
	failure  atomic.Pointer[error]

	slab    *slab
	unused  []kgo.Record // of slab
	promise func(*kgo.Record, error)
}

// A slab is records that are accounted for, and reused, together. The client keeps promises
// on another core, and to share a word with that for each record would halve the speed.
type slab struct {
	records [64]kgo.Record
	open    atomic.Int32 // records that are unused, or the client's
}

var spareSlabs = sync.Pool{New: func() any { return new(slab) }}

func newProducer(cluster Cluster, client *kgo.Client, topic string) *producer {
	return &producer{cluster: cluster, client: client, topic: topic}
}

func (p *producer) takeSlab() {
	s := spareSlabs.Get().(*slab)
	s.open.Store(int32(len(s.records)))
	p.underWay.Add(1)
	p.slab, p.unused = s, s.records[:]
	p.promise = func(_ *kgo.Record, err error) {
		if err != nil {
			p.failure.CompareAndSwap(nil, new(p.cluster.classify(fmt.Errorf("produce to topic %q: %w", p.topic, err))))
		}
		p.settle(s, 1)
	}
}

// settle is told of records that the client will leave alone.
func (p *producer) settle(s *slab, records int) {
	if s.open.Add(int32(-records)) == 0 {
		clear(s.records[:])
		spareSlabs.Put(s)
		p.underWay.Done()
	}
}

func (p *producer) send(ctx context.Context, m *Message) error {
	if len(p.unused) == 0 {
		p.takeSlab()
	}
	r := &p.unused[0]
	p.unused = p.unused[1:]
	r.Topic = p.topic
	r.Key = m.Key
	r.Value = m.Value
	r.Headers = m.Headers
	r.Timestamp = m.Time
	p.client.Produce(ctx, r, p.promise)
	return p.err()
}

// flush returns nil if the broker has acknowledged every message so far.
func (p *producer) flush(ctx context.Context) error {
	if len(p.unused) > 0 {
		p.settle(p.slab, len(p.unused))
		p.unused = nil
	}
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
