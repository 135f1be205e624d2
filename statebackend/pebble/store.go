package pebble

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"

	"github.com/weir/weir/statebackend"
)

type store struct {
	db       *pebble.DB
	dir      string
	health   *health
	throttle *throttle

	snapshots    int // taken so far
	snapshotting atomic.Bool
}

func (s *store) Get(dst, key []byte) ([]byte, bool, error) {
	value, closer, err := s.db.Get(key)
	if errors.Is(err, pebble.ErrNotFound) {
		return dst, false, s.health.err()
	}
	if err != nil {
		return dst, false, s.health.or(err)
	}
	dst = append(dst, value...)
	return dst, true, s.health.or(closer.Close())
}

// GetAll has one iterator, where each Get would open one for every level.
func (s *store) GetAll(keys [][]byte, yield func(i int, value []byte, ok bool)) error {
	return s.iterate(nil, func(it *pebble.Iterator) {
		for i, key := range keys {
			var value []byte
			var err error
			ok := it.SeekPrefixGE(key) // a key's prefix is all of it
			if ok {
				value, err = it.ValueAndErr()
			}
			if err != nil || it.Error() != nil {
				return
			}
			yield(i, value, ok)
		}
	})
}

func (s *store) Scan(lo, hi []byte, yield func(key, value []byte) bool) error {
	return s.iterate(&pebble.IterOptions{LowerBound: lo, UpperBound: hi}, func(it *pebble.Iterator) {
		for ok := it.First(); ok; ok = it.Next() {
			value, err := it.ValueAndErr()
			if err != nil || !yield(it.Key(), value) {
				return
			}
		}
	})
}

// iterate lends an iterator to use, and returns the error that the iterator has met.
// It is closed also if use panics, as a codec may: an open one pins files and memory.
func (s *store) iterate(opts *pebble.IterOptions, use func(*pebble.Iterator)) (err error) {
	it, err := s.db.NewIter(opts)
	if err != nil {
		return s.health.or(err)
	}
	defer func() { err = s.health.or(it.Close()) }()
	use(it)
	return nil
}

func (s *store) Write(entries []statebackend.Entry) error {
	if err := s.throttle.wait(s.db); err != nil {
		return err
	}
	batch := s.db.NewBatch()
	for _, e := range entries {
		// These fail only on an indexed batch.
		if e.Delete {
			_ = batch.Delete(e.Key, nil)
		} else {
			_ = batch.Set(e.Key, e.Value, nil)
		}
	}
	s.throttle.written += batch.Len()
	return s.health.or(errors.Join(batch.Commit(pebble.NoSync), batch.Close()))
}

func (s *store) Snapshot() (statebackend.Snapshot, error) {
	s.snapshotting.Store(true)
	defer s.snapshotting.Store(false)
	// Without a WAL, a Pebble checkpoint leaves out the memtable.
	flushed, err := s.db.AsyncFlush()
	if err != nil {
		return nil, s.health.or(err)
	}
	select {
	case <-flushed:
	case <-s.health.ctx.Done():
		return nil, s.health.err()
	}
	s.snapshots++
	snap := snapshot(filepath.Join(s.dir, fmt.Sprintf("snapshot-%d", s.snapshots)))
	if err := s.health.or(s.db.Checkpoint(string(snap))); err != nil {
		return nil, errors.Join(err, snap.Close())
	}
	return snap, nil
}

func (s *store) Close() error { return s.db.Close() }

// A snapshot is a folder of hard links to the database's files.
type snapshot string

func (dir snapshot) Save(to statebackend.Saver) error {
	files, err := os.ReadDir(string(dir))
	if err != nil {
		return err
	}
	for _, f := range files {
		// A database never reuses a table's number, and never changes a table.
		if err := to.File(filepath.Join(string(dir), f.Name()), filepath.Ext(f.Name()) == ".sst"); err != nil {
			return err
		}
	}
	return nil
}

func (dir snapshot) Close() error { return os.RemoveAll(string(dir)) }
