package state

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/weir/weir/internal/base/threshold"
	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/internal/keygroup"
	"github.com/weir/weir/statebackend"
)

// A loader moves stored entries into a space whose key groups, states or
// backend may differ from those that they were stored under.
type loader struct {
	space *Core
	from  Origin
	// targets has the new number of each stored state, or -1 if that is dropped.
	targets []int
	// expire has an Expiry for each stored state that has only now got a time to live.
	expire []*Expiry
	// direct says that entries are copied from the old store to the new one without being decoded.
	direct bool
	// chain is the last one that has been loaded, if any.
	chain *chain
}

func newLoader(s *Core, from Origin) *loader {
	l := &loader{space: s, from: from, expire: make([]*Expiry, len(from.States)), direct: s.Backend.OnDisk()}
	for _, st := range from.States {
		l.targets = append(l.targets, snapshot.StateIndex(s.declared, st.Name))
	}
	for _, x := range s.expiries {
		if i := snapshot.StateIndex(from.States, x.state); i >= 0 && snapshot.StateIndex(from.States, x.name) < 0 {
			l.expire[i] = x
			l.direct = false
		}
	}
	return l
}

// loadPart loads what one old subtask has stored: first its backend's files, and then the flat file
// of newer entries.
func (l *loader) loadPart(ctx context.Context, p snapshot.Keyed) error {
	if len(p.Chain) > 0 {
		return l.loadChain(ctx, p)
	}
	if err := l.loadFiles(ctx, p); err != nil || p.Entries == nil {
		return err
	}
	return snapshot.Download(ctx, l.from.Storage, *p.Entries, func(r io.Reader) error {
		if p.Layered || p.Groups != l.space.Groups {
			return snapshot.ReadEntries(r, l.load)
		}
		return snapshot.ReadEntryBlocks(r, l.loadRun)
	})
}

// loadChain loads each key group's image, and then its changes in their order.
func (l *loader) loadChain(ctx context.Context, p snapshot.Keyed) error {
	imageLinks, _ := p.ImageLinks() // They were validated with the metadata.
	l.chain = &chain{images: make([]image, len(imageLinks))}
	for g, link := range imageLinks {
		l.chain.images[g].link = link
	}
	for i, link := range p.Chain {
		l.chain.files = append(l.chain.files, link.File)
		take := func(entries []byte) (rest []byte, err error) {
			key, value, size := snapshot.CutEntry(entries)
			imageLink, err := p.ImageLinkOf(imageLinks, key)
			if err != nil || i < imageLink {
				return entries[size:], err
			}
			if i == imageLink && p.Groups == l.space.Groups {
				rest, err = l.loadRun(entries)
			} else {
				rest, err = entries[size:], l.load(statebackend.Entry{Key: key, Value: value, Delete: value == nil})
			}
			group, _ := snapshot.ParsePrefix(key)
			if im := &l.chain.images[group-p.Start]; i == imageLink {
				im.bytes += int64(len(entries) - len(rest))
			} else {
				im.changes++
			}
			return rest, err
		}
		if err := snapshot.Download(ctx, l.from.Storage, link.File, func(r io.Reader) error { return snapshot.ReadEntryBlocks(r, take) }); err != nil {
			return err
		}
	}
	return nil
}

// loadRun loads at least one entry from the front of a block, and returns the rest. It is the fast
// path for a file in which each entry occurs once and keeps its key group.
func (l *loader) loadRun(entries []byte) (rest []byte, err error) {
	s := l.space
	key, value, size := snapshot.CutEntry(entries)
	if len(key) < snapshot.PrefixSize {
		return nil, snapshot.ErrBadEntry
	}
	group, state := snapshot.ParsePrefix(key)
	if !s.Range.Contains(group) {
		return entries[size:], nil
	}
	if state < len(l.targets) && l.targets[state] >= 0 && l.expire[state] == nil && value != nil {
		defer s.Trim()
		return s.tables[l.targets[state]].loadRun(group-s.Range.Start, entries)
	}
	return entries[size:], l.load(statebackend.Entry{Key: key, Value: value, Delete: value == nil})
}

func (t *table) loadRun(group int, entries []byte) (_ []byte, err error) {
	s, shard := t.space, &t.shards[group]
	if group > 0 && shard.index == nil {
		// Key groups are much alike in size, so the one before gives a good estimate.
		n := t.shards[group-1].entries.Len
		shard.entries = t.layout.entry.Make(n + n/16)
		shard.changed = shard.changed.grown(shard.entries.Cap)
		shard.reserve(n - n/16)
		t.bytes += shard.bytes()
	}
	flags, first := live, shard.entries.Len
	if shard.partial {
		flags |= stored
	}
	var prefix [snapshot.PrefixSize]byte
	var k snapshot.Key
	for n := first; ; n++ {
		key, value, size := snapshot.CutEntry(entries)
		if len(key) < len(prefix) || value == nil || n > first && [len(prefix)]byte(key) != prefix {
			break
		}
		prefix = [len(prefix)]byte(key)
		key = key[len(prefix):]
		entries = entries[size:]
		if shard.full() {
			t.bytes += shard.reserve(n + 1)
		}
		shard.entries.Len++
		e, ok := shard.at(n), true
		m, ns := t.layout.marksOf(e), t.layout.nsOf(e)
		if t.ns.time != nil {
			if len(key) < snapshot.TimeSize {
				return nil, t.wrap(snapshot.ErrBadKey)
			}
			k.Time = key[:snapshot.TimeSize]
			key = key[snapshot.TimeSize:]
		}
		key, err = s.keys.Decode(key, e)
		if t.ns.hash != nil || len(key) > 0 {
			k.Suffix = key
			ok = t.ns.parse(&k, ns)
		}
		if err != nil || !ok {
			return nil, t.wrap(snapshot.ErrBadKey)
		}
		hash, ok := s.hasher.Word(e)
		if !ok {
			hash = s.hasher.Hash(e)
		}
		if s.group(hash) != group {
			return nil, t.wrap(snapshot.ErrBadKey)
		}
		m.hash = t.slotHash(hash, ns)
		m.flags = flags
		if err := t.values.Decode(value, t.layout.valueOf(e)); err != nil {
			return nil, t.wrap(err)
		}
		shard.link(m.hash, n)
		shard.changed.set(n)
	}
	t.count += shard.entries.Len - first
	s.Deselect()
	return entries, nil
}

// loadFiles reads the backend's files of a part through a store of their own.
func (l *loader) loadFiles(ctx context.Context, p snapshot.Keyed) (err error) {
	if len(p.Files) == 0 {
		return nil
	}
	backend, err := p.BackendAmong(l.from.Backends)
	if err != nil {
		return fmt.Errorf("cannot read the checkpoint: %w", err)
	}
	s := l.space
	old, err := s.openStore(ctx, backend, "old", l.from.Storage, p.Files)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, old.Close(), os.RemoveAll(filepath.Join(s.Dir, "old"))) }()

	lo, hi := s.Range.Hashes(s.Groups)
	first := keygroup.Of(lo<<32, p.Groups)
	last := keygroup.Of((hi-1)<<32, p.Groups)
	if !l.direct {
		return snapshot.ScanGroups(ctx, old, first, last+1, func(key, value []byte) error { return l.load(statebackend.Entry{Key: key, Value: value}) })
	}
	var b batch
	err = snapshot.ScanGroups(ctx, old, first, last+1, func(key, value []byte) error {
		k, err := snapshot.ParseKey(key, l.from.States)
		if err != nil {
			return err
		}
		group := keygroup.Of(keygroup.Hash(k.Key), s.Groups)
		k.State = l.targets[k.State]
		if k.State < 0 || !s.Range.Contains(group) {
			return nil
		}
		s.scratch = k.Append(s.scratch[:0], group)
		b.add(statebackend.Entry{Key: s.scratch, Value: value})
		if len(b.buf) < s.limits.WriteChunk {
			return nil
		}
		s.limits.Cross(threshold.RestoreChunkFilled)
		defer b.reset()
		return s.write(b.entries())
	})
	return errors.Join(err, s.write(b.entries()))
}

// load loads one entry, unless its state has been dropped or another subtask owns its key.
func (l *loader) load(e statebackend.Entry) error {
	k, err := snapshot.ParseKey(e.Key, l.from.States)
	if err != nil {
		return err
	}
	s := l.space
	hash := keygroup.Hash(k.Key)
	target := l.targets[k.State]
	if target < 0 || !s.Range.Contains(keygroup.Of(hash, s.Groups)) {
		return nil
	}
	if _, err := s.keys.Decode(k.Key, s.currentKey); err != nil {
		return err
	}
	s.selectHash(hash)
	if err := s.tables[target].load(k, e); err != nil {
		return err
	}
	if x := l.expire[k.State]; x != nil && !e.Delete {
		x.adopt(k.Suffix)
	}
	s.Step()
	return nil
}
