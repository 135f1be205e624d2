package state

import (
	"errors"
	"math"
	"slices"
	"sync/atomic"

	"github.com/weir/weir/internal/base/threshold"
	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/statebackend"
)

// A Capture is a space's keyed state at a barrier. That state has two layers: a base, and over it
// the overlay, which is the cached entries that differ from the base. With a backend on disk the
// base is its store. Otherwise it is the [chain] of the newest complete checkpoint. A capture goes
// through four steps.
//
//  1. [Space.Capture], on the task's goroutine, freezes the overlay, and for a chain also the key
//     groups that are to be rewritten. It copies no entry; see [frozenShard]. The task then goes on.
//  2. Cut takes a snapshot of the store. Until then the store must stay as it was at the barrier,
//     so a task that has to write to it waits. If most of the overlay has not changed since the
//     last checkpoint, Cut first flushes it into the store.
//  3. Upload copies the store's files that the last complete checkpoint lacks, and writes the
//     overlay as one flat file. For a chain it writes the next link. If nothing has changed since
//     that checkpoint, it writes nothing and names the same files again.
//  4. Close releases the overlay and the store's snapshot.
//
// The last three run in the background, and Upload only if Cut has succeeded. The next capture may
// be taken once none of them is running. The space does not count on these calls, since a codec or
// a backend may end the goroutine that makes them: it makes a cut that it needs itself, and closes
// a capture that was left open.
type Capture struct {
	space *Core
	keyed snapshot.Keyed
	// same says that nothing has changed since the newest complete checkpoint.
	same    bool
	overlay []*frozenShard
	// increment is set if the base is a chain.
	increment *increment
	// flush says that the overlay goes into the store, not into the flat file.
	flush bool
	// written says that the store may hold something, and so needs a snapshot.
	written bool
	store   statebackend.Snapshot

	cutBegun atomic.Bool
	cutEnded chan struct{}
	cutErr   error // cutErr is set before cutEnded is closed.
}

// Capture fixes the state. watermark is the one that all keys have reached;
// firing says that timers up to it may be left. completed is the newest complete
// checkpoint.
func (s *Core) Capture(watermark int64, firing bool, completed snapshot.ID) (*Capture, error) {
	if s.capture != nil {
		if err := s.awaitCut(); err != nil {
			return nil, err
		}
		if err := s.capture.Close(); err != nil {
			return nil, err
		}
	}
	c := &Capture{space: s, cutEnded: make(chan struct{}), keyed: snapshot.Keyed{
		Groups: s.Groups, Start: s.Range.Start, End: s.Range.End,
		Floors:  s.Floors.raised(watermark),
		Firing:  firing,
		Backend: s.Backend.Name(),
	}}
	unused := s.selection == s.capturedSelection
	// Deselecting drops the pointers through which an entry could change without being preserved.
	s.Deselect()
	s.capturedSelection = s.selection
	lastCompleted := s.uploads.begin(completed)
	switch {
	case s.budget == 0:
		c.freezeForChain(lastCompleted)
	case unused && lastCompleted:
		c.same = true
	default:
		c.freezeOverStore()
	}
	if !c.same {
		s.capture = c
	}
	return c, nil
}

// endInterval ends the time between two barriers, and sums up each key group.
func (s *Core) endInterval() []tally {
	s.interval = s.interval%math.MaxUint16 + 1
	tallies := make([]tally, s.Range.Len())
	for _, t := range s.tables {
		for g := range tallies {
			t.endInterval(g, &tallies[g])
		}
	}
	return tallies
}

// freeze freezes one key group of all tables, and returns the shards that this adds to the overlay.
func (c *Capture) freeze(group int, image bool) []*frozenShard {
	before := len(c.overlay)
	for _, t := range c.space.tables {
		if f := t.freeze(group, image); f != nil {
			c.overlay = append(c.overlay, f)
		}
	}
	return slices.Clip(c.overlay[before:])
}

func (c *Capture) freezeForChain(lastCompleted bool) {
	s := c.space
	// The changes of a checkpoint that has failed stay unsaved, and so join this one.
	if lastCompleted {
		for _, t := range s.tables {
			t.markSaved()
		}
	}
	c.increment = s.uploads.base.chain.plan(s.endInterval(), s.resets, &s.limits)
	if c.increment == nil {
		c.same = true
		return
	}
	for g, image := range c.increment.rewritten {
		c.increment.shards[g] = c.freeze(g, image)
	}
	for _, t := range s.tables {
		t.settle()
	}
}

func (c *Capture) freezeOverStore() {
	s := c.space
	var unsaved, changed int64
	for g, tally := range s.endInterval() {
		unsaved += tally.unsavedBytes
		changed += tally.changedBytes
		c.freeze(g, false)
	}
	// A flat file is the cheapest home for entries that keep changing. Once most
	// of it would repeat the last one, the store takes it, and checkpoints stay
	// in proportion to the change.
	c.flush = unsaved > s.limits.SmallOverlay && changed < unsaved/s.limits.MaxRepeat
	if c.flush {
		for _, t := range s.tables {
			t.settle()
			t.markSaved()
		}
		s.written = true
	}
	c.written = s.written
}

var errCutShort = errors.New("a codec or the state backend has panicked, or called runtime.Goexit, during a checkpoint")

// Cut takes the store's snapshot; until then the task cannot write to the store.
// The first caller does the work, and any other waits for its result. After an error
// the space is unusable.
func (c *Capture) Cut() error {
	if c.cutBegun.Load() || c.cutBegun.Swap(true) {
		<-c.cutEnded
		return c.cutErr
	}
	defer close(c.cutEnded)
	c.cutErr = errCutShort // This stays if cut never returns.
	c.cutErr = c.cut()
	return c.cutErr
}

func (c *Capture) isCut() bool {
	select {
	case <-c.cutEnded:
		return true
	default:
		return false
	}
}

func (c *Capture) cut() error {
	if c.flush {
		if err := c.flushOverlay(); err != nil {
			return err
		}
	}
	if !c.written {
		return nil
	}
	store, err := c.space.store.Snapshot()
	if err == nil {
		c.store = store
	}
	return err
}

func (c *Capture) flushOverlay() error {
	s := c.space
	s.limits.Cross(threshold.OverlayFlushed)
	var b batch
	put := func(entries []byte) error {
		for len(entries) > 0 {
			key, value, size := snapshot.CutEntry(entries)
			entries = entries[size:]
			b.add(statebackend.Entry{Key: key, Value: value, Delete: value == nil})
			if len(b.buf) < s.limits.WriteChunk {
				continue
			}
			s.limits.Cross(threshold.FlushChunkFilled)
			if err := s.store.Write(s.arranged(&b)); err != nil {
				return err
			}
			b.reset()
		}
		return nil
	}
	var buf encodeBuffers
	for _, f := range c.overlay {
		if err := f.each(&buf, put); err != nil {
			return err
		}
	}
	c.overlay = nil
	return s.store.Write(s.arranged(&b))
}

// Close releases the entries, and the store's snapshot. It may be called again.
func (c *Capture) Close() error {
	for _, f := range c.overlay {
		f.release()
	}
	c.overlay = nil
	store := c.store
	if store == nil {
		return nil
	}
	c.store = nil
	return store.Close()
}
