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

// Timers is a set of times for each key.
type Timers[K, E comparable] = Schedule[K, E, struct{}]

// A Schedule is a set of timers that each hold a value. E tells apart timers of one key and time.
//
// A table holds the set, and a heap orders its cached part. Deleting a timer
// leaves its heap item behind, to be skipped. For each key group with evicted
// timers, one more item marks the time at which to read on in the store.
type Schedule[K, E comparable, V any] struct {
	*Table[K, due[E], V]
	heap timerHeap[K, E]
	// resume has, for each key group, the stored key from which the cache may lack timers, or nil
	// if it lacks none.
	resume [][]byte
	page   batch
	// Popped and Value are those of the timer that Pop returned last.
	Popped E
	Value  V
	// WarmOwner loads what firing reads for the keys with these hashes. By default
	// that is the states with one value for each key.
	WarmOwner func(hashes []uint64, time int64)
	// warmed is the number of upcoming timers that have been warmed.
	warmed int
	hashes [2][WarmBlock]uint64
}

// A due identifies one of a key's timers.
type due[E comparable] struct {
	entry E
	time  int64
}

// NewTimers declares a state of timers.
func NewTimers[K comparable](s *Space[K], name string) *Timers[K, struct{}] {
	return newSchedule[none](s, name, snapshot.TimerState, noNamespace)
}

// NewClockTimers declares a state of timers whose times are the wall clock's.
func NewClockTimers[K comparable](s *Space[K], name string) *Timers[K, struct{}] {
	return newSchedule[none](s, name, snapshot.ClockTimerState, noNamespace)
}

// NewSchedule declares a state of values that fall due.
func NewSchedule[V any, K comparable](s *Space[K], name string) *Schedule[K, struct{}, V] {
	return newSchedule[V](s, name, snapshot.ScheduleState, noNamespace)
}

func newSchedule[V any, K, E comparable](s *Space[K], name string, kind snapshot.StateKind, entries namespace[E]) *Schedule[K, E, V] {
	ns := namespace[due[E]]{
		hash:   func(d due[E]) uint64 { return hashInt(d.time) },
		time:   func(dst []byte, d due[E]) []byte { return snapshot.AppendInt(dst, d.time) },
		suffix: func(dst []byte, d due[E]) []byte { return entries.suffix(dst, d.entry) },
		parse: func(k *snapshot.Key) (due[E], bool) {
			entry, ok := entries.parse(k)
			return due[E]{entry, snapshot.ParseInt(k.Time)}, ok
		},
	}
	if entries.hash != nil {
		ns.hash = func(d due[E]) uint64 { return hashInt(d.time) ^ entries.hash(d.entry) }
	}
	t := &Schedule[K, E, V]{Table: newTable[V](s, name, kind, ns)}
	t.WarmOwner = func(hashes []uint64, _ int64) { s.Warm(hashes) }
	s.tables[t.id] = t
	return t
}

// Set adds a timer for the current key, unless it has that one.
func (t *Schedule[K, E, V]) Set(time int64) { t.set(due[E]{time: time}) }

// Cancel removes a timer of the current key, if it has that one.
func (t *Schedule[K, E, V]) Cancel(time int64) { t.Delete(due[E]{time: time}) }

func (t *Schedule[K, E, V]) set(d due[E]) {
	var zero V
	if !t.Put(d, zero) {
		t.enqueue(d)
	}
}

// At sets a timer for the current key, unless it has that one, and returns its value as
// [Table.Update] does.
func (t *Schedule[K, E, V]) At(time int64) (value *V, existed bool) {
	d := due[E]{time: time}
	e := t.hinted(d)
	if e == nil {
		e = t.cached(d)
	}
	if e != nil && e.flags&live != 0 {
		t.markChanged(e)
		return &e.value, true
	}
	value, existed = t.Update(d)
	// An evicted timer is enqueued too, since a reload skips what is cached.
	t.enqueue(d)
	return value, existed
}

func (t *Schedule[K, E, V]) enqueue(d due[E]) {
	t.heap.push(timerItem[K, E]{due: d, key: t.space.keepKey()})
	t.compactHeap()
}

// Next implements [Queue].
func (t *Schedule[K, E, V]) Next() (int64, bool) {
	if t.heap.size == 0 {
		return Never, false
	}
	return t.heap.first(), true
}

// Pop implements [Queue].
func (t *Schedule[K, E, V]) Pop(limit int64) (int64, bool) {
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
		if e := t.cached(item.due); e != nil && e.flags&live != 0 {
			t.Popped, t.Value = item.entry, e.value
			t.Delete(item.due)
			return item.time, true
		}
	}
	return 0, false
}

// warmUpcoming warms the timers that fire next, and the state of their keys.
func (t *Schedule[K, E, V]) warmUpcoming() {
	items := t.heap.upcoming(WarmBlock)
	t.warmed = len(items)
	if len(items) == 0 {
		return
	}
	keys, own := t.hashes[0][:len(items)], t.hashes[1][:len(items)]
	for i := range items {
		keys[i] = t.space.hasher.Hash(items[i].key)
		own[i] = keys[i] ^ t.ns.hash(items[i].due)>>32
	}
	t.Warm(own)
	t.WarmOwner(keys, items[0].time)
}

// markerTime returns the earliest time that a group's evicted timers can have.
func (t *Schedule[K, E, V]) markerTime(group int) int64 {
	return snapshot.ParseInt(t.resume[group][snapshot.PrefixSize:])
}

func (t *Schedule[K, E, V]) pushMarker(group int) {
	if t.resume[group] != nil {
		t.heap.push(timerItem[K, E]{due: due[E]{time: t.markerTime(group)}, reload: int32(group + 1)})
	}
}

// missingFrom notes that the cache may lack a group's timers from this time on.
func (t *Schedule[K, E, V]) missingFrom(group int, time int64) {
	key := snapshot.AppendInt(snapshot.AppendPrefix(nil, t.space.Range.Start+group, t.id), time)
	if t.resume[group] == nil || bytes.Compare(key, t.resume[group]) < 0 {
		t.resume[group] = key
		t.pushMarker(group)
	}
}

// reload brings a group's next stored timers back into the cache.
func (t *Schedule[K, E, V]) reload(group int, time int64) {
	if t.resume[group] == nil || t.markerTime(group) != time {
		return // A later marker has replaced this one.
	}
	s, size := t.space, t.space.limits.TimerPage
	page := s.scan(t.resume[group], snapshot.AppendPrefix(nil, s.Range.Start+group, t.id+1), size+1, &t.page)
	t.resume[group] = nil
	if len(page) > size {
		s.limits.Cross(threshold.TimerPageFilled)
		t.resume[group] = bytes.Clone(page[size].Key)
		page = page[:size]
		t.pushMarker(group)
	}
	for _, e := range page {
		if err := t.recall(e); err != nil {
			s.Fail(t.wrap(err))
			return
		}
	}
}

// recall puts a stored timer back into the cache and the heap.
func (t *Schedule[K, E, V]) recall(stored statebackend.Entry) error {
	k, err := snapshot.ParseKey(stored.Key, t.space.declared)
	if err != nil {
		return err
	}
	key, _, err := t.space.keys.Decode(k.Key)
	if err != nil {
		return err
	}
	d, ok := t.ns.parse(&k)
	if !ok {
		return snapshot.ErrBadKey
	}
	// If the cache has the timer, even as one that has fired, that is newer than the store.
	t.space.SelectKey(key)
	if t.cached(d) != nil {
		return nil
	}
	e := t.insert(d)
	e.flags |= live
	t.heap.push(timerItem[K, E]{due: d, key: key})
	return t.values.Decode(stored.Value, &e.value)
}

// compactHeap rebuilds the heap once most of its items belong to deleted or evicted timers.
func (t *Schedule[K, E, V]) compactHeap() {
	if t.heap.size <= 2*(t.count+len(t.shards))+t.space.limits.HeapSlack {
		return
	}
	t.space.limits.Cross(threshold.HeapRebuilt)
	t.heap = timerHeap[K, E]{}
	for g := range t.shards {
		t.pushMarker(g)
		for _, e := range t.shards[g].entries {
			if e.flags&live != 0 {
				t.heap.push(timerItem[K, E]{due: e.ns, key: e.key})
			}
		}
	}
}

func (t *Schedule[K, E, V]) open(groups int, partial bool) {
	t.Table.open(groups, partial)
	t.resume = make([][]byte, groups)
	for g := 0; partial && g < groups; g++ {
		t.missingFrom(g, math.MinInt64)
	}
}

func (t *Schedule[K, E, V]) footprint() int64 {
	// The heap's size is estimated from the number of cached timers, since an eviction does not
	// shrink it at once.
	return t.Table.footprint() + int64(t.count)*int64(unsafe.Sizeof(timerNode[K, E]{}))*3/2
}

func (t *Schedule[K, E, V]) evict(group int) error {
	earliest, found := int64(Never), false
	for _, e := range t.shards[group].entries {
		if e.flags&live != 0 {
			earliest, found = min(earliest, e.ns.time), true
		}
	}
	if found {
		t.missingFrom(group, earliest)
	}
	defer t.compactHeap()
	return t.Table.evict(group)
}

func (t *Schedule[K, E, V]) load(k snapshot.Key, e statebackend.Entry) error {
	if err := t.Table.load(k, e); err != nil || e.Delete {
		return err
	}
	t.enqueue(t.last.ns)
	return nil
}
