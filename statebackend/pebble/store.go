package pebble

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/cockroachdb/pebble/v2"

	"github.com/weir/weir/statebackend"
)

// maxSublevels is the depth of level 0 at which writes wait for compactions.
const maxSublevels = 12

type store struct {
	db        *pebble.DB
	dir       string
	health    *health
	compacted chan struct{}
	memTable  int

	// Owned by Write and Snapshot, which never overlap.
	unthrottled int // bytes written since the last look at level 0
	snapshots   int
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
	it, err := s.db.NewIter(nil)
	if err != nil {
		return s.health.or(err)
	}
	for i, key := range keys {
		var value []byte
		ok := it.SeekPrefixGE(key) // a key's prefix is all of it
		if ok {
			value, err = it.ValueAndErr()
		}
		if err != nil || it.Error() != nil {
			break // Close repeats the error
		}
		yield(i, value, ok)
	}
	return s.health.or(it.Close())
}

func (s *store) Scan(lo, hi []byte, yield func(key, value []byte) bool) error {
	it, err := s.db.NewIter(&pebble.IterOptions{LowerBound: lo, UpperBound: hi})
	if err != nil {
		return s.health.or(err)
	}
	for ok := it.First(); ok; ok = it.Next() {
		value, err := it.ValueAndErr()
		if err != nil || !yield(it.Key(), value) {
			break // Close repeats the error
		}
	}
	return s.health.or(it.Close())
}

func (s *store) Write(entries []statebackend.Entry) error {
	if err := s.throttle(); err != nil {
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
	s.unthrottled += batch.Len()
	return s.health.or(errors.Join(batch.Commit(pebble.NoSync), batch.Close()))
}

// throttle holds writes back while compactions are behind, unless they fail.
func (s *store) throttle() error {
	for s.unthrottled >= s.memTable/2 && s.health.err() == nil {
		if s.db.Metrics().Levels[0].Sublevels < maxSublevels {
			s.unthrottled = 0
			break
		}
		select {
		case <-s.compacted:
		case <-s.health.failed:
		}
	}
	return s.health.err()
}

func (s *store) signalCompacted() {
	select {
	case s.compacted <- struct{}{}:
	default:
	}
}

func (s *store) Snapshot() (statebackend.Snapshot, error) {
	// Without a WAL, a Pebble checkpoint leaves out the memtable.
	flushed, err := s.db.AsyncFlush()
	if err != nil {
		return nil, s.health.or(err)
	}
	select {
	case <-flushed:
	case <-s.health.failed:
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
