package state

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/weir/weir/internal/keygroup"
	"github.com/weir/weir/internal/snapshot"
	"github.com/weir/weir/statebackend"
	"github.com/weir/weir/storage"
)

// Origin is the stored state of all subtasks of an operator. The zero value is
// no state.
type Origin struct {
	Storage storage.Storage
	States  []snapshot.State
	Parts   []snapshot.Keyed
	// Backends can open the files of Parts.
	Backends []statebackend.Backend
}

// Open opens the store and restores the space's share of from. The caller has
// checked that the declared states can read the stored ones. Close must be
// called even if Open fails.
func (s *Space[K]) Open(ctx context.Context, cfg Config, from Origin) error {
	s.Config = cfg
	if cfg.Backend.OnDisk() {
		s.budget = max(1, cfg.Memory/100*cacheShare)
	}
	lo, hi := cfg.Range.Hashes(cfg.Groups)
	s.Floors = gatherFloors(from.Parts, lo, hi)

	var parts []snapshot.Keyed
	for _, p := range from.Parts {
		if start, end := (keygroup.Range{Start: p.Start, End: p.End}).Hashes(p.Groups); start < hi && lo < end {
			parts = append(parts, p)
		}
	}
	if len(parts) == 1 && s.canAdopt(parts[0], from.States) {
		s.uploads.base, parts[0].Files = parts[0].Files, nil
		s.written = len(s.uploads.base) > 0
	}
	var err error
	if s.store, err = s.openStore(ctx, cfg.Backend, "store", from.Storage, s.uploads.base); err != nil {
		return err
	}
	for _, t := range s.tables {
		t.open(cfg.Range.Len(), s.written)
	}

	l := newLoader(s, from.States)
	for _, p := range parts {
		if err := l.loadFiles(ctx, from, p); err != nil {
			return err
		}
		if p.Entries == nil {
			continue
		}
		err := snapshot.Download(ctx, from.Storage, *p.Entries, func(r io.Reader) error {
			return snapshot.ReadEntries(r, l.load)
		})
		if err != nil {
			return err
		}
	}
	s.Trim()
	s.Deselect()
	return nil
}

// The shares of the memory budget, in percent. The rest is for the cache's garbage:
// Go collects only when there is as much of it as of what lives.
const (
	cacheShare = 45
	storeShare = 30
)

func (s *space) storeMemory() int64 { return s.Memory / 100 * storeShare }

// canAdopt reports whether a part's files can become the store as they are.
func (s *space) canAdopt(p snapshot.Keyed, states []snapshot.State) bool {
	return p.Backend == s.Backend.Name() && p.Groups == s.Groups && p.Start == s.Range.Start && p.End == s.Range.End &&
		slices.EqualFunc(states, s.declared, func(a, b snapshot.State) bool { return a.Name == b.Name })
}

func (s *space) openStore(ctx context.Context, b statebackend.Backend, name string, from storage.Storage, files []snapshot.File) (statebackend.Store, error) {
	opts := statebackend.Options{Memory: s.storeMemory(), Logger: s.Logger}
	if b.OnDisk() {
		opts.Dir = filepath.Join(s.Dir, name)
		if err := os.MkdirAll(opts.Dir, 0o700); err != nil {
			return nil, err
		}
	}
	if err := snapshot.Unpack(ctx, from, files, opts.Dir); err != nil {
		return nil, err
	}
	return b.Open(opts)
}

// A loader moves stored entries into a space whose key groups, states or
// backend may differ from those that they were stored under.
type loader[K comparable] struct {
	space   *Space[K]
	states  []snapshot.State
	targets []int     // by stored state; -1 if it is dropped
	expire  []*Expiry // by stored state; set if it has only now got a time to live
	loaded  int
}

func newLoader[K comparable](s *Space[K], states []snapshot.State) *loader[K] {
	l := &loader[K]{space: s, states: states, expire: make([]*Expiry, len(states))}
	named := func(list []snapshot.State, name string) int {
		return slices.IndexFunc(list, func(st snapshot.State) bool { return st.Name == name })
	}
	for _, st := range states {
		l.targets = append(l.targets, named(s.declared, st.Name))
	}
	for _, x := range s.expiries {
		if i := named(states, x.state); i >= 0 && named(states, x.name) < 0 {
			l.expire[i] = x
		}
	}
	return l
}

// loadFiles reads the backend's files of a part through a store of their own.
func (l *loader[K]) loadFiles(ctx context.Context, from Origin, p snapshot.Keyed) (err error) {
	if len(p.Files) == 0 {
		return nil
	}
	i := slices.IndexFunc(from.Backends, func(b statebackend.Backend) bool { return b.Name() == p.Backend && b.OnDisk() })
	if i < 0 {
		return fmt.Errorf("no backend %q to read the checkpoint", p.Backend)
	}
	s := l.space
	old, err := s.openStore(ctx, from.Backends[i], "old", from.Storage, p.Files)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, old.Close(), os.RemoveAll(filepath.Join(s.Dir, "old"))) }()

	lo, hi := s.Range.Hashes(s.Groups)
	first, last := keygroup.Of(lo<<32, p.Groups), keygroup.Of((hi-1)<<32, p.Groups)
	var failure error
	err = old.Scan(snapshot.AppendPrefix(nil, first, 0), snapshot.AppendPrefix(nil, last+1, 0), func(key, value []byte) bool {
		if failure = ctx.Err(); failure == nil {
			failure = l.load(statebackend.Entry{Key: key, Value: value})
		}
		return failure == nil
	})
	return errors.Join(err, failure)
}

func (l *loader[K]) load(e statebackend.Entry) error {
	k, err := snapshot.ParseKey(e.Key, l.states)
	if err != nil {
		return err
	}
	s, hash, target := l.space, keygroup.Hash(k.Key), l.targets[k.State]
	if target < 0 || !s.Range.Contains(keygroup.Of(hash, s.Groups)) {
		return nil
	}
	key, _, err := s.keys.Decode(k.Key)
	if err != nil {
		return err
	}
	s.Select(key, hash)
	if err := s.tables[target].load(k, e); err != nil {
		return err
	}
	if x := l.expire[k.State]; x != nil && !e.Delete {
		x.adopt(k.Suffix)
	}
	if l.loaded++; l.loaded%TrimPeriod == 0 {
		s.Trim()
	}
	return nil
}
