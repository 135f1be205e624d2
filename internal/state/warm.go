package state

import (
	"math"
	"reflect"
	"unsafe"

	"github.com/weir/weir/internal/base/erased"
	"github.com/weir/weir/internal/base/prefetch"
	"github.com/weir/weir/internal/base/threshold"
)

// WarmBlock is the most keys that are warmed at a time.
const WarmBlock = 32

// These are the most strings and slices of an entry that are prefetched for a checkpoint, and for a record.
const (
	maxPointers       = 4
	maxWarmedPointers = 2
)

// A pointer is a string or a slice within an entry.
type pointer struct{ offset, itemSize uintptr }

func pointersOf(entry reflect.Type) (pointers []pointer) {
	for _, part := range erased.Parts(entry) {
		if part.Type.Kind() == reflect.String {
			pointers = append(pointers, pointer{part.Offset, 1})
		} else if part.Type.Kind() == reflect.Slice {
			pointers = append(pointers, pointer{part.Offset, part.Type.Elem().Size()})
		}
	}
	return pointers
}

// PaneHash returns the hash by which [Warmer.Warm] finds a key's numbered pane,
// or its value in a [Schedule] at that time.
func PaneHash(keyHash uint64, pane int64) uint64 { return keyHash ^ hashInt(pane)>>32 }

// Warm loads into the CPU's cache what the lookups of some keys will need. One lookup waits for
// memory up to three times in a row: for the index, the entry and what that points to. Here each of
// those waits is shared by all the keys. The position of the i-th key's entry is left in hint
// number i.
func (t *table) Warm(hashes []uint64) {
	if t.bytes < t.space.limits.WarmFrom {
		return
	}
	s := t.space
	planned := len(s.Prefetches)
	load := func() {
		prefetch.All(s.Prefetches[planned:])
		s.Prefetches = s.Prefetches[:planned]
	}
	t.warmSlots(hashes)
	load()
	t.warmEntries(hashes, 0)
	load()
	t.warmPointers(hashes, 0)
	load()
}

// warmSlots adds to the prefetches the index slots of some keys.
func (t *table) warmSlots(hashes []uint64) {
	s, shards := t.space, t.shards
	ahead := s.Prefetches
	for _, h := range hashes {
		if index := shards[s.group(h)].index; len(index) > 0 {
			ahead = append(ahead, uintptr(unsafe.Pointer(&index[uint32(h)&uint32(len(index)-1)])))
		}
	}
	s.Prefetches = ahead
}

// warmEntries adds to the prefetches the entries of some keys, and leaves their positions in the
// hints that start at first.
func (t *table) warmEntries(hashes []uint64, first uint8) {
	s, shards, size := t.space, t.shards, t.entrySize
	ahead := s.Prefetches
	for i, h := range hashes {
		shard := &shards[s.group(h)]
		hint := shard.guess(uint32(h))
		t.hints[(first+uint8(i))%hintCount] = hint
		// New entries go to the end of their shard, and there are too many shards for the CPU to foresee that.
		// Aiming one past the end allows for the inserts that are already on their way.
		e := uintptr(shard.entries.Base) + min(uintptr(hint), uintptr(shard.entries.Len)+1)*size
		ahead = append(ahead, e, e+size-1)
		if size > prefetch.Line {
			ahead = append(ahead, e+prefetch.Line)
		}
	}
	s.Prefetches = ahead
}

// warmPointers adds to the prefetches the strings and slices of the entries whose hints start at
// first.
func (t *table) warmPointers(hashes []uint64, first uint8) {
	s := t.space
	for _, p := range t.warmedPointers {
		for i, h := range hashes {
			if shard, hint := &t.shards[s.group(h)], int(t.hints[(first+uint8(i))%hintCount]); hint < shard.entries.Len {
				s.Prefetches = prefetch.AppendLines(s.Prefetches, unsafe.Add(shard.entries.Base, uintptr(hint)*t.entrySize+p.offset), p.itemSize)
			}
		}
	}
}

// hintCount is the length of a table's ring of hints, which [Core.HintIndex] is an index into.
const hintCount = 4 * WarmBlock

// A Lookahead has the hashes of the records in the three blocks after the current one.
type Lookahead struct {
	Blocks [3][]uint64
	// HintIndex is the hint index of the first of those records.
	HintIndex uint8
}

// PlanPrefetches does for records what Warm does for timers. Records are known far ahead, so the
// three loads form a pipeline in which nothing waits: it adds to [Core.Prefetches] the index slots
// of the third block, the entries of the second, and what the entries of the first point to.
func (t *table) PlanPrefetches(f *Lookahead) {
	if t.bytes < t.space.limits.WarmFrom {
		return
	}
	t.space.limits.Cross(threshold.TableWarmed)
	t.warmPointers(f.Blocks[0], f.HintIndex)
	t.warmEntries(f.Blocks[1], f.HintIndex+WarmBlock)
	t.warmSlots(f.Blocks[2])
}

// TextKeys reports whether the keys are strings.
func (s *Core) TextKeys() bool { return s.textKeys }

// guess returns the position of the entry that find would most likely return, without reading the
// entry. If there is none, the position is out of range.
func (s *shard) guess(hash uint32) uint32 {
	if len(s.index) == 0 {
		return math.MaxUint32
	}
	// Nine in ten entries are in one of two slots, and choosing takes no branch.
	mask := uint32(len(s.index) - 1)
	slot, second := s.index[hash&mask], s.index[(hash+1)&mask]
	if (slot^hash)&^mask != 0 {
		slot = second
	}
	for i := hash + 2; (slot^hash)&^mask != 0 && slot != 0; i++ {
		slot = s.index[i&mask]
	}
	return slot&mask - 1
}

// A Warmer is a table whose entries can be loaded into the CPU's cache before they are used.
type Warmer interface {
	Warm(hashes []uint64)
	PlanPrefetches(*Lookahead)
}

// Warm is [Warmer.Warm] for all states that have one value for each key.
func (s *Core) Warm(hashes []uint64) {
	for _, t := range s.values {
		t.Warm(hashes)
	}
}

// PlanPrefetches is [Warmer.PlanPrefetches] for all states that have one value for each key.
func (s *Core) PlanPrefetches(f *Lookahead) {
	for _, t := range s.values {
		t.PlanPrefetches(f)
	}
}

// AlsoWarm adds a table to those that Warm and PlanPrefetches cover.
func (s *Core) AlsoWarm(t Warmer) { s.values = append(s.values, t) }
