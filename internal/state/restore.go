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
func (s *Core) Open(ctx context.Context, cfg Config, from Origin) error {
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
	s.resets = make([]int, cfg.Range.Len())
	fits := s.fits(parts, from.States)
	// A chain, or a store that cannot take single key groups, goes on only if it stays whole.
	whole := fits && len(parts) == 1 && parts[0].Start == s.Range.Start && parts[0].End == s.Range.End
	var err error
	switch adopter, ok := cfg.Backend.(statebackend.Adopter); {
	case fits && ok:
		s.store, err = s.inherit(ctx, adopter, from.Storage, parts)
	case whole:
		s.uploads.base.files = parts[0].Files
		parts[0].Files = nil
		fallthrough
	default:
		s.store, err = s.openStore(ctx, cfg.Backend, "store", from.Storage, s.uploads.base.files)
	}
	if err != nil {
		return err
	}
	_, s.unordered = s.store.(statebackend.UnorderedStore)
	s.written = len(s.uploads.base.files) > 0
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
	if whole && l.chain != nil {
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

// fits reports whether the parts have the keys that the space would store, in its own backend's files.
func (s *Core) fits(parts []snapshot.Keyed, states []snapshot.State) bool {
	return slices.EqualFunc(states, s.declared, func(a, b snapshot.State) bool { return a.Name == b.Name }) &&
		!slices.ContainsFunc(parts, func(p snapshot.Keyed) bool { return p.Backend != s.Backend.Name() || p.Groups != s.Groups })
}

// inherit opens a store on the space's key groups in the parts' files. It takes the files out of the
// parts and makes them the base, so no checkpoint writes them again.
func (s *Core) inherit(ctx context.Context, b statebackend.Adopter, from storage.Storage, parts []snapshot.Keyed) (statebackend.Store, error) {
	inheritance := statebackend.Inheritance{Start: s.Range.Start, End: s.Range.End}
	// Parts that have a shared file in common may each name a copy of their own. The store must read
	// the one that its checkpoints keep from being swept.
	shared := map[string]snapshot.File{}
	for i, p := range parts {
		if len(p.Files) == 0 {
			continue
		}
		if p.Start != s.Range.Start || p.End != s.Range.End {
			s.limits.Cross(threshold.FilesDealtOut)
		}
		files := map[string]statebackend.File{}
		for _, f := range p.Files {
			if first, ok := shared[f.Name]; ok {
				f = first
			} else if f.Shared {
				shared[f.Name] = f
			}
			files[f.Name] = f.In(from)
			s.uploads.base.files = append(s.uploads.base.files, f)
		}
		inheritance.Snapshots = append(inheritance.Snapshots, files)
		parts[i].Files = nil
	}
	opts, err := s.storeOptions("store")
	if err != nil {
		return nil, err
	}
	return b.Adopt(ctx, opts, inheritance)
}

// adoptChain makes the chain that has just been loaded the base, so that the first checkpoint after
// a restart is incremental too.
func (s *Core) adoptChain(c *chain) {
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

// storeOptions makes the folder for a store on disk.
func (s *Core) storeOptions(name string) (statebackend.Options, error) {
	opts := statebackend.Options{Dir: filepath.Join(s.Dir, name), Memory: s.Memory / 100 * storeShare, Logger: s.Logger}
	opts.Hashed = snapshot.Hashed(s.declared)
	return opts, os.MkdirAll(opts.Dir, 0o700)
}

func (s *Core) openStore(ctx context.Context, b statebackend.Backend, name string, from storage.Storage, files []snapshot.File) (statebackend.Store, error) {
	if !b.OnDisk() {
		return b.Open(statebackend.Options{Logger: s.Logger})
	}
	opts, err := s.storeOptions(name)
	if err != nil {
		return nil, err
	}
	if err := snapshot.Unpack(ctx, from, files, opts.Dir); err != nil {
		return nil, err
	}
	return b.Open(opts)
}
