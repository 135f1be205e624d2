package state

import "unsafe"

type flags uint8

const (
	live    flags = 1 << iota // has a value; otherwise it is known to have none
	dirty                     // differs from the store
	changed                   // since the last checkpoint
	stored                    // the store may hold a value
)

type entry[K, N comparable, V any] struct {
	key   K
	ns    N
	value V
	hash  uint32
	flags flags
}

// A shard is one key group of a table: packed entries, which a checkpoint can
// copy in one go, under an index with linear probing.
type shard[K, N comparable, V any] struct {
	// A slot is zero if empty. Otherwise its bits under the mask len(index)-1
	// are an entry's position plus one, and the others are those of its hash.
	index   []uint32
	entries []entry[K, N, V]
	// partial says that the store may hold entries that the shard lacks.
	partial bool
}

const minIndex = 8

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

// insert adds an entry that is not there yet.
func (s *shard[K, N, V]) insert(hash uint32, key K, ns N) *entry[K, N, V] {
	n := len(s.entries)
	if n >= len(s.index)/2 {
		s.reindex(max(minIndex, 2*len(s.index)))
	}
	s.entries = append(s.entries, entry[K, N, V]{key: key, ns: ns, hash: hash})
	s.link(hash, n)
	return &s.entries[n]
}

func (s *shard[K, N, V]) link(hash uint32, position int) {
	mask := uint32(len(s.index) - 1)
	i := hash & mask
	for s.index[i] != 0 {
		i = (i + 1) & mask
	}
	s.index[i] = hash&^mask | uint32(position+1)
}

func (s *shard[K, N, V]) reindex(size int) {
	s.index = make([]uint32, size)
	for i := range s.entries {
		s.link(s.entries[i].hash, i)
	}
}

// slotOf returns where the index points to the entry at a position.
func (s *shard[K, N, V]) slotOf(position int) uint32 {
	mask := uint32(len(s.index) - 1)
	i := s.entries[position].hash & mask
	for s.index[i]&mask != uint32(position+1) {
		i = (i + 1) & mask
	}
	return i
}

// remove drops e and moves the last entry into its place.
func (s *shard[K, N, V]) remove(e *entry[K, N, V]) {
	position := int((uintptr(unsafe.Pointer(e)) - uintptr(unsafe.Pointer(&s.entries[0]))) / unsafe.Sizeof(*e))
	mask := uint32(len(s.index) - 1)

	// Close the gap by moving back the slots that probed past it.
	gap := s.slotOf(position)
	for i := (gap + 1) & mask; s.index[i] != 0; i = (i + 1) & mask {
		home := s.entries[s.index[i]&mask-1].hash & mask
		if (i-home)&mask >= (i-gap)&mask {
			s.index[gap], gap = s.index[i], i
		}
	}
	s.index[gap] = 0

	last := len(s.entries) - 1
	if position != last {
		i := s.slotOf(last)
		s.index[i] = s.index[i]&^mask | uint32(position+1)
		*e = s.entries[last]
	}
	s.entries[last] = entry[K, N, V]{}
	s.entries = s.entries[:last]

	if len(s.index) > 64 && last < len(s.index)/32 {
		s.entries = append(make([]entry[K, N, V], 0, 2*last), s.entries...)
		s.reindex(len(s.index) / 4)
	}
}

func (s *shard[K, N, V]) bytes() int64 {
	return int64(cap(s.entries))*int64(unsafe.Sizeof(entry[K, N, V]{})) + 4*int64(len(s.index))
}
