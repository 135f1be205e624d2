package state

import (
	"fmt"
	"reflect"

	"github.com/weir/weir/internal/base/apart"
	"github.com/weir/weir/internal/base/threshold"
	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/internal/codec"
	"github.com/weir/weir/statebackend"
)

// A Table holds a value for each key and namespace. Its methods act on the
// space's current key. A pointer that one returns is valid until the next call
// on the table, or on the space.
type Table[K, N comparable, V any] struct {
	space  *Space[K]
	name   string
	id     uint16
	ns     namespace[N]
	values Packing[V]
	// cloner is nil unless whoever reads a value can change it in place.
	cloner *codec.Codec[V]

	shards []shard[K, N, V]
	// count is the number of entries, and bytes the size of the shards' own arrays.
	count int
	bytes int64
	// indirect estimates the bytes that an entry points to.
	indirect sampler

	// last is the entry that was used last, and is valid while lastSelection is the space's
	// selection. With it, a read and a write of one entry, the usual pair, take one lookup.
	last          *entry[K, N, V]
	lastSelection uint64

	// pointers are the offsets of the strings and slices in an entry, for Warm.
	pointers []uintptr
	// hints are the positions at which warming has found the entries of the coming records or
	// timers. A lookup checks its hint, so a wrong one costs only time.
	hints [hintCount]uint32

	ahead readAhead

	// rearrangements counts the compactions and evictions.
	rearrangements int
	// accesses counts the calls of spill.
	accesses int
	// locks keep the task and a checkpoint from encoding one entry at the same time.
	locks stripedLocks
}

// A Packing converts between the form that values have in a table and their stored form. For most
// states it is the codec of their type. Its methods may be called concurrently.
type Packing[V any] interface {
	Append(dst []byte, v *V) ([]byte, error)
	Decode(src []byte, v *V) error
}

// NewValues declares a state with one value for each key.
func NewValues[V any, K comparable](s *Space[K], name string) *Table[K, struct{}, V] {
	return newTable[V](s, name, snapshot.ValueState, noNamespace).warmed()
}

// NewPackedValues is like NewValues, for values that are stored as an S but kept as a V.
func NewPackedValues[S, V any, K comparable](s *Space[K], name string, packing Packing[V]) *Table[K, struct{}, V] {
	d, _ := describe[S](&s.space, name, snapshot.ValueState)
	return declareTable(s, d, noNamespace, packing).warmed()
}

// warmed has the space prefetch and read ahead for a table with one value for each key.
func (t *Table[K, N, V]) warmed() *Table[K, N, V] {
	t.space.values = append(t.space.values, t)
	t.space.readers = append(t.space.readers, t.readAhead)
	return t
}

// NewPanes declares a state with one value for each key and number.
func NewPanes[V any, K comparable](s *Space[K], name string) *Table[K, int64, V] {
	return newTable[V](s, name, snapshot.PaneState, intNamespace)
}

func newTable[V any, K, N comparable](s *Space[K], name string, kind snapshot.StateKind, ns namespace[N]) *Table[K, N, V] {
	d, values := describe[V](&s.space, name, kind)
	t := declareTable[V](s, d, ns, values)
	t.cloner = clonerOf(values)
	return t
}

func clonerOf[V any](values *codec.Codec[V]) *codec.Codec[V] {
	if values == nil || values.Immutable() {
		return nil
	}
	return values
}

func declareTable[V any, K, N comparable](s *Space[K], d snapshot.State, ns namespace[N], values Packing[V]) *Table[K, N, V] {
	t := apart.New[Table[K, N, V]]()
	t.space = s
	t.name = d.Name
	t.ns = ns
	t.values = values
	t.pointers = appendPointers(nil, reflect.TypeFor[entry[K, N, V]](), 0)
	t.id = s.declare(d, t)
	return t
}

// Get returns the value, or nil. Use [Table.Update] to change it.
func (t *Table[K, N, V]) Get(ns N) *V {
	if e := t.fetch(ns); e != nil && e.flags&live != 0 {
		return &e.value
	}
	return nil
}

// Update returns the value, to be changed. It is zero if there was none.
func (t *Table[K, N, V]) Update(ns N) (value *V, existed bool) {
	e := t.hinted(ns)
	if e == nil {
		e = t.fetch(ns)
	}
	if e == nil {
		e = t.insert(ns)
	}
	existed = e.flags&live != 0
	e.flags |= live
	t.markChanged(e)
	return &e.value, existed
}

// Put sets the value without reading the store. It reports whether the cache
// held one.
func (t *Table[K, N, V]) Put(ns N, v V) (cached bool) {
	e := t.cached(ns)
	if e == nil {
		e = t.insert(ns)
	}
	cached = e.flags&live != 0
	e.value = v
	e.flags |= live
	t.markChanged(e)
	return cached
}

// markChanged notes a change to an entry of the current key.
func (t *Table[K, N, V]) markChanged(e *entry[K, N, V]) {
	if e.interval != t.space.interval {
		t.markFirstChange(e)
	}
}

func (t *Table[K, N, V]) markFirstChange(e *entry[K, N, V]) {
	s := &t.shards[t.space.selected]
	s.changed.set(s.positionOf(e))
	e.interval = t.space.interval
}

// Delete removes the value. The entry stays until its shard is compacted, and as a tombstone for as
// long as the base may hold a value.
func (t *Table[K, N, V]) Delete(ns N) {
	s := t.shard()
	e := t.cached(ns)
	switch {
	case e == nil && s.partial:
		t.markChanged(t.insert(ns))
	case e != nil && e.flags&live != 0:
		var zero V
		e.value = zero
		e.flags &^= live
		t.markChanged(e)
		s.dead++
		// Until a flush has reached the store, only the cache knows of the deletes in it.
		if s.needsCompaction(t.space.limits.MinDead) && (!s.partial || !t.space.cutting()) {
			t.compact(s)
		}
	}
}

// compact compacts the shard of the current key.
func (t *Table[K, N, V]) compact(s *shard[K, N, V]) {
	space := t.space
	if s.frozen != nil && !s.frozen.over.Load() {
		space.limits.Cross(threshold.FrozenShardCompacted)
		t.preserveAll(s)
	}
	space.limits.Cross(threshold.ShardCompacted)
	s.frozen = nil
	n, tombstones := s.census()
	// Next to so many deletes, a new image of the key group costs a chain little more.
	keepTombstones := space.budget > 0 || tombstones <= n/2
	if keepTombstones {
		n += tombstones
	} else {
		space.limits.Cross(threshold.TombstonesDropped)
		space.resets[space.selected]++
	}
	t.count -= len(s.entries)
	t.bytes -= s.bytes()
	s.compact(n, keepTombstones)
	t.count += len(s.entries)
	t.bytes += s.bytes()
	t.forgetLast()
}

// forgetLast is called when entries have moved or gone.
func (t *Table[K, N, V]) forgetLast() {
	t.last, t.lastSelection = nil, 0
	t.rearrangements++
}

// Clone returns a copy of v that shares nothing mutable with it.
func (t *Table[K, N, V]) Clone(v V) V {
	if t.cloner == nil {
		return v
	}
	c, err := t.cloner.Clone(v)
	if err != nil {
		t.space.Fail(t.wrap(err))
	}
	return c
}

func (t *Table[K, N, V]) shard() *shard[K, N, V] { return &t.shards[t.space.currentGroup()] }

// slotHash returns an entry's hash within its shard. It uses the half of the key's hash that does
// not choose the key group.
func (t *Table[K, N, V]) slotHash(keyHash uint64, ns N) uint32 {
	if t.ns.hash == nil {
		return uint32(keyHash)
	}
	return uint32(keyHash) ^ uint32(t.ns.hash(ns)>>32)
}

// hinted is the usual case of a lookup, small enough to be inlined: the entry is where
// it was warmed, and no checkpoint reads it. Otherwise it returns nil.
func (t *Table[K, N, V]) hinted(ns N) *entry[K, N, V] {
	if s := t.space; s.selected >= 0 && t.shards[s.selected].frozen == nil {
		return t.shards[s.selected].at(t.hints[s.HintIndex%hintCount], s.key, ns)
	}
	return nil
}

// cached returns the current key's entry, or nil if the cache lacks it.
func (t *Table[K, N, V]) cached(ns N) *entry[K, N, V] { return t.lookup(ns, false) }

// fetch is like cached, but reads the store on a miss. It returns nil if the store cannot have the
// entry.
func (t *Table[K, N, V]) fetch(ns N) *entry[K, N, V] { return t.lookup(ns, true) }

func (t *Table[K, N, V]) lookup(ns N, readThrough bool) *entry[K, N, V] {
	space := t.space
	if t.lastSelection == space.selection && t.last.ns == ns {
		return t.last
	}
	s := &t.shards[space.currentGroup()]
	e := s.at(t.hints[space.HintIndex%hintCount], space.key, ns)
	if e == nil {
		e = s.find(t.slotHash(space.hash, ns), space.key, ns)
	}
	if e != nil {
		if s.frozen != nil {
			t.preserve(s, s.positionOf(e))
		}
		t.last, t.lastSelection = e, space.selection
		return e
	}
	if !readThrough || !s.partial {
		return nil
	}
	return t.readThrough(ns)
}

func (t *Table[K, N, V]) readThrough(ns N) *entry[K, N, V] {
	s := t.space
	s.scratch = t.appendKey(s.scratch[:0], s.selected, s.key, ns)
	t.ahead.asked++
	raw, ok := s.read(s.scratch)
	return t.admit(ns, raw, ok)
}

// admit caches what the store has for the current key.
func (t *Table[K, N, V]) admit(ns N, raw []byte, ok bool) *entry[K, N, V] {
	e := t.insert(ns)
	if !ok {
		e.flags = 0
	} else if err := t.values.Decode(raw, &e.value); err != nil {
		t.space.Fail(t.wrap(err))
	} else {
		e.flags |= live
	}
	return e
}

// insert adds an entry without a value.
func (t *Table[K, N, V]) insert(ns N) *entry[K, N, V] {
	s := t.shard()
	if s.full() {
		t.grow(s)
	}
	e := s.insert(t.slotHash(t.space.hash, ns), t.space.keepKey(), ns)
	t.count++
	if s.partial {
		e.flags = stored
	}
	t.last, t.lastSelection = e, t.space.selection
	return e
}

// grow makes room for one more entry.
func (t *Table[K, N, V]) grow(s *shard[K, N, V]) {
	slots := len(s.index)
	t.bytes += s.reserve(len(s.entries) + 1)
	if slots > 0 && len(s.index) > slots {
		t.space.limits.Cross(threshold.IndexGrown)
	}
}

// appendKey appends an entry's stored key. It may be called from any goroutine.
func (t *Table[K, N, V]) appendKey(dst []byte, group int, key K, ns N) []byte {
	dst = t.appendPrefix(dst, group)
	if t.ns.time != nil {
		dst = t.ns.time(dst, ns)
	}
	return t.ns.suffix(t.space.keys.Append(dst, key), ns)
}

func (t *Table[K, N, V]) appendPrefix(dst []byte, group int) []byte {
	return snapshot.AppendPrefix(dst, t.space.Range.Start+group, t.id)
}

// encode returns an entry in its stored form, which lies in *scratch. An entry without a value is
// a delete. It may be called from any goroutine.
func (t *Table[K, N, V]) encode(scratch *[]byte, group int, e *entry[K, N, V]) (statebackend.Entry, error) {
	buf := t.appendKey((*scratch)[:0], group, e.key, e.ns)
	n := len(buf)
	if e.flags&live != 0 {
		var err error
		buf, err = t.values.Append(buf, &e.value)
		if err != nil {
			return statebackend.Entry{}, EncodeError{t.wrap(err)}
		}
	}
	*scratch = buf
	return statebackend.Entry{Key: buf[:n], Value: buf[n:], Delete: e.flags&live == 0}, nil
}

// An EncodeError says that a value cannot be stored. No later checkpoint would fare better.
type EncodeError struct{ error }

func (e EncodeError) Unwrap() error { return e.error }

func (t *Table[K, N, V]) wrap(err error) error { return fmt.Errorf("state %q: %w", t.name, err) }

func (t *Table[K, N, V]) open(groups int, partial bool) {
	t.shards = make([]shard[K, N, V], groups)
	for i := range t.shards {
		t.shards[i].partial = partial
	}
}

func (t *Table[K, N, V]) evict(group int) error {
	s := &t.shards[group]
	if len(s.index) == 0 {
		return nil
	}
	if s.frozen != nil && !s.frozen.over.Load() {
		t.space.limits.Cross(threshold.FrozenShardEvicted)
	}
	for i := range s.entries {
		if s.entries[i].flags&live != 0 && s.differs(i) || s.isTombstone(i) {
			e, err := t.encode(&t.space.scratch, group, &s.entries[i])
			if err == nil {
				err = t.space.writeBack(e)
			}
			if err != nil {
				return err
			}
		}
	}
	t.count -= len(s.entries)
	t.bytes -= s.bytes()
	t.forgetLast()
	*s = shard[K, N, V]{partial: s.partial || len(s.entries) > 0}
	return nil
}

// spill evicts the current key's shard of this table alone, if that has outgrown the whole budget.
// One call of the user's code can touch any number of entries of a map or a list, and the space is
// trimmed only between calls. Nothing may point into the table.
func (t *Table[K, N, V]) spill() {
	space := t.space
	t.accesses++
	if space.budget == 0 || t.accesses%space.limits.TrimPeriod != 0 || t.count == 0 {
		return
	}
	t.sample()
	if s := t.shard(); s.bytes()+int64(t.indirect.average*float64(len(s.entries))) > space.budget {
		space.limits.Cross(threshold.TableSpilled)
		if err := space.evict(space.selected, space.tables[t.id:t.id+1]); err != nil {
			space.Fail(err)
		}
	}
}

// peek is like Get, but leaves what it reads from the store out of the cache.
func (t *Table[K, N, V]) peek(ns N) (v V, ok bool) {
	if e := t.cached(ns); e != nil {
		return e.value, e.flags&live != 0
	}
	if !t.shard().partial {
		return v, false
	}
	s := t.space
	s.scratch = t.appendKey(s.scratch[:0], s.selected, s.key, ns)
	raw, ok := s.read(s.scratch)
	if !ok {
		return v, false
	}
	return t.decode(raw)
}

// decode returns a stored value, or fails the task.
func (t *Table[K, N, V]) decode(raw []byte) (_ V, ok bool) {
	var v V
	if err := t.values.Decode(raw, &v); err != nil {
		t.space.Fail(t.wrap(err))
		return v, false
	}
	return v, true
}

func (t *Table[K, N, V]) load(k snapshot.Key, e statebackend.Entry) error {
	ns, ok := t.ns.parse(&k)
	if !ok {
		return t.wrap(snapshot.ErrBadKey)
	}
	if e.Delete {
		t.Delete(ns)
		return nil
	}
	var zero V
	t.Put(ns, zero)
	if err := t.values.Decode(e.Value, &t.last.value); err != nil {
		return t.wrap(err)
	}
	return nil
}
