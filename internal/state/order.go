package state

import (
	"bytes"
	"iter"

	"github.com/tidwall/btree"

	"github.com/weir/weir/internal/base/threshold"
	"github.com/weir/weir/statebackend"
)

// An order sorts the cached entries of one key group of [Maps], by their stored keys. It is lazy:
// a write only notes a new entry, a delete leaves its entry behind, and the next iteration catches up.
type order[K, E comparable] struct {
	// sorted has the entries that are cached and have a value, and may have others. It is nil if it
	// has to be built anew.
	sorted *btree.Map[string, E]
	// unsorted are the entries that have yet to go into it.
	unsorted []mapKey[K, E]
	// floors has, by the prefix of a map's stored keys, a key below which the cache has all that the
	// store has. A map that serves as a queue would otherwise read its way through all its deleted
	// entries at every iteration.
	floors map[string]string
}

type mapKey[K, E comparable] struct {
	key   K
	entry E
}

// footprint is a rough estimate, for keys of a usual length.
func (o *order[K, E]) footprint() int64 {
	const perItem = 96
	n := len(o.unsorted) + len(o.floors)
	if o.sorted != nil {
		n += o.sorted.Len()
	}
	return perItem * int64(n)
}

// noteCached tells the order of an entry of the current key that may be new to it.
func (m *Maps[K, E, V]) noteCached(e E) {
	s := m.space
	o := m.orders[s.selected]
	if o == nil || o.sorted == nil {
		return
	}
	o.unsorted = append(o.unsorted, mapKey[K, E]{s.keepKey(), e})
	m.dropStaleOrder()
}

// dropStaleOrder frees the order of the current key's group once most of it is stale. Sorting anew
// then costs no more than catching up would.
func (m *Maps[K, E, V]) dropStaleOrder() {
	s := m.space
	o := m.orders[s.selected]
	if o != nil && o.sorted != nil && len(o.unsorted)+o.sorted.Len() > 2*len(m.shard().entries)+s.limits.HeapSlack {
		s.limits.Cross(threshold.OrderDropped)
		o.sorted = nil
		o.unsorted = nil
	}
}

// belowFloor reports whether the store is known to have nothing for an entry that the cache lacks.
func (m *Maps[K, E, V]) belowFloor(e E) bool {
	s := m.space
	o := m.orders[s.selected]
	if o == nil || o.floors == nil {
		return false
	}
	s.scratch = s.keys.Append(m.appendPrefix(s.scratch[:0], s.selected), s.key)
	floor := o.floors[string(s.scratch)]
	s.scratch = m.entries.AppendOrdered(s.scratch, e)
	return stringOf(s.scratch) < floor
}

// order returns that of the current key's group, brought up to date.
func (m *Maps[K, E, V]) order() *order[K, E] {
	s, group := m.space, m.space.currentGroup()
	if m.orders[group] == nil {
		m.orders[group] = new(order[K, E])
	}
	o := m.orders[group]
	add := func(key K, e E) {
		s.scratch = m.appendKey(s.scratch[:0], group, key, e)
		o.sorted.Set(string(s.scratch), e)
	}
	if o.sorted == nil {
		o.sorted = new(btree.Map[string, E])
		entries := m.shards[group].entries
		for i := range entries {
			if entries[i].flags&live != 0 {
				add(entries[i].key, entries[i].ns)
			}
		}
	}
	for _, k := range o.unsorted {
		add(k.key, k.entry)
	}
	clear(o.unsorted)
	o.unsorted = o.unsorted[:0]
	return o
}

// From yields the entries in order, from the given key on, or all if it is nil.
// The map may be changed meanwhile; each step sees it as it is then.
func (m *Maps[K, E, V]) From(start *E) iter.Seq2[E, V] {
	return func(yield func(E, V) bool) {
		c := m.openCursor(start)
		for {
			e, v, ok := c.next()
			if !ok || !yield(e, v) {
				break
			}
		}
		m.cursors = append(m.cursors, c)
	}
}

// A cursor merges the cached entries of one map with those that only the store has.
type cursor[K, E comparable, V any] struct {
	maps *Maps[K, E, V]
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

func (m *Maps[K, E, V]) openCursor(start *E) *cursor[K, E, V] {
	var c *cursor[K, E, V]
	if n := len(m.cursors); n > 0 {
		c, m.cursors = m.cursors[n-1], m.cursors[:n-1]
	} else {
		c = &cursor[K, E, V]{maps: m}
	}
	s := m.space
	c.prefix = s.keys.Append(m.appendPrefix(c.prefix[:0], s.currentGroup()), s.key)
	c.hi = appendSuccessor(c.hi[:0], c.prefix)
	c.lo = append(c.lo[:0], c.prefix...)
	if start != nil {
		c.lo = m.entries.AppendOrdered(c.lo, *start)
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

func (c *cursor[K, E, V]) next() (e E, v V, ok bool) {
	m := c.maps
	key, cached := c.nextCached()
	if m.shard().partial {
		limit := c.hi
		if cached != nil {
			limit = BytesOf(key)
		}
		if e, stored, ok := c.nextStored(limit); ok {
			c.lo = append(append(c.lo[:0], stored.Key...), 0)
			v, ok = m.decode(stored.Value)
			return e, v, ok
		}
	}
	if cached == nil {
		return e, v, false
	}
	c.lo = append(append(c.lo[:0], key...), 0)
	return cached.ns, m.Clone(cached.value), true
}

// nextCached returns the first cached entry that is left, with its stored key, or nil.
func (c *cursor[K, E, V]) nextCached() (key string, cached *entry[K, E, V]) {
	sorted := c.maps.order().sorted
	for {
		var e E
		found := false
		sorted.Ascend(stringOf(c.lo), func(k string, v E) bool {
			key, e, found = k, v, k < stringOf(c.hi)
			return false
		})
		if !found {
			return "", nil
		}
		cached = c.maps.cached(e)
		if cached != nil && cached.flags&live != 0 {
			return key, cached
		}
		sorted.Delete(key)
	}
}

// nextStored returns the first entry that is left below limit and that only the store has.
func (c *cursor[K, E, V]) nextStored(limit []byte) (e E, stored statebackend.Entry, ok bool) {
	m := c.maps
	if c.rearrangements != m.rearrangements {
		c.seek()
	}
	defer c.raiseFloor()
	for c.fill(limit) && bytes.Compare(c.page[0].Key, limit) < 0 {
		stored, c.page = c.page[0], c.page[1:]
		e, _, err := m.entries.DecodeOrdered(stored.Key[len(c.prefix):])
		if err != nil {
			m.space.Fail(m.wrap(err))
			break
		}
		// The cache is newer than the store, whether it has a value or a delete.
		if m.cached(e) == nil {
			c.setFloor(stored.Key)
			c.atFloor = false
			return e, stored, true
		}
	}
	return e, stored, false
}

// seek starts to read the store at what is left, or at the map's floor if that is higher.
func (c *cursor[K, E, V]) seek() {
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
func (c *cursor[K, E, V]) fill(limit []byte) bool {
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
func (c *cursor[K, E, V]) raiseFloor() {
	if len(c.page) > 0 {
		c.setFloor(c.page[0].Key)
	} else {
		c.setFloor(c.resume)
	}
}

func (c *cursor[K, E, V]) setFloor(key []byte) {
	o := c.maps.orders[c.maps.space.selected]
	if !c.atFloor || o.floors[string(c.prefix)] == stringOf(key) {
		return
	}
	if o.floors == nil {
		o.floors = map[string]string{}
	}
	o.floors[string(c.prefix)] = string(key)
}
