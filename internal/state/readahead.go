package state

import (
	"bytes"
	"slices"
	"unsafe"

	"github.com/weir/weir/internal/base/threshold"
	"github.com/weir/weir/statebackend"
)

// A readAhead is a table's bookkeeping for reading a batch's cache misses from the store together,
// before the first record, since a store answers many keys faster than one at a time. That pays
// only if the operator goes on to use the values. To find out, one miss in every SpareMisses is
// left unread, and reading ahead continues while most of those are asked for.
type readAhead struct {
	// left counts the misses of the last batch that were left unread, and asked those that the
	// operator then read.
	left, asked int
	buf         []byte
	misses      []miss
	keys        [][]byte
}

type miss struct {
	key    []byte // key is in its stored form.
	record int
}

// ReadsAhead reports whether ReadAhead may do anything.
func (s *space) ReadsAhead() bool {
	_, ok := s.store.(statebackend.BatchReader)
	return ok && s.written
}

// ReadAhead loads into the cache the values that a batch of n records will need. key returns a
// record's key and its hash.
func (s *Space[K]) ReadAhead(n int, key func(record int) (K, uint64)) {
	for _, read := range s.readers {
		read(n, key)
	}
}

func (t *Table[K, N, V]) readAhead(n int, key func(int) (K, uint64)) {
	var ns N
	s, a := t.space, &t.ahead
	wanted := 2*a.asked > a.left
	a.left = 0
	a.asked = 0
	a.buf = a.buf[:0]
	a.misses = a.misses[:0]
	a.keys = a.keys[:0]
	// A value must still be cached when its record comes, so the larger the values, the fewer are
	// read.
	room := int(float64(s.budget/8) / (float64(unsafe.Sizeof(entry[K, N, V]{})) + t.indirect.average))
	for i := 0; i < n && len(a.misses) < room; i++ {
		s.Select(key(i))
		switch {
		case !t.shard().partial || t.cached(ns) != nil:
		case !wanted || (a.left+len(a.misses))%s.limits.SpareMisses == 0:
			a.left++
		default:
			// When buf grows, earlier keys keep pointing to its old array.
			start := len(a.buf)
			a.buf = t.appendKey(a.buf, s.selected, s.key, ns)
			a.misses = append(a.misses, miss{a.buf[start:], i})
		}
	}
	if len(a.misses) == 0 {
		return
	}
	s.limits.Cross(threshold.ReadAhead)
	if !s.unordered {
		slices.SortFunc(a.misses, func(x, y miss) int { return bytes.Compare(x.key, y.key) })
		a.misses = slices.CompactFunc(a.misses, func(x, y miss) bool { return bytes.Equal(x.key, y.key) })
	}
	for _, m := range a.misses {
		a.keys = append(a.keys, m.key)
	}
	var read int64
	err := s.store.(statebackend.BatchReader).GetAll(a.keys, func(i int, value []byte, ok bool) {
		// The estimate of the values' size may be wrong, above all after a restore.
		read += int64(len(value))
		s.Select(key(a.misses[i].record))
		// Keys that were not sorted may repeat.
		if read <= s.budget/4 && t.cached(ns) == nil {
			s.miss()
			t.admit(ns, value, ok)
		}
	})
	if err != nil {
		s.Fail(err)
	}
}
