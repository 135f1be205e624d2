package state

import (
	"math/bits"
	"unsafe"
)

// flags say what is known of a cached entry's key.
type flags uint8

const (
	live   flags = 1 << iota // The entry has a value. Without this flag, the key is known to have none.
	stored                   // The store may have held a value for the key when the entry was added.
)

type entry[K, N comparable, V any] struct {
	key   K
	ns    N
	value V
	hash  uint32
	marks
}

// marks are what a write changes in an entry, besides its value.
type marks struct {
	// interval is the space's when the entry was last marked in its shard's changed. Later writes in
	// that interval skip the bitmap, which would cost each of them a cache miss.
	interval uint16
	flags    flags
}

// A shard is one key group of a table: packed entries, under an index with linear probing.
//
// It also tracks how it differs from its base, which is the store of a backend on disk, or else
// the chain of the newest complete checkpoint.
type shard[K, N comparable, V any] struct {
	// A slot is zero if empty. Otherwise its bits under the mask len(index)-1
	// are an entry's position plus one, and the others are those of its hash.
	index   []uint32
	entries []entry[K, N, V]
	// frozen is nil unless a checkpoint may still have to encode some entries.
	frozen *frozenShard[K, N, V]
	// changed marks the entries that have changed since the last barrier. It covers the capacity of
	// entries. unsaved marks those that changed before that, and that the base still lacks.
	changed, unsaved bitmap
	// settled is the number of leading entries whose keys may be in the base, or on their way there.
	settled int
	// dead is the number of deletes since it was compacted.
	dead int
	// partial says that the store may hold entries that the shard lacks.
	partial bool
}

const minIndex = 8

// at returns the entry at a position, if it is the one sought.
func (s *shard[K, N, V]) at(position uint32, key K, ns N) *entry[K, N, V] {
	if int(position) < len(s.entries) {
		if e := &s.entries[position]; e.key == key && e.ns == ns {
			return e
		}
	}
	return nil
}

func (s *shard[K, N, V]) positionOf(e *entry[K, N, V]) int {
	return int((uintptr(unsafe.Pointer(e)) - uintptr(unsafe.Pointer(unsafe.SliceData(s.entries)))) / unsafe.Sizeof(*e))
}

func (s *shard[K, N, V]) find(hash uint32, key K, ns N) *entry[K, N, V] {
	if len(s.index) == 0 {
		return nil
	}
	mask := uint32(len(s.index) - 1)
	for i := hash & mask; ; i = (i + 1) & mask {
		slot := s.index[i]
		if slot == 0 {
			return nil
		}
		if (slot^hash)&^mask == 0 {
			if e := &s.entries[slot&mask-1]; e.key == key && e.ns == ns {
				return e
			}
		}
	}
}

// full reports whether an insert needs a reserve first. The index is kept at most half full.
func (s *shard[K, N, V]) full() bool {
	return len(s.entries) == cap(s.entries) || len(s.entries) >= len(s.index)/2
}

// reserve makes room for n entries, and returns by how many bytes the shard has grown.
func (s *shard[K, N, V]) reserve(n int) int64 {
	before := s.bytes()
	if n > cap(s.entries) {
		// It grows by half, since the quarter by which append grows would copy each entry four
		// times.
		s.entries = append(make([]entry[K, N, V], 0, max(n, cap(s.entries)*3/2)), s.entries...)
		s.changed = s.changed.grown(cap(s.entries))
	}
	if size := max(minIndex, 1<<bits.Len(uint(2*max(n, 1)-1))); size > len(s.index) {
		s.reindex(size)
	}
	return s.bytes() - before
}

// insert adds an entry that is not there yet, to a shard that is not full.
func (s *shard[K, N, V]) insert(hash uint32, key K, ns N) *entry[K, N, V] {
	n := len(s.entries)
	s.entries = s.entries[:n+1]
	e := &s.entries[n] // Entries beyond the length are always zero.
	e.key = key
	e.ns = ns
	e.hash = hash
	s.link(hash, n)
	return e
}

// link enters an entry's position in the index.
func (s *shard[K, N, V]) link(hash uint32, position int) {
	mask := uint32(len(s.index) - 1)
	i := hash & mask
	for s.index[i] != 0 {
		i = (i + 1) & mask
	}
	s.index[i] = hash&^mask | uint32(position+1)
}

func (s *shard[K, N, V]) reindex(size int) {
	if size == len(s.index) {
		clear(s.index)
	} else {
		s.index = make([]uint32, size)
	}
	for i := range s.entries {
		s.link(s.entries[i].hash, i)
	}
}

// needsCompaction reports whether over a quarter of the entries are deleted. minDead keeps small
// shards from being compacted at every delete.
func (s *shard[K, N, V]) needsCompaction(minDead int) bool {
	return s.dead >= minDead && 4*s.dead > len(s.entries)
}

// differs reports whether the base may have something else than the entry at a position.
func (s *shard[K, N, V]) differs(position int) bool {
	return s.changed.has(position) || s.unsaved.has(position)
}

// mayBeInBase reports whether an entry that is deleted has to be deleted from the base too. settled
// is that of the entry's shard.
func (e *entry[K, N, V]) mayBeInBase(position, settled int) bool {
	return e.flags&stored != 0 || position < settled
}

// isTombstone reports whether the entry at a position is a delete that the base has yet to learn of.
func (s *shard[K, N, V]) isTombstone(position int) bool {
	e := &s.entries[position]
	return e.flags&live == 0 && e.mayBeInBase(position, s.settled) && s.differs(position)
}

// census counts the entries that have a value, and the tombstones.
func (s *shard[K, N, V]) census() (alive, tombstones int) {
	for i := range s.entries {
		if s.entries[i].flags&live != 0 {
			alive++
		} else if s.isTombstone(i) {
			tombstones++
		}
	}
	return alive, tombstones
}

// compact keeps only the n entries that have a value or, if keepTombstones is set, are tombstones.
// Doing that in one pass, and not at each delete, spares the random accesses of closing a gap. The
// shard must not be frozen.
func (s *shard[K, N, V]) compact(n int, keepTombstones bool) {
	kept := s.entries[:0]
	inPlace := n >= cap(s.entries)/8
	if !inPlace {
		kept = make([]entry[K, N, V], 0, 2*n)
	}
	changed := bitmap(nil).grown(cap(kept))
	var unsaved bitmap
	if s.unsaved != nil {
		unsaved = unsaved.grown(n)
	}
	settled := 0
	for i := range s.entries {
		keep := s.entries[i].flags&live != 0 || keepTombstones && s.isTombstone(i)
		if !keep {
			continue
		}
		if s.changed.has(i) {
			changed.set(len(kept))
		}
		if s.unsaved.has(i) {
			unsaved.set(len(kept))
		}
		if i < s.settled {
			settled++
		}
		kept = append(kept, s.entries[i])
	}
	if inPlace {
		clear(s.entries[n:])
	}
	s.entries = kept
	s.changed = changed
	s.unsaved = unsaved
	s.settled = settled
	s.dead = 0

	size := len(s.index)
	for size > minIndex && n < size/16 {
		size /= 2
	}
	s.reindex(size)
}

func (s *shard[K, N, V]) bytes() int64 {
	return int64(cap(s.entries))*int64(unsafe.Sizeof(entry[K, N, V]{})) + 4*int64(len(s.index)) + int64(cap(s.entries))/4
}
