package state

import (
	"fmt"
	"unsafe"

	"github.com/weir/weir/internal/base/erased"
	"github.com/weir/weir/internal/base/threshold"
	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/internal/codec"
	"github.com/weir/weir/statebackend"
)

// A table is a [Table] without its types. It takes entries, keys and values by their addresses, and
// its methods act on the space's current key and its own current namespace.
type table struct {
	space  *Core
	shards []shard
	// entrySize repeats the layout's, to spare each lookup two loads.
	entrySize uintptr

	// last is the entry that was used last, and is valid while lastSelection is the space's
	// selection. With it, a read and a write of one entry, the usual pair, take one lookup.
	last          unsafe.Pointer
	lastSelection uint64

	name   string
	id     uint16
	layout *layout
	ns     namespace
	values packing
	// cloner is nil unless whoever reads a value can change it in place.
	cloner *codec.Plan

	// These lead back to the typed table. cached returns the current entry, or nil if the cache lacks
	// it, and insert adds it without a value.
	currentNS      unsafe.Pointer
	cached, insert func() unsafe.Pointer

	// count is the number of entries, and bytes the size of the shards' own arrays.
	count int
	bytes int64
	// indirect estimates the bytes that an entry points to.
	indirect sampler

	// pointers are the first strings and slices in an entry, for prefetching. Records
	// and timers are taken to read only what the warmedPointers among them point to.
	pointers, warmedPointers []pointer
	// texts are the offsets of the strings in a value.
	texts []uintptr
	slab  slab
	// hints are the positions at which warming has found the entries of the coming records or
	// timers. A lookup checks its hint, so a wrong one costs only time.
	hints [hintCount]uint32

	ahead readAhead

	// deletes says that an entry has been deleted. Until then, new entries are taken to stay.
	deletes bool
	// rearrangements counts the compactions and evictions.
	rearrangements int
	// accesses counts the calls of spill.
	accesses int
	// locks keep the task and a checkpoint from encoding one entry at the same time.
	locks stripedLocks
}

// A packing is a [Packing] without its type. For most states it is the codec's plan.
type packing interface {
	Append(dst []byte, v unsafe.Pointer) ([]byte, error)
	Decode(src []byte, v unsafe.Pointer) error
}

func (t *table) declare(s *Core, d snapshot.State, l *layout, ns namespace, values packing) {
	t.space = s
	t.name = d.Name
	t.layout = l
	t.entrySize = l.entry.Size
	t.ns = ns
	t.values = values
	t.texts = erased.TextOffsets(l.value.Reflect)
	// The plan is nil if the type has been refused.
	if plan, _ := values.(*codec.Plan); plan != nil && !plan.Immutable() {
		t.cloner = plan
	}
	pointers := pointersOf(l.entry.Reflect)
	t.pointers = pointers[:min(len(pointers), maxPointers)]
	t.warmedPointers = pointers[:min(len(pointers), maxWarmedPointers)]
	t.id = s.declare(d, t)
}

// warm has the space prefetch and read ahead for a table with one value for each key.
func (t *table) warm() {
	t.space.values = append(t.space.values, t)
	t.space.readers = append(t.space.readers, t)
}

func (t *table) shard() *shard { return &t.shards[t.space.currentGroup()] }

// hint returns the position at which warming has found the current entry.
func (t *table) hint() int { return int(t.hints[t.space.HintIndex%hintCount]) }

// hinted is the usual case of a lookup, small enough to be inlined. It returns the entry at the hint,
// which the caller must check, or nil if there is none or a checkpoint may be reading it.
func (t *table) hinted() unsafe.Pointer {
	if group := t.space.selected; group >= 0 {
		if s, hint := &t.shards[group], t.hint(); s.frozen == nil && hint < s.entries.Len {
			return unsafe.Add(s.entries.Base, uintptr(hint)*t.entrySize)
		}
	}
	return nil
}

// slotHash returns an entry's hash within its shard. It uses the half of the key's hash that does
// not choose the key group.
func (t *table) slotHash(keyHash uint64, ns unsafe.Pointer) uint32 {
	if t.ns.hash == nil {
		return uint32(keyHash)
	}
	return uint32(keyHash) ^ uint32(t.ns.hash(ns)>>32)
}

// markChanged notes a change to an entry of the current key.
func (t *table) markChanged(m *marks) {
	if m.interval != t.space.interval {
		t.markFirstChange(m)
	}
}

func (t *table) markFirstChange(m *marks) {
	s := &t.shards[t.space.selected]
	s.changed.set(s.positionOf(unsafe.Pointer(m)))
	m.interval = t.space.interval
}

// add makes the place of the current entry, which the caller gives its key and namespace.
func (t *table) add() unsafe.Pointer {
	s := t.shard()
	if s.full() {
		t.grow(s)
	}
	e := s.insert(t.slotHash(t.space.hash, t.currentNS))
	t.count++
	if s.partial {
		t.layout.marksOf(e).flags = stored
	}
	t.last, t.lastSelection = e, t.space.selection
	return e
}

// grow makes room for one more entry.
func (t *table) grow(s *shard) {
	slots := len(s.index)
	n := s.entries.Len + 1
	// Entries with pointers are costly to copy while the collector runs, and are the smaller part of
	// their state. So unless memory is on a budget, they get twice the room.
	if n > s.entries.Cap && len(t.pointers) > 0 && t.space.budget == 0 {
		t.bytes += s.reserveEntries(2 * n)
	}
	t.bytes += s.reserve(n)
	if slots > 0 && len(s.index) > slots {
		t.space.limits.Cross(threshold.IndexGrown)
	}
}

// remove deletes the current value, given its cached entry or nil. The entry stays until its shard is
// compacted, and as a tombstone for as long as the base may hold a value.
func (t *table) remove(e unsafe.Pointer) {
	s := t.shard()
	if e == nil {
		if s.partial {
			t.markChanged(t.layout.marksOf(t.insert()))
		}
		return
	}
	m := t.layout.marksOf(e)
	if m.flags&live == 0 {
		return
	}
	if t.layout.value.Size > 0 {
		t.layout.value.Zero(t.layout.valueOf(e))
	}
	m.flags &^= live
	t.markChanged(m)
	s.dead++
	t.deletes = true
	// Until a flush has reached the store, only the cache knows of the deletes in it.
	if s.needsCompaction(t.space.limits.MinDead) && (!s.partial || !t.space.cutting()) {
		t.compact(s)
	}
}

// compact compacts the shard of the current key.
func (t *table) compact(s *shard) {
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
	t.count -= s.entries.Len
	t.bytes -= s.bytes()
	s.compact(n, keepTombstones)
	t.releaseStrings(s)
	t.count += s.entries.Len
	t.bytes += s.bytes()
	t.forgetLast()
}

// forgetLast is called when entries have moved or gone.
func (t *table) forgetLast() {
	t.last, t.lastSelection = nil, 0
	t.rearrangements++
}

// read returns the store's value for the current entry, valid until the next read.
func (t *table) read() ([]byte, bool) {
	s := t.space
	s.scratch = t.appendCurrentKey(s.scratch[:0])
	return s.read(s.scratch)
}

// readThrough caches the current entry from the store.
func (t *table) readThrough() unsafe.Pointer {
	t.ahead.asked++
	return t.admit(t.read())
}

// admit caches what the store has for the current entry.
func (t *table) admit(raw []byte, ok bool) unsafe.Pointer {
	e := t.insert()
	if m := t.layout.marksOf(e); !ok {
		m.flags = 0
	} else if t.decode(raw, t.layout.valueOf(e)) {
		m.flags |= live
	}
	return e
}

// decode decodes a stored value, or fails the task.
func (t *table) decode(raw []byte, value unsafe.Pointer) (ok bool) {
	err := t.values.Decode(raw, value)
	if err != nil {
		t.fail(err)
	}
	return err == nil
}

// appendKey appends an entry's stored key. It may be called from any goroutine.
func (t *table) appendKey(dst []byte, group int, key, ns unsafe.Pointer) []byte {
	dst = t.appendPrefix(dst, group)
	if t.ns.time != nil {
		dst = t.ns.time(dst, ns)
	}
	return t.ns.suffix(t.space.keys.Append(dst, key), ns)
}

func (t *table) appendCurrentKey(dst []byte) []byte {
	return t.appendKey(dst, t.space.selected, t.space.currentKey, t.currentNS)
}

func (t *table) appendPrefix(dst []byte, group int) []byte {
	return snapshot.AppendPrefix(dst, t.space.Range.Start+group, t.id)
}

// encode returns an entry in its stored form, which lies in *scratch. An entry without a value is
// a delete. It may be called from any goroutine.
func (t *table) encode(scratch *[]byte, group int, e unsafe.Pointer) (statebackend.Entry, error) {
	buf := t.appendKey((*scratch)[:0], group, e, t.layout.nsOf(e))
	n := len(buf)
	isLive := t.layout.marksOf(e).flags&live != 0
	if isLive {
		var err error
		buf, err = t.values.Append(buf, t.layout.valueOf(e))
		if err != nil {
			return statebackend.Entry{}, EncodeError{t.wrap(err)}
		}
	}
	*scratch = buf
	return statebackend.Entry{Key: buf[:n], Value: buf[n:], Delete: !isLive}, nil
}

// An EncodeError says that a value cannot be stored. No later checkpoint would fare better.
type EncodeError struct{ error }

func (e EncodeError) Unwrap() error { return e.error }

func (t *table) wrap(err error) error { return fmt.Errorf("state %q: %w", t.name, err) }

func (t *table) fail(err error) { t.space.Fail(t.wrap(err)) }

func (t *table) open(groups int, partial bool) {
	t.shards = make([]shard, groups)
	for i := range t.shards {
		t.shards[i] = shard{layout: t.layout, partial: partial}
	}
}

func (t *table) evict(group int) error {
	s := &t.shards[group]
	if len(s.index) == 0 {
		return nil
	}
	if s.frozen != nil && !s.frozen.over.Load() {
		t.space.limits.Cross(threshold.FrozenShardEvicted)
	}
	for i := range s.entries.Len {
		if s.isLive(i) && s.differs(i) || s.isTombstone(i) {
			e, err := t.encode(&t.space.scratch, group, s.at(i))
			if err == nil {
				err = t.space.writeBack(e)
			}
			if err != nil {
				return err
			}
		}
	}
	t.count -= s.entries.Len
	t.bytes -= s.bytes()
	t.forgetLast()
	*s = shard{layout: t.layout, partial: s.partial || s.entries.Len > 0}
	return nil
}

// spill evicts the current key's shard of this table alone, if that has outgrown the whole budget.
// One call of the user's code can touch any number of entries of a map or a list, and the space is
// trimmed only between calls. Nothing may point into the table.
func (t *table) spill() {
	space := t.space
	t.accesses++
	if space.budget == 0 || t.accesses%space.limits.TrimPeriod != 0 || t.count == 0 {
		return
	}
	t.sample()
	if s := t.shard(); s.bytes()+int64(t.indirect.average*float64(s.entries.Len)) > space.budget {
		space.limits.Cross(threshold.TableSpilled)
		if err := space.evict(space.selected, space.tables[t.id:t.id+1]); err != nil {
			space.Fail(err)
		}
	}
}

func (t *table) load(k snapshot.Key, restored statebackend.Entry) error {
	if !t.ns.parse(&k, t.currentNS) {
		return t.wrap(snapshot.ErrBadKey)
	}
	e := t.cached()
	if restored.Delete {
		t.remove(e)
		return nil
	}
	if e == nil {
		e = t.insert()
	}
	m := t.layout.marksOf(e)
	m.flags |= live
	t.markChanged(m)
	t.layout.value.Zero(t.layout.valueOf(e))
	if err := t.values.Decode(restored.Value, t.layout.valueOf(e)); err != nil {
		return t.wrap(err)
	}
	return nil
}
