// Package memory keeps a job's state on the Go heap. It is the default backend
// and the fastest. Its checkpoints are incremental: each writes what has changed.
//
// The engine keeps such state in its own typed tables, and leaves the store here empty. That is
// the shortest implementation of the contract, for authors of backends to read and to test against.
package memory

import (
	"bytes"

	"github.com/tidwall/btree"

	"github.com/weir/weir/statebackend"
)

// New returns the memory backend.
func New() statebackend.Backend { return backend{} }

type backend struct{}

func (backend) Name() string { return "memory" }
func (backend) OnDisk() bool { return false }

func (backend) Open(statebackend.Options) (statebackend.Store, error) {
	return store{btree.NewBTreeG(func(a, b item) bool { return bytes.Compare(a.key, b.key) < 0 })}, nil
}

// An item's bytes never change, so snapshots can share them.
type item struct{ key, value []byte }

type store struct{ tree *btree.BTreeG[item] }

func (s store) Get(dst, key []byte) ([]byte, bool, error) {
	it, ok := s.tree.Get(item{key: key})
	return append(dst, it.value...), ok, nil
}

func (s store) Scan(lo, hi []byte, yield func(key, value []byte) bool) error {
	s.tree.Ascend(item{key: lo}, func(it item) bool {
		return bytes.Compare(it.key, hi) < 0 && yield(it.key, it.value)
	})
	return nil
}

func (s store) Write(entries []statebackend.Entry) error {
	for _, e := range entries {
		if e.Delete {
			s.tree.Delete(item{key: e.Key})
			continue
		}
		n := len(e.Key)
		both := append(append(make([]byte, 0, n+len(e.Value)), e.Key...), e.Value...)
		s.tree.Set(item{both[:n], both[n:]})
	}
	return nil
}

// Snapshot takes constant time: the tree copies its nodes as they are written.
func (s store) Snapshot() (statebackend.Snapshot, error) { return snapshot{s.tree.Copy()}, nil }

func (store) Close() error { return nil }

type snapshot struct{ tree *btree.BTreeG[item] }

func (s snapshot) Save(to statebackend.Saver) (err error) {
	s.tree.Scan(func(it item) bool {
		err = to.Entry(it.key, it.value)
		return err == nil
	})
	return err
}

func (snapshot) Close() error { return nil }
