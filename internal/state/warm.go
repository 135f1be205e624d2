package state

import (
	"math"
	"reflect"
	"unsafe"

	"github.com/weir/weir/internal/base/prefetch"
	"github.com/weir/weir/internal/base/threshold"
)

// WarmBlock is the most keys that are warmed at a time.
const WarmBlock = 32

// maxPointers is the number of strings and slices of an entry that are warmed.
const maxPointers = 2

// PaneHash returns the hash by which [Table.Warm] finds a key's numbered pane,
// or its value in a [Schedule] at that time.
func PaneHash(keyHash uint64, pane int64) uint64 { return keyHash ^ hashInt(pane)>>32 }

// Warm loads into the CPU's cache what the lookups of some keys will need. One
// lookup waits for memory up to three times in a row: for the index, the entry and
// what that points to. Here each of those waits is shared by all the keys, whose
// places count from zero.
func (t *Table[K, N, V]) Warm(hashes []uint64) {
	if t.bytes < t.space.limits.WarmFrom {
		return
	}
	s := &t.space.space
	for _, h := range hashes {
		if index := t.shards[s.group(h)].index; len(index) > 0 {
			s.warmed += index[uint32(h)&uint32(len(index)-1)]
		}
	}
	// A wrong guess at a branch would stop the loads, so they have loops of their own.
	for i, h := range hashes {
		t.hints[i] = t.shards[s.group(h)].guess(uint32(h))
	}
	for i, h := range hashes {
		if entries := t.shards[s.group(h)].entries; int(t.hints[i]) < len(entries) {
			e := &entries[t.hints[i]]
			s.warmed += uint32(*(*byte)(unsafe.Pointer(e))) + e.hash // it may straddle two cache lines
		}
	}
	ahead := len(s.Ahead)
	t.warmPointers(hashes, 0)
	prefetch.All(s.Ahead[ahead:])
	s.Ahead = s.Ahead[:ahead]
}

func (t *Table[K, N, V]) warmPointers(hashes []uint64, place uint8) {
	s := &t.space.space
	for _, offset := range t.pointers {
		for i, h := range hashes {
			if entries, hint := t.shards[s.group(h)].entries, t.hints[(place+uint8(i))%places]; int(hint) < len(entries) {
				s.Ahead = append(s.Ahead, *(*uintptr)(unsafe.Add(unsafe.Pointer(&entries[hint]), offset)))
			}
		}
	}
}

// places is the length of the ring that [Space.Place] is an index into.
const places = 4 * WarmBlock

// A Forecast has the hashes of the records in the three blocks after the current.
type Forecast struct {
	Blocks [3][]uint64
	// Place is that of the first of them.
	Place uint8
}

// Aim is Warm for records, which are known far ahead, so that nothing has to wait.
// It takes each block one step further, by adding to [Space.Ahead].
func (t *Table[K, N, V]) Aim(f *Forecast) {
	if t.bytes < t.space.limits.WarmFrom {
		return
	}
	s, shards := &t.space.space, t.shards
	s.limits.Cross(threshold.TableWarmed)
	t.warmPointers(f.Blocks[0], f.Place)
	ahead, place := s.Ahead, f.Place+WarmBlock
	for i, h := range f.Blocks[1] {
		shard := &shards[s.group(h)]
		hint := shard.guess(uint32(h))
		t.hints[(place+uint8(i))%places] = hint
		if int(hint) < len(shard.entries) {
			e := &shard.entries[hint]
			ahead = append(ahead, uintptr(unsafe.Pointer(e)), uintptr(unsafe.Pointer(&e.flags)))
		}
	}
	for _, h := range f.Blocks[2] {
		if index := shards[s.group(h)].index; len(index) > 0 {
			ahead = append(ahead, uintptr(unsafe.Pointer(&index[uint32(h)&uint32(len(index)-1)])))
		}
	}
	s.Ahead = ahead
}

// TextKeys reports whether the keys are strings.
func (s *Space[K]) TextKeys() bool { return s.textKeys }

// guess returns the position of the entry that find most likely will, without
// reading it. If there is none, the position is out of range.
func (s *shard[K, N, V]) guess(hash uint32) uint32 {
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

// appendPointers appends the offsets of the first strings and slices in a value
// that lies at base.
func appendPointers(offsets []uintptr, t reflect.Type, base uintptr) []uintptr {
	switch kind := t.Kind(); {
	case len(offsets) == maxPointers:
	case kind == reflect.String || kind == reflect.Slice:
		offsets = append(offsets, base)
	case kind == reflect.Struct:
		for f := range t.Fields() {
			offsets = appendPointers(offsets, f.Type, base+f.Offset)
		}
	}
	return offsets
}

// A Warmer is a table as a cache of the CPU's sees it.
type Warmer interface {
	Warm(hashes []uint64)
	Aim(*Forecast)
}

// Warm is [Table.Warm] for all states that have one value for each key.
func (s *space) Warm(hashes []uint64) {
	for _, t := range s.values {
		t.Warm(hashes)
	}
}

// Aim is [Table.Aim] for the same.
func (s *space) Aim(f *Forecast) {
	for _, t := range s.values {
		t.Aim(f)
	}
}

// AlsoWarm has one more table warmed like those.
func (s *space) AlsoWarm(t Warmer) { s.values = append(s.values, t) }
