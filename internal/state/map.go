package state

import (
	"fmt"

	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/internal/codec"
	"github.com/weir/weir/internal/keygroup"
)

// Maps holds an ordered map for each key. Each entry of a map is an entry of a hashed table, so an
// access costs what it does for any other state. Order is worked out only for an iteration; see
// [order].
type Maps[K, E comparable, V any] struct {
	*Table[K, E, V]
	entries *codec.Key[E]
	// orders is by key group. Each is nil until an iteration needs it.
	orders []*order[K, E]
	// cursors are kept for reuse. There is one for each iteration that is under way at a time.
	cursors []*cursor[K, E, V]
}

// NewMaps declares a state of maps.
func NewMaps[E comparable, V any, K comparable](s *Space[K], name string) *Maps[K, E, V] {
	d, values := describe[V](&s.space, name, snapshot.MapState)
	m := declareMaps[E, V](s, d, values)
	m.cloner = clonerOf(values)
	return m
}

// NewPackedMaps is like NewMaps, for values that are stored as an S but kept as a V. They are not
// copied, and so must not be changed in place.
func NewPackedMaps[E comparable, S, V any, K comparable](s *Space[K], name string, packing Packing[V]) *Maps[K, E, V] {
	d, _ := describe[S](&s.space, name, snapshot.MapState)
	return declareMaps[E](s, d, packing)
}

func declareMaps[E comparable, V any, K comparable](s *Space[K], d snapshot.State, values Packing[V]) *Maps[K, E, V] {
	entries, err := codec.ForKey[E]()
	if err != nil {
		s.mistakes = append(s.mistakes, fmt.Errorf("state %q: %w", d.Name, err))
	} else {
		d.Entry = new(entries.Schema())
		d.UpgradeEntry = entries.UpgradeOrdered
	}
	hasher := keygroup.NewHasher(entries)
	ns := namespace[E]{
		hash:   hasher.Hash,
		suffix: entries.AppendOrdered,
		parse: func(k *snapshot.Key) (E, bool) {
			e, rest, err := entries.DecodeOrdered(k.Suffix)
			return e, err == nil && len(rest) == 0
		},
	}
	m := &Maps[K, E, V]{Table: declareTable(s, d, ns, values), entries: entries}
	s.tables[m.id] = m
	return m
}

// Suffix returns the stored form of a map's key, which names it to [Expiry].
func (m *Maps[K, E, V]) Suffix(e E) string { return string(m.entries.AppendOrdered(nil, e)) }

// Get returns a copy of an entry's value.
func (m *Maps[K, E, V]) Get(e E) (v V, ok bool) {
	cached := m.count
	if p := m.Table.Get(e); p != nil {
		v, ok = m.Clone(*p), true
	}
	if m.count > cached {
		// The entry has been read from the store.
		m.noteCached(e)
		m.spill()
	}
	return v, ok
}

// Put stores a copy of v.
func (m *Maps[K, E, V]) Put(e E, v V) {
	cached := m.count
	if m.Table.Put(e, m.Clone(v)) {
		return
	}
	if m.count > cached && m.belowFloor(e) {
		m.last.flags &^= stored // So an entry that passes through a queue leaves no tombstone.
	}
	m.noteCached(e)
	m.spill()
}

// Delete removes an entry.
func (m *Maps[K, E, V]) Delete(e E) {
	m.Table.Delete(e)
	m.dropStaleOrder()
	m.spill()
}

// DeleteSuffix removes the entry with this [Maps.Suffix].
func (m *Maps[K, E, V]) DeleteSuffix(suffix string) {
	e, ok := m.ns.parse(&snapshot.Key{Suffix: BytesOf(suffix)})
	if !ok {
		m.space.Fail(m.wrap(snapshot.ErrBadKey))
		return
	}
	m.Delete(e)
}

func (m *Maps[K, E, V]) open(groups int, partial bool) {
	m.Table.open(groups, partial)
	m.orders = make([]*order[K, E], groups)
}

func (m *Maps[K, E, V]) footprint() int64 {
	bytes := m.Table.footprint()
	for _, o := range m.orders {
		if o != nil {
			bytes += o.footprint()
		}
	}
	return bytes
}

func (m *Maps[K, E, V]) evict(group int) error {
	m.orders[group] = nil
	return m.Table.evict(group)
}
