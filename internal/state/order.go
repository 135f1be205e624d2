package state

import (
	"bytes"
	"unsafe"

	"github.com/weir/weir/internal/base/threshold"
	"github.com/weir/weir/statebackend"
)

// An order sorts the cached entries of one key group of [Maps], by their stored keys. It is lazy:
// a write only notes a new entry, a delete leaves its entry behind, and the next iteration catches up.
type order struct {
	// sorted has the entries that are cached and have a value, and may have others. It is nil if it
	// has to be built anew.
	sorted sortedKeys
	// unsorted are the entries that have yet to go into it.
	unsorted []string
	// floors has, by the prefix of a map's stored keys, a key below which the cache has all that the
	// store has. A map that serves as a queue would otherwise read its way through all its deleted
	// entries at every iteration.
	floors map[string]string
}

// footprint is a rough estimate, for keys of a usual length.
func (o *order) footprint() int64 {
	const perItem = 112
	n := len(o.unsorted) + len(o.floors)
	if o.sorted != nil {
		n += o.sorted.len()
	}
	return perItem * int64(n)
}

// noteCached tells the order of the current entry, which may be new to it.
func (m *mapState) noteCached() {
	s := m.space
	if o := m.orders[s.selected]; o != nil && o.sorted != nil {
		s.scratch = m.appendCurrentKey(s.scratch[:0])
		o.unsorted = append(o.unsorted, string(s.scratch))
		m.dropStaleOrder()
	}
}

// dropStaleOrder frees the order of the current key's group once most of it is stale. Sorting anew
// then costs no more than catching up would.
func (m *mapState) dropStaleOrder() {
	s := m.space
	o := m.orders[s.selected]
	if o != nil && o.sorted != nil && len(o.unsorted)+o.sorted.len() > 2*m.shard().entries.Len+s.limits.HeapSlack {
		s.limits.Cross(threshold.OrderDropped)
		o.sorted = nil
		o.unsorted = nil
	}
}

// noteInserted is called for an entry that a write has just added to the cache. If the store is known
// to have nothing for it, its delete needs no tombstone. So what passes through a queue leaves none.
func (m *mapState) noteInserted() {
	s := m.space
	o := m.orders[s.selected]
	if o == nil || o.floors == nil {
		return
	}
	s.scratch = s.keys.Append(m.appendPrefix(s.scratch[:0], s.selected), s.currentKey)
	floor := o.floors[string(s.scratch)]
	s.scratch = m.entries.AppendOrdered(s.scratch, m.currentNS)
	if stringOf(s.scratch) < floor {
		m.layout.marksOf(m.last).flags &^= stored
	}
}

// order returns that of the current key's group, brought up to date.
func (m *mapState) order() *order {
	s, group := m.space, m.space.currentGroup()
	if m.orders[group] == nil {
		m.orders[group] = new(order)
	}
	o := m.orders[group]
	if o.sorted == nil {
		o.sorted = newSortedKeys()
		shard := &m.shards[group]
		for i := range shard.entries.Len {
			if e := shard.at(i); shard.isLive(i) {
				s.scratch = m.appendKey(s.scratch[:0], group, e, m.layout.nsOf(e))
				o.sorted.insert(string(s.scratch))
			}
		}
	}
	for _, key := range o.unsorted {
		o.sorted.insert(key)
	}
	clear(o.unsorted)
	o.unsorted = o.unsorted[:0]
	return o
}

// A cursor merges the cached entries of one map with those that only the store has.
type cursor struct {
	maps *mapState
	// The map's stored keys start with prefix, and those that are left lie in [lo, hi).
	prefix, lo, hi []byte

	// page has entries of the store that are left, and resume is where it goes on after them. Both
	// are valid for as long as the table has had so many rearrangements.
	page           []statebackend.Entry
	resume         []byte
	rearrangements int
	pageSize       int
	buffer         batch
	// atFloor says that the cache has all that the store has before the page.
	atFloor bool
}

func (m *mapState) openCursor(start unsafe.Pointer) *cursor {
	var c *cursor
	if n := len(m.cursors); n > 0 {
		c, m.cursors = m.cursors[n-1], m.cursors[:n-1]
	} else {
		c = &cursor{maps: m}
	}
	s := m.space
	c.prefix = s.keys.Append(m.appendPrefix(c.prefix[:0], s.currentGroup()), s.currentKey)
	c.hi = appendSuccessor(c.hi[:0], c.prefix)
	c.lo = append(c.lo[:0], c.prefix...)
	if start != nil {
		c.lo = m.entries.AppendOrdered(c.lo, start)
	}
	c.rearrangements = -1
	return c
}

// appendSuccessor appends the first key after all that have this prefix. A prefix never consists of
// 0xFF alone, since key groups stop at 0x7FFF.
func appendSuccessor(dst, prefix []byte) []byte {
	n := len(prefix)
	for prefix[n-1] == 0xFF {
		n--
	}
	return append(append(dst, prefix[:n-1]...), prefix[n-1]+1)
}

// next returns the next entry if the cache has it. Otherwise it returns its stored value, and makes
// its key the table's current namespace.
func (c *cursor) next() (cached unsafe.Pointer, value []byte, ok bool) {
	key, cached := c.nextCached()
	if c.maps.shard().partial {
		limit := c.hi
		if cached != nil {
			limit = BytesOf(key)
		}
		if stored, ok := c.nextStored(limit); ok {
			c.lo = append(append(c.lo[:0], stored.Key...), 0)
			return nil, stored.Value, true
		}
	}
	if cached != nil {
		c.lo = append(append(c.lo[:0], key...), 0)
	}
	return cached, nil, cached != nil
}

// find makes a stored key of the map the table's current namespace, and returns its cached entry or
// nil. If the key is malformed, it fails the task.
func (c *cursor) find(key []byte) (cached unsafe.Pointer, ok bool) {
	m := c.maps
	if _, err := m.entries.DecodeOrdered(key[len(c.prefix):], m.currentNS); err != nil {
		m.fail(err)
		return nil, false
	}
	return m.cached(), true
}

// nextCached returns the first cached entry that is left, with its stored key, or nil.
func (c *cursor) nextCached() (key string, cached unsafe.Pointer) {
	sorted := c.maps.order().sorted
	for {
		key, found := sorted.first(stringOf(c.lo))
		if !found || key >= stringOf(c.hi) {
			return "", nil
		}
		cached, _ = c.find(BytesOf(key))
		if cached != nil && c.maps.layout.marksOf(cached).flags&live != 0 {
			return key, cached
		}
		sorted.delete(key)
	}
}

// nextStored returns the first entry that is left below limit and that only the store has.
func (c *cursor) nextStored(limit []byte) (stored statebackend.Entry, ok bool) {
	if c.rearrangements != c.maps.rearrangements {
		c.seek()
	}
	defer c.raiseFloor()
	for c.fill(limit) && bytes.Compare(c.page[0].Key, limit) < 0 {
		stored, c.page = c.page[0], c.page[1:]
		cached, ok := c.find(stored.Key)
		if !ok {
			break
		}
		// The cache is newer than the store, whether it has a value or a delete.
		if cached == nil {
			c.setFloor(stored.Key)
			c.atFloor = false
			return stored, true
		}
	}
	return stored, false
}

// seek starts to read the store at what is left, or at the map's floor if that is higher.
func (c *cursor) seek() {
	floor, ok := c.maps.order().floors[string(c.prefix)]
	if !ok {
		floor = stringOf(c.prefix)
	}
	c.atFloor = stringOf(c.lo) <= floor
	c.resume = append(c.resume[:0], max(stringOf(c.lo), floor)...)
	c.page = nil
	c.pageSize = c.maps.space.limits.MapPage
	c.rearrangements = c.maps.rearrangements
}

// fill reports whether the page has an entry. It reads the next one only if that may start below limit.
func (c *cursor) fill(limit []byte) bool {
	const maxPage = 512
	if len(c.page) > 0 || bytes.Compare(c.resume, limit) >= 0 {
		return len(c.page) > 0
	}
	s := c.maps.space
	c.page = s.scan(c.resume, c.hi, c.pageSize, &c.buffer)
	if len(c.page) < c.pageSize {
		c.resume = append(c.resume[:0], c.hi...)
	} else {
		s.limits.Cross(threshold.MapPageFilled)
		c.resume = append(append(c.resume[:0], c.page[len(c.page)-1].Key...), 0)
		c.pageSize = min(2*c.pageSize, maxPage)
	}
	return len(c.page) > 0
}

// raiseFloor records that the cache has all that the store has before the page.
func (c *cursor) raiseFloor() {
	if len(c.page) > 0 {
		c.setFloor(c.page[0].Key)
	} else {
		c.setFloor(c.resume)
	}
}

func (c *cursor) setFloor(key []byte) {
	o := c.maps.orders[c.maps.space.selected]
	if !c.atFloor || o.floors[string(c.prefix)] == stringOf(key) {
		return
	}
	if o.floors == nil {
		o.floors = map[string]string{}
	}
	o.floors[string(c.prefix)] = string(key)
}
