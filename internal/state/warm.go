package state

import (
	"unsafe"

	"github.com/weir/weir/internal/prefetch"
)

// WarmBlock is the most keys that one step of warming takes: about as many
// loads as a core can have under way.
const WarmBlock = 8

// warmFrom is the size at which a table stops fitting a core's own caches.
const warmFrom = 256 << 10

// PaneHash returns the hash by which [Table.Warm] finds a key's numbered pane,
// or its value in a [Schedule] at that time.
func PaneHash(keyHash uint64, pane int64) uint64 { return keyHash ^ hashInt(pane)>>32 }

// Warm starts loading what the lookups of coming records will need, so that
// waiting for memory overlaps with work. A lookup waits twice: for the index,
// and then for the entry. So far are the hashes whose index slots to load, and
// near those whose slots have been loaded, and whose entries come next.
func (t *Table[K, N, V]) Warm(near, far []uint64) {
	if t.bytes < warmFrom {
		return
	}
	var addresses [3 * WarmBlock]unsafe.Pointer
	n := 0
	for _, h := range near {
		if e := t.shards[t.space.group(h)].guess(uint32(h)); e != nil {
			// An entry may straddle two cache lines.
			addresses[n], addresses[n+1] = unsafe.Pointer(e), unsafe.Pointer(&e.flags)
			n += 2
		}
	}
	for _, h := range far {
		if index := t.shards[t.space.group(h)].index; len(index) > 0 {
			addresses[n] = unsafe.Pointer(&index[uint32(h)&uint32(len(index)-1)])
			n++
		}
	}
	prefetch.All(addresses[:n])
}

// guess returns the entry that find most likely will, without reading it.
func (s *shard[K, N, V]) guess(hash uint32) *entry[K, N, V] {
	mask := uint32(len(s.index) - 1)
	for i := hash & mask; int(i) < len(s.index) && s.index[i] != 0; i = (i + 1) & mask {
		if slot := s.index[i]; (slot^hash)&^mask == 0 {
			return &s.entries[slot&mask-1]
		}
	}
	return nil
}

// Warm is [Table.Warm] for all states that have one value for each key.
func (s *space) Warm(near, far []uint64) {
	for _, warm := range s.warmers {
		warm(near, far)
	}
}
