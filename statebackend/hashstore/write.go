package hashstore

import (
	"cmp"
	"errors"
	"slices"

	"github.com/weir/weir/internal/base/threshold"
	"github.com/weir/weir/statebackend"
)

// A writer is the memory that Write uses again and again.
type writer struct {
	items   []item
	builder builder
}

// An item stands for one of the entries of a Write.
type item struct {
	rank      uint64
	partition uint32
	position  int32
}

func (s *store) Write(entries []statebackend.Entry) error {
	items := s.writer.items[:0]
	for i := range entries {
		items = append(items, item{partition: partitionOf(entries[i].Key), position: int32(i)})
	}
	s.writer.items = items
	slices.SortFunc(items, func(a, b item) int { return cmp.Compare(a.partition, b.partition) })
	for len(items) > 0 && s.err() == nil {
		n := 1
		for n < len(items) && items[n].partition == items[0].partition {
			n++
		}
		if err := s.writeRun(entries, items[:n]); err != nil {
			return s.fail(err)
		}
		items = items[n:]
	}
	return s.err()
}

// writeRun adds a run to the partition that all the items belong to.
func (s *store) writeRun(entries []statebackend.Entry, items []item) error {
	state := stateOf(items[0].partition)
	s.mu.Lock()
	p := s.partition(items[0].partition, state < len(s.hashed) && s.hashed[state])
	s.awaitMerges(p)
	plan := s.plan(p, len(p.runs) > 0)
	s.mu.Unlock()

	plan.entries = int64(len(items))
	for i := range items {
		e := &entries[items[i].position]
		plan.bytes += sizeOf(e)
		if p.hashed {
			items[i].rank = hashOf(e.Key)
		}
	}
	// Of the entries with one key, the last comes first.
	slices.SortFunc(items, func(a, b item) int {
		if a.rank != b.rank {
			return cmp.Compare(a.rank, b.rank)
		}
		return cmp.Or(compare(0, entries[a.position].Key, 0, entries[b.position].Key), int(b.position-a.position))
	})
	items = slices.CompactFunc(items, func(a, b item) bool {
		return compare(a.rank, entries[a.position].Key, b.rank, entries[b.position].Key) == 0
	})
	b := &s.writer.builder
	fill := func() error {
		for _, it := range items {
			if err := b.add(&entries[it.position], it.rank); err != nil {
				return err
			}
		}
		return nil
	}
	return s.build(b, plan, plan.bytes, fill, func(r *run) {
		s.add(r)
		s.review(p)
	})
}

// sizeOf returns about the bytes that an entry takes in a bucket.
func sizeOf(e *statebackend.Entry) int64 { return int64(2 + len(e.Key) + len(e.Value)) }

const (
	// maxBucket bounds the growth of buckets. Past it, the indexes exceed the budget.
	maxBucket = 32 << 10
	// sortedFactor is how much larger the buckets of sorted runs are, since each has a fence too.
	sortedFactor = 4
)

// plan begins the plan for a run. The caller holds mu.
func (s *store) plan(p *partition, filtered bool) plan {
	// Buckets grow with the state, so that their offsets take at most a third of the memory.
	size := max(s.limits.Hashstore.Bucket, int(3*offsetSize*s.totals.runs/s.memory))
	if !p.hashed {
		size *= sortedFactor
	}
	return plan{partition: p, bucketSize: min(size, maxBucket), filtered: filtered}
}

// build writes a run of the entries that fill adds to b, which take no more than the given bytes.
// Then it calls install with mu held. The run may be empty.
func (s *store) build(b *builder, p plan, most int64, fill func() error, install func(*run)) (err error) {
	shared := most <= s.limits.Hashstore.SmallRun
	var g *segment
	if shared {
		s.appending.Lock()
		defer s.appending.Unlock()
		g, err = s.openSegment()
	} else {
		s.limits.Cross(threshold.RunKeptApart)
		g, err = s.createSegment(0)
	}
	if err != nil {
		return err
	}
	b.begin(g, p)
	if err := fill(); err != nil {
		return err
	}
	r, err := b.finish()
	if err == nil && !shared {
		err = g.seal()
	}
	if err != nil {
		return err
	}

	s.mu.Lock()
	g.share += r.size()
	g.sealed = !shared
	install(r)
	s.mu.Unlock()
	if !shared {
		return s.release(g)
	}
	if g.size >= s.limits.Hashstore.Segment {
		s.limits.Cross(threshold.SegmentFilled)
		return s.sealOpen()
	}
	return nil
}

// openSegment returns the open segment, and makes one if there is none. The caller holds appending.
func (s *store) openSegment() (_ *segment, err error) {
	if s.open == nil {
		// The last run starts within the limit. However small its entries are, its buckets and index
		// leave it under eight times their size.
		limits := s.limits.Hashstore
		s.open, err = s.createSegment(limits.Segment + 8*limits.SmallRun + 4<<10)
	}
	return s.open, err
}

// createSegment adds a segment, to which the caller has a reference. If it has a capacity, it can be
// read while it grows to that.
func (s *store) createSegment(capacity int64) (*segment, error) {
	g := s.newSegment(newSegmentID())
	g.refs = 1
	s.mu.Lock()
	s.segments[g] = true
	s.mu.Unlock()
	if err := g.create(capacity); err != nil {
		return nil, errors.Join(err, s.release(g))
	}
	return g, nil
}

// sealOpen seals the open segment, if there is one. The caller holds appending.
func (s *store) sealOpen() error {
	g := s.open
	if g == nil {
		return nil
	}
	s.open = nil
	if err := g.seal(); err != nil {
		return err
	}
	s.mu.Lock()
	g.sealed = true
	s.reviewSegments()
	s.mu.Unlock()
	return s.release(g)
}
