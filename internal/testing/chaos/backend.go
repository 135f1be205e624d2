package chaos

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/weir/weir/statebackend"
)

// A faultyBackend is a state backend as one process sees it. Its stores fail, take time,
// and note where the engine breaks its side of the contract.
type faultyBackend struct {
	statebackend.Backend
	*process
}

// faulty wraps a backend, and keeps its optional interfaces and those of its stores.
func (p *process) faulty(b statebackend.Backend) statebackend.Backend {
	if adopter, ok := b.(statebackend.Adopter); ok {
		return faultyAdopter{faultyBackend{b, p}, adopter}
	}
	return faultyBackend{b, p}
}

func (b faultyBackend) Open(o statebackend.Options) (statebackend.Store, error) {
	return b.open(func() (statebackend.Store, error) { return b.Backend.Open(o) })
}

type faultyAdopter struct {
	faultyBackend
	adopter statebackend.Adopter
}

func (b faultyAdopter) Adopt(ctx context.Context, o statebackend.Options, from statebackend.Inheritance) (statebackend.Store, error) {
	return b.open(func() (statebackend.Store, error) { return b.adopter.Adopt(ctx, o, from) })
}

func (b faultyBackend) open(open func() (statebackend.Store, error)) (statebackend.Store, error) {
	if err := b.strike("open", StoreCall); err != nil {
		return nil, err
	}
	inner, err := open()
	if err != nil {
		return nil, err
	}
	b.stores.Add(1)
	store := &faultyStore{inner: inner, process: b.process}
	switch reader := inner.(type) {
	case statebackend.UnorderedStore:
		return faultyUnorderedStore{faultyBatchStore{store, reader, false}}, nil
	case statebackend.BatchReader:
		return faultyBatchStore{store, reader, true}, nil
	default:
		return store, nil
	}
}

type faultyStore struct {
	inner statebackend.Store
	*process
	writers   atomic.Int64 // calls of Write and Snapshot that are under way
	snapshots atomic.Int64 // that are open
}

func (s *faultyStore) Get(dst, key []byte) ([]byte, bool, error) {
	if err := s.strike("get", StoreCall); err != nil {
		return dst, false, err
	}
	return s.inner.Get(dst, key)
}

func (s *faultyStore) Scan(lo, hi []byte, yield func(key, value []byte) bool) error {
	if err := s.strike("scan", StoreCall); err != nil {
		return err
	}
	return s.inner.Scan(lo, hi, yield)
}

func (s *faultyStore) beginWriting() {
	if s.writers.Add(1) > 1 {
		s.Violate(errors.New("two writes or snapshots of one store overlap"))
	}
}

func (s *faultyStore) Write(entries []statebackend.Entry) error {
	s.beginWriting()
	defer s.writers.Add(-1)
	if err := s.strike("write", StoreCall); err != nil {
		return err
	}
	return s.inner.Write(entries)
}

func (s *faultyStore) Snapshot() (statebackend.Snapshot, error) {
	s.beginWriting()
	defer s.writers.Add(-1)
	s.lag(2)
	if err := s.strike("snapshot", StoreSnapshot); err != nil {
		return nil, err
	}
	inner, err := s.inner.Snapshot()
	if err != nil {
		return nil, err
	}
	s.snapshots.Add(1)
	return faultySnapshot{inner, s}, nil
}

func (s *faultyStore) Close() error {
	if s.snapshots.Load() != 0 || s.writers.Load() != 0 {
		s.Violate(errors.New("a store is closed while it is written to, or before its snapshots"))
	}
	s.stores.Add(-1)
	return s.inner.Close()
}

type faultyBatchStore struct {
	*faultyStore
	reader  statebackend.BatchReader
	ordered bool
}

type faultyUnorderedStore struct{ faultyBatchStore }

func (faultyUnorderedStore) Unordered() {}

func (s faultyBatchStore) GetAll(keys [][]byte, yield func(i int, value []byte, ok bool)) error {
	if s.ordered && !slices.IsSortedFunc(keys, bytes.Compare) {
		s.Violate(errors.New("the keys of a batch of reads do not ascend"))
	}
	if err := s.strike("get all", StoreCall); err != nil {
		return err
	}
	return s.reader.GetAll(keys, yield)
}

type faultySnapshot struct {
	inner statebackend.Snapshot
	store *faultyStore
}

func (s faultySnapshot) Save(to statebackend.Saver) error {
	if err := s.store.strike("save", StoreSnapshot); err != nil {
		return err
	}
	return s.inner.Save(to)
}

func (s faultySnapshot) Close() error {
	s.store.snapshots.Add(-1)
	return s.inner.Close()
}
