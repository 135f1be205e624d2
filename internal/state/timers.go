package state

import (
	"bytes"
	"math"
	"unsafe"

	"github.com/weir/weir/internal/base/threshold"
	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/statebackend"
)

// Never is the time of the next timer when there is none. A timer can be set
// for it, too.
const Never = math.MaxInt64

// A Queue fires timers in the order of their times.
type Queue interface {
	// Next returns a time that no timer comes before; ok is false if there are none.
	Next() (time int64, ok bool)
	// Pop removes a timer with a time up to limit, and selects its key.
	Pop(limit int64) (time int64, ok bool)
}

// A TimerQueue is the [Queue] of a table of timers. E tells apart timers of one key and time.
//
// The table holds the set, and a heap orders its cached part. Deleting a timer
// leaves its heap item behind, to be skipped. For each key group with evicted
// timers, one more item marks the time at which to read on in the store.
type TimerQueue[K, E comparable] struct {
	space *Space[K]
	table *table
	// current is the table's current namespace.
	current *due[E]
	heap    timerHeap[K, E]
	// resume has, for each key group, the stored key from which the cache may lack timers, or nil
	// if it lacks none.
	resume [][]byte
	page   batch
	// popped is the entry of the timer that Pop has returned last, and value where its value goes.
	popped E
	value  unsafe.Pointer
	// WarmOwner loads what firing reads for the keys with these hashes. By default
	// that is the states with one value for each key.
	WarmOwner func(hashes []uint64, time int64)
	// warmed is the number of upcoming timers that have been warmed.
	warmed int
	hashes [2][WarmBlock]uint64
}

// A timerState is a table of timers as its space sees it.
type timerState struct {
	*table
	queue interface {
		open(groups int, partial bool)
		// nodeSize is what a timer takes in the heap.
		nodeSize() uintptr
		evict(group int) error
		// pushFrom enqueues a key group's entries from a position on.
		pushFrom(group, first int)
		enqueueCurrent()
	}
}

func newTimerQueue[E, K comparable](s *Space[K], table *table, value unsafe.Pointer) *TimerQueue[K, E] {
	t := &TimerQueue[K, E]{space: s, table: table, current: (*due[E])(table.currentNS), value: value}
	t.WarmOwner = func(hashes []uint64, _ int64) { s.Warm(hashes) }
	s.tables[table.id] = timerState{table, t}
	return t
}

func (t *TimerQueue[K, E]) enqueue(d due[E]) {
	t.space.keepKey()
	t.heap.push(timerItem[K, E]{due: d, key: t.space.key})
	t.compactHeap()
}

func (t *TimerQueue[K, E]) enqueueCurrent() { t.enqueue(*t.current) }

// Next implements [Queue].
func (t *TimerQueue[K, E]) Next() (int64, bool) {
	if t.heap.size == 0 {
		return Never, false
	}
	return t.heap.first(), true
}

// Pop implements [Queue].
func (t *TimerQueue[K, E]) Pop(limit int64) (int64, bool) {
	for t.heap.size > 0 && t.heap.first() <= limit {
		if t.warmed == 0 {
			t.warmUpcoming()
		}
		t.warmed = max(t.warmed-1, 0)
		// A run of timers is popped from its end, so the hints are used backwards.
		t.space.HintIndex = uint8(t.warmed)
		item := t.heap.pop()
		if item.reload > 0 {
			t.reload(int(item.reload-1), item.time)
			continue
		}
		t.space.SelectKey(item.key)
		*t.current = item.due
		layout := t.table.layout
		if e := t.table.cached(); e != nil && layout.marksOf(e).flags&live != 0 {
			t.popped = item.entry
			if layout.value.Size > 0 {
				layout.value.Assign(t.value, layout.valueOf(e))
			}
			t.table.remove(e)
			return item.time, true
		}
	}
	return 0, false
}

// warmUpcoming warms the timers that fire next, and the state of their keys.
func (t *TimerQueue[K, E]) warmUpcoming() {
	items := t.heap.upcoming(WarmBlock)
	t.warmed = len(items)
	if len(items) == 0 {
		return
	}
	keys, own := t.hashes[0][:len(items)], t.hashes[1][:len(items)]
	for i := range items {
		keys[i] = t.space.hasher.Hash(unsafe.Pointer(&items[i].key))
		own[i] = keys[i] ^ t.table.ns.hash(unsafe.Pointer(&items[i].due))>>32
	}
	t.table.Warm(own)
	t.WarmOwner(keys, items[0].time)
}

// markerTime returns the earliest time that a group's evicted timers can have.
func (t *TimerQueue[K, E]) markerTime(group int) int64 {
	return snapshot.ParseInt(t.resume[group][snapshot.PrefixSize:])
}

func (t *TimerQueue[K, E]) pushMarker(group int) {
	if t.resume[group] != nil {
		t.heap.push(timerItem[K, E]{due: due[E]{time: t.markerTime(group)}, reload: int32(group + 1)})
	}
}

// missingFrom notes that the cache may lack a group's timers from this time on.
func (t *TimerQueue[K, E]) missingFrom(group int, time int64) {
	key := snapshot.AppendInt(snapshot.AppendPrefix(nil, t.space.Range.Start+group, t.table.id), time)
	if t.resume[group] == nil || bytes.Compare(key, t.resume[group]) < 0 {
		t.resume[group] = key
		t.pushMarker(group)
	}
}

// reload brings a group's next stored timers back into the cache.
func (t *TimerQueue[K, E]) reload(group int, time int64) {
	if t.resume[group] == nil || t.markerTime(group) != time {
		return // A later marker has replaced this one.
	}
	s, size := t.space, t.space.limits.TimerPage
	page := s.scan(t.resume[group], snapshot.AppendPrefix(nil, s.Range.Start+group, t.table.id+1), size+1, &t.page)
	t.resume[group] = nil
	if len(page) > size {
		s.limits.Cross(threshold.TimerPageFilled)
		t.resume[group] = bytes.Clone(page[size].Key)
		page = page[:size]
		t.pushMarker(group)
	}
	for _, e := range page {
		if err := t.recall(e); err != nil {
			s.Fail(t.table.wrap(err))
			return
		}
	}
}

// recall puts a stored timer back into the cache and the heap.
func (t *TimerQueue[K, E]) recall(stored statebackend.Entry) error {
	k, err := snapshot.ParseKey(stored.Key, t.space.declared)
	if err != nil {
		return err
	}
	if _, err := t.space.keys.Decode(k.Key, t.space.currentKey); err != nil {
		return err
	}
	if !t.table.ns.parse(&k, t.table.currentNS) {
		return snapshot.ErrBadKey
	}
	// If the cache has the timer, even as one that has fired, that is newer than the store.
	t.space.selectHash(t.space.hasher.Hash(t.space.currentKey))
	if t.table.cached() != nil {
		return nil
	}
	e, layout := t.table.insert(), t.table.layout
	layout.marksOf(e).flags |= live
	t.heap.push(timerItem[K, E]{due: *t.current, key: t.space.key})
	return t.table.values.Decode(stored.Value, layout.valueOf(e))
}

// compactHeap rebuilds the heap once most of its items belong to deleted or evicted timers.
func (t *TimerQueue[K, E]) compactHeap() {
	if t.heap.size <= 2*(t.table.count+len(t.table.shards))+t.space.limits.HeapSlack {
		return
	}
	t.space.limits.Cross(threshold.HeapRebuilt)
	t.heap = timerHeap[K, E]{}
	for g := range t.table.shards {
		t.pushMarker(g)
		t.pushFrom(g, 0)
	}
}

func (t *TimerQueue[K, E]) pushFrom(group, first int) {
	s := &t.table.shards[group]
	for i := first; i < s.entries.Len; i++ {
		if e := s.at(i); s.isLive(i) {
			t.heap.push(timerItem[K, E]{due: *(*due[E])(s.layout.nsOf(e)), key: *(*K)(e)})
		}
	}
}

func (t *TimerQueue[K, E]) open(groups int, partial bool) {
	t.resume = make([][]byte, groups)
	for g := 0; partial && g < groups; g++ {
		t.missingFrom(g, math.MinInt64)
	}
}

func (t *TimerQueue[K, E]) nodeSize() uintptr { return unsafe.Sizeof(timerNode[K, E]{}) }

func (t *TimerQueue[K, E]) evict(group int) error {
	s := &t.table.shards[group]
	earliest, found := int64(Never), false
	for i := range s.entries.Len {
		if s.isLive(i) {
			earliest, found = min(earliest, (*due[E])(s.layout.nsOf(s.at(i))).time), true
		}
	}
	if found {
		t.missingFrom(group, earliest)
	}
	defer t.compactHeap()
	return t.table.evict(group)
}

func (t timerState) open(groups int, partial bool) {
	t.table.open(groups, partial)
	t.queue.open(groups, partial)
}

func (t timerState) footprint() int64 {
	// The heap's size is estimated from the number of cached timers, since an eviction does not
	// shrink it at once.
	return t.table.footprint() + int64(t.count)*int64(t.queue.nodeSize())*3/2
}

func (t timerState) evict(group int) error { return t.queue.evict(group) }

func (t timerState) load(k snapshot.Key, e statebackend.Entry) error {
	if err := t.table.load(k, e); err != nil || e.Delete {
		return err
	}
	t.queue.enqueueCurrent()
	return nil
}

func (t timerState) loadRun(group int, entries []byte) ([]byte, error) {
	first := t.shards[group].entries.Len
	rest, err := t.table.loadRun(group, entries)
	t.queue.pushFrom(group, first)
	return rest, err
}
