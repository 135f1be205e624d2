package state

import (
	"fmt"
	"reflect"
	"sync"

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
	values *codec.Codec[V]
	// mutable says that whoever reads a value can change it in place.
	mutable bool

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

	// cow is nil unless a checkpoint may be reading the entries.
	cow *copyOnWrite[K, N, V]
	// pages holds spare *page[K, N, V] values for cow.
	pages sync.Pool
}

// NewValues declares a state with one value for each key.
func NewValues[V any, K comparable](s *Space[K], name string) *Table[K, struct{}, V] {
	t := newTable[V](s, name, snapshot.ValueState, noNamespace)
	s.values = append(s.values, t)
	s.readers = append(s.readers, t.readAhead)
	return t
}

// NewPanes declares a state with one value for each key and number.
func NewPanes[V any, K comparable](s *Space[K], name string) *Table[K, int64, V] {
	return newTable[V](s, name, snapshot.PaneState, intNamespace)
}

func newTable[V any, K, N comparable](s *Space[K], name string, kind snapshot.StateKind, ns namespace[N]) *Table[K, N, V] {
	values, schema := codecFor[V](&s.space, name)
	t := apart.New[Table[K, N, V]]()
	t.space = s
	t.name = name
	t.ns = ns
	t.values = values
	t.mutable = values != nil && !values.Immutable()
	t.pointers = appendPointers(nil, reflect.TypeFor[entry[K, N, V]](), 0)
	t.id = s.declare(snapshot.State{Name: name, Kind: kind, Value: schema, UpgradeValue: values.Upgrade}, t)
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
	e.flags |= live | dirty | changed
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
	e.flags |= live | dirty | changed
	return cached
}

// Delete removes the value. If the store may hold one, the entry stays as a tombstone.
func (t *Table[K, N, V]) Delete(ns N) {
	s := t.shard()
	e := t.cached(ns)
	switch {
	case e == nil && s.partial:
		t.insert(ns).flags |= dirty | changed
	case e == nil || e.flags&live == 0:
	case e.flags&stored != 0:
		var zero V
		e.value = zero
		e.flags = stored | dirty | changed
	default:
		var zero V
		e.value, e.flags = zero, 0
		s.dead++
		if s.needsCompaction(t.space.limits.MinDead) {
			t.compact(s)
		}
	}
}

func (t *Table[K, N, V]) compact(s *shard[K, N, V]) {
	if t.shared() {
		t.space.limits.Cross(threshold.SharedShardCompacted)
	} else {
		t.space.limits.Cross(threshold.ShardCompacted)
	}
	t.count -= len(s.entries)
	t.bytes -= s.bytes()
	s.compact(t.cow == nil)
	t.count += len(s.entries)
	t.bytes += s.bytes()
	t.last, t.lastSelection = nil, 0
}

// Clone returns a copy of v that shares nothing mutable with it.
func (t *Table[K, N, V]) Clone(v V) V {
	if !t.mutable {
		return v
	}
	c, err := t.values.Clone(v)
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
	if s := t.space; t.cow == nil && s.selected >= 0 {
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
		t.last, t.lastSelection = e, space.selection
		if t.cow != nil {
			t.touch(space.selected, s.positionOf(e))
		}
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
	dst = snapshot.AppendPrefix(dst, t.space.Range.Start+group, t.id)
	if t.ns.time != nil {
		dst = t.ns.time(dst, ns)
	}
	return t.ns.suffix(t.space.keys.Append(dst, key), ns)
}

var encodeBuffers = sync.Pool{New: func() any { return new([]byte) }}

// encode passes the dirty ones among entries to put. It may be called from any
// goroutine.
func (t *Table[K, N, V]) encode(group int, entries []entry[K, N, V], put func(statebackend.Entry) error) error {
	buffer := encodeBuffers.Get().(*[]byte)
	buf := *buffer
	defer func() {
		*buffer = buf
		encodeBuffers.Put(buffer)
	}()
	for i := range entries {
		e := &entries[i]
		if e.flags&dirty == 0 {
			continue
		}
		buf = t.appendKey(buf[:0], group, e.key, e.ns)
		n := len(buf)
		if e.flags&live != 0 {
			var err error
			buf, err = t.values.Append(buf, &e.value)
			if err != nil {
				return t.wrap(err)
			}
		}
		if err := put(statebackend.Entry{Key: buf[:n], Value: buf[n:], Delete: e.flags&live == 0}); err != nil {
			return err
		}
	}
	return nil
}

func (t *Table[K, N, V]) wrap(err error) error { return fmt.Errorf("state %q: %w", t.name, err) }

func (t *Table[K, N, V]) open(groups int, partial bool) {
	t.shards = make([]shard[K, N, V], groups)
	for i := range t.shards {
		t.shards[i].partial = partial
	}
}

func (t *Table[K, N, V]) evict(group int, b *batch) error {
	s := &t.shards[group]
	if len(s.index) == 0 {
		return nil
	}
	if t.shared() {
		t.space.limits.Cross(threshold.EvictedWhileShared)
	}
	err := t.encode(group, s.entries, b.put)
	t.count -= len(s.entries)
	t.bytes -= s.bytes()
	t.last = nil // It would keep the evicted entries alive.
	*s = shard[K, N, V]{partial: s.partial || len(s.entries) > 0}
	return err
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
