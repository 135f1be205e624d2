package hashstore

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/tidwall/btree"

	"github.com/weir/weir/internal/base/safe"
	"github.com/weir/weir/statebackend"
)

// minMemory is the least that a store takes for its indexes.
const minMemory = 2 << 20

// A store has one reader, one writer, and workers that merge and download. They share mu, which
// none of them holds during I/O.
type store struct {
	backend
	dir string
	// memory is what the indexes may take. The rest of the budget is for buffers and garbage.
	memory int64
	hashed []bool

	// ctx ends when the store is closed, or with its first fault, which is then its cause.
	ctx     context.Context
	cancel  context.CancelCauseFunc
	workers sync.WaitGroup
	// downloading is the size of the runs in the segments that have yet to arrive whole.
	downloading atomic.Int64

	mu         sync.Mutex
	partitions btree.Map[uint32, *partition]
	segments   map[*segment]bool
	totals     totals
	merges     merges
	// reading says that the reader may be using runs that have been merged away. Their segments
	// wait in retired until it has finished.
	reading bool
	retired []*segment

	// appending is held while a run is added to the open segment, which may be nil.
	appending sync.Mutex
	open      *segment

	reader reader
	writer writer
	// snapshots counts those that have been taken.
	snapshots int
}

// A partition holds the entries of one key group and state.
type partition struct {
	id     uint32
	hashed bool
	// runs are oldest first. Readers keep the slice, so it is only appended to, or replaced.
	runs []*run
	// queued says in which lanes it waits to be merged.
	queued [lanes]bool
}

// totals are the bytes in a store's runs: in all of them, in the oldest of each partition, and in
// their indexes.
type totals struct{ runs, oldest, indexes int64 }

// partitionOf returns the first four bytes of a key, padded with zeros. Partitions therefore have
// the order of their keys.
func partitionOf(key []byte) uint32 {
	var prefix [4]byte
	if len(key) >= len(prefix) {
		return binary.BigEndian.Uint32(key)
	}
	copy(prefix[:], key)
	return binary.BigEndian.Uint32(prefix[:])
}

func groupOf(partition uint32) int { return int(partition >> 16) }
func stateOf(partition uint32) int { return int(uint16(partition)) }

func newStore(ctx context.Context, b backend, o statebackend.Options) *store {
	s := &store{backend: b, dir: o.Dir, memory: max(o.Memory, minMemory) / 4 * 3, hashed: o.Hashed, segments: map[*segment]bool{}}
	s.ctx, s.cancel = context.WithCancelCause(ctx)
	s.merges.progress = sync.NewCond(&s.mu)
	return s
}

// opened returns the store, or closes it if it could not be loaded.
func (s *store) opened(err error) (statebackend.Store, error) {
	if err != nil {
		return nil, errors.Join(s.fail(err), s.Close())
	}
	return s, nil
}

// partition returns a partition, and adds it if it is new. The caller holds mu.
func (s *store) partition(id uint32, hashed bool) *partition {
	p, ok := s.partitions.Get(id)
	if !ok {
		p = &partition{id: id, hashed: hashed}
		s.partitions.Set(id, p)
	}
	return p
}

// add makes r the newest run of its partition. The caller holds mu.
func (s *store) add(r *run) {
	p := r.partition
	if len(p.runs) == 0 {
		s.totals.oldest += r.size()
	}
	p.runs = append(p.runs, r)
	s.count(r)
}

// count enters a run in the accounts of the store and of its segment. The caller holds mu.
func (s *store) count(r *run) {
	s.totals.runs += r.size()
	s.totals.indexes += r.IndexSize
	r.segment.runs[r] = true
	r.segment.live += r.size()
	r.segment.refs++
}

// discount is the inverse of count, except that the caller has to release the run's segment.
func (s *store) discount(r *run) {
	s.totals.runs -= r.size()
	s.totals.indexes -= r.IndexSize
	delete(r.segment.runs, r)
	r.segment.live -= r.size()
}

// release gives up a reference to each of the segments, and deletes those that have none left.
func (s *store) release(segments ...*segment) (err error) {
	s.mu.Lock()
	for _, g := range segments {
		g.refs--
		if g.refs == 0 {
			delete(s.segments, g)
			s.retired = append(s.retired, g)
		}
	}
	var unused []*segment
	if !s.reading {
		unused = s.retired
		s.retired = nil
	}
	s.mu.Unlock()
	for _, g := range unused {
		err = errors.Join(err, g.remove())
	}
	return err
}

// work runs f in the background. An error ends the store.
func (s *store) work(f func() error) {
	s.workers.Add(1)
	safe.Go(f, func(err error) {
		defer s.workers.Done()
		if err == nil {
			return
		}
		_ = s.fail(err) // The next call of the store reports it.
		s.mu.Lock()
		defer s.mu.Unlock()
		s.merges.progress.Broadcast()
	})
}

// fail returns the store's first fault, which is err unless there has been one before. After a
// fault the store is of no more use, since a write may have been lost.
func (s *store) fail(err error) error {
	if err != nil && s.ctx.Err() == nil {
		// A restart mends damage to this machine's copy of a file, but not to the checkpoint's.
		if d, ok := errors.AsType[damage](err); ok && d.origin != nil {
			err = errors.Join(err, safe.Call(func() error { return d.origin.Verify(s.ctx) }))
		}
		s.cancel(fmt.Errorf("hashstore: %w", err))
	}
	return s.err()
}

func (s *store) err() error {
	if s.ctx.Err() == nil {
		return nil
	}
	return context.Cause(s.ctx)
}

// Unordered implements [statebackend.UnorderedStore].
func (*store) Unordered() {}

func (s *store) Close() (err error) {
	s.cancel(nil)
	s.workers.Wait()
	for g := range s.segments {
		err = errors.Join(err, g.close())
	}
	return err
}
