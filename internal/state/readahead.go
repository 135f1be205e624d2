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
func (s *Core) ReadsAhead() bool {
	_, ok := s.store.(statebackend.BatchReader)
	return ok && s.written
}

// ReadAhead loads into the cache the values that a batch of records will need. hashes are those of
// the records' keys, and key returns the address of one.
func (s *Core) ReadAhead(hashes []uint64, key func(record int) unsafe.Pointer) {
	for _, t := range s.readers {
		t.readAhead(len(hashes), func(record int) {
			s.keyType.Assign(s.currentKey, key(record))
			s.selectHash(hashes[record])
		})
	}
}

func (t *table) readAhead(n int, selectKey func(record int)) {
	s, a := t.space, &t.ahead
	wanted := 2*a.asked > a.left
	a.left = 0
	a.asked = 0
	a.buf = a.buf[:0]
	a.misses = a.misses[:0]
	a.keys = a.keys[:0]
	// A value must still be cached when its record comes, so the larger the values, the fewer are
	// read.
	room := int(float64(s.budget/8) / (float64(t.layout.entry.Size) + t.indirect.average))
	for i := 0; i < n && len(a.misses) < room; i++ {
		selectKey(i)
		switch {
		case !t.shard().partial || t.cached() != nil:
		case !wanted || (a.left+len(a.misses))%s.limits.SpareMisses == 0:
			a.left++
		default:
			// When buf grows, earlier keys keep pointing to its old array.
			start := len(a.buf)
			a.buf = t.appendCurrentKey(a.buf)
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
		selectKey(a.misses[i].record)
		// Keys that were not sorted may repeat.
		if read <= s.budget/4 && t.cached() == nil {
			s.miss()
			t.admit(value, ok)
		}
	})
	if err != nil {
		s.Fail(err)
	}
}
