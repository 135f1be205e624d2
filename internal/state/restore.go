package state

import (
	"context"
	"os"
	"path/filepath"
	"slices"

	"github.com/weir/weir/internal/base/threshold"
	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/internal/keygroup"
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
	s.restoring = true
	if cfg.Thresholds != nil {
		s.limits = *cfg.Thresholds
	}
	if cfg.Backend.OnDisk() {
		s.budget = max(1, cfg.Memory/100*cacheShare)
	}
	lo, hi := cfg.Range.Hashes(cfg.Groups)
	s.Floors = gatherFloors(from.Parts, lo, hi)

	var parts []snapshot.Keyed
	for _, p := range from.Parts {
		start, end := keygroup.Range{Start: p.Start, End: p.End}.Hashes(p.Groups)
		if start < hi && lo < end {
			parts = append(parts, p)
		}
	}
	adopts := len(parts) == 1 && s.canAdopt(parts[0], from.States)
	if adopts {
		s.uploads.base.files = parts[0].Files
		s.written = len(parts[0].Files) > 0
		parts[0].Files = nil
	}
	s.resets = make([]int, cfg.Range.Len())
	var err error
	s.store, err = s.openStore(ctx, cfg.Backend, "store", from.Storage, s.uploads.base.files)
	if err != nil {
		return err
	}
	l := newLoader(s, from)
	s.written = s.written || l.direct && slices.ContainsFunc(parts, func(p snapshot.Keyed) bool { return len(p.Files) > 0 })
	for _, t := range s.tables {
		t.open(cfg.Range.Len(), s.written)
	}
	for _, p := range parts {
		if err := l.loadPart(ctx, p); err != nil {
			return err
		}
	}
	if adopts && l.chain != nil {
		s.adoptChain(l.chain)
	}
	s.Trim()
	s.Deselect()
	s.restoring = false
	return nil
}

// These are shares of the memory budget, in percent. The rest is left for the cache's garbage,
// since Go collects only when there is as much garbage as live data.
const (
	cacheShare = 45
	storeShare = 30
	// evictingShare replaces cacheShare once the state has outgrown that. A cache that
	// turns over leaves more garbage, and a checkpoint holds on to what it evicts.
	evictingShare = 30
)

func (s *space) storeMemory() int64 { return s.Memory / 100 * storeShare }

// canAdopt reports whether a part's files can become the base as they are.
func (s *space) canAdopt(p snapshot.Keyed, states []snapshot.State) bool {
	return p.Backend == s.Backend.Name() && p.Groups == s.Groups && p.Start == s.Range.Start && p.End == s.Range.End &&
		slices.EqualFunc(states, s.declared, func(a, b snapshot.State) bool { return a.Name == b.Name })
}

// adoptChain makes the chain that has just been loaded the base, so that the first checkpoint after
// a restart is incremental too.
func (s *space) adoptChain(c *chain) {
	s.limits.Cross(threshold.ChainAdopted)
	s.uploads.base.chain = c
	var loaded volume
	for g, tally := range s.endInterval() {
		loaded.bytes += c.images[g].bytes
		loaded.entries += int64(tally.entries)
	}
	c.entryBytes = loaded.mean()
	for _, t := range s.tables {
		t.settle()
		t.markSaved()
	}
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
