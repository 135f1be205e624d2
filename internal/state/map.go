package state

import (
	"fmt"
	"iter"
	"reflect"
	"unsafe"

	"github.com/weir/weir/internal/base/erased"
	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/internal/codec"
	"github.com/weir/weir/internal/keygroup"
)

// Maps holds an ordered map for each key. Each entry of a map is an entry of a hashed table, so an
// access costs what it does for any other state. Order is worked out only for an iteration; see
// [order].
type Maps[K, E comparable, V any] struct {
	table *Table[K, E, V]
	state *mapState
}

// A mapState is [Maps] without its types. A map's key is the table's namespace.
type mapState struct {
	*table
	entries *codec.KeyPlan
	// orders is by key group. Each is nil until an iteration needs it.
	orders []*order
	// cursors are kept for reuse. There is one for each iteration that is under way at a time.
	cursors []*cursor
}

// NewMaps declares a state of maps.
func NewMaps[E comparable, V any, K comparable](s *Space[K], name string) *Maps[K, E, V] {
	d, values := s.describe(name, snapshot.MapState, erased.TypeFor[V]())
	return declareMaps[E, V](s, d, values)
}

// NewPackedMaps is like NewMaps, for values that are stored as an S but kept as a V. They are not
// copied, and so must not be changed in place.
func NewPackedMaps[E comparable, S, V any, K comparable](s *Space[K], name string, packing Packing[V]) *Maps[K, E, V] {
	d, _ := s.describe(name, snapshot.MapState, erased.TypeFor[S]())
	return declareMaps[E, V](s, d, &untypedPacking[V]{packing})
}

func declareMaps[E comparable, V any, K comparable](s *Space[K], d snapshot.State, values packing) *Maps[K, E, V] {
	state := new(mapState)
	ns := state.describeEntries(&s.Core, &d, reflect.TypeFor[E]())
	t := declareTable[E, V](s, d, ns, values)
	state.table = &t.core
	s.tables[t.core.id] = state
	return &Maps[K, E, V]{t, state}
}

// describeEntries adds the type of the maps' keys to their declaration, and returns their namespace.
func (m *mapState) describeEntries(s *Core, d *snapshot.State, key reflect.Type) namespace {
	entries, err := codec.NewKeyPlan(key)
	if err != nil {
		s.mistakes = append(s.mistakes, fmt.Errorf("state %q: %w", d.Name, err))
		return namespace{}
	}
	m.entries = entries
	d.Entry = new(entries.Schema())
	d.UpgradeEntry = entries.UpgradeOrdered
	hasher := keygroup.NewHasher(entries)
	return namespace{
		hash:   hasher.Hash,
		suffix: entries.AppendOrdered,
		parse: func(k *snapshot.Key, ns unsafe.Pointer) bool {
			rest, err := entries.DecodeOrdered(k.Suffix, ns)
			return err == nil && len(rest) == 0
		},
	}
}

// Suffix returns the stored form of a map's key, which names it to [Expiry].
func (m *Maps[K, E, V]) Suffix(e E) string {
	return string(m.state.entries.AppendOrdered(nil, unsafe.Pointer(&e)))
}

// Get returns a copy of an entry's value.
func (m *Maps[K, E, V]) Get(e E) (v V, ok bool) {
	cached := m.state.count
	if p := m.table.Get(e); p != nil {
		v, ok = m.table.Clone(*p), true
	}
	if m.state.count > cached {
		// The entry has been read from the store.
		m.state.noteCached()
		m.state.spill()
	}
	return v, ok
}

// Put stores a copy of v.
func (m *Maps[K, E, V]) Put(e E, v V) {
	cached := m.state.count
	if m.table.Put(e, m.table.Clone(v)) {
		return
	}
	m.table.ns = e
	if m.state.count > cached {
		m.state.noteInserted()
	}
	m.state.noteCached()
	m.state.spill()
}

// Delete removes an entry.
func (m *Maps[K, E, V]) Delete(e E) {
	m.table.ns = e
	m.state.delete()
}

// DeleteSuffix removes the entry with this [Maps.Suffix].
func (m *Maps[K, E, V]) DeleteSuffix(suffix string) { m.state.deleteSuffix(suffix) }

// From yields the entries in order, from the given key on, or all if it is nil.
// The map may be changed meanwhile; each step sees it as it is then.
func (m *Maps[K, E, V]) From(start *E) iter.Seq2[E, V] {
	return func(yield func(E, V) bool) {
		c := m.state.openCursor(unsafe.Pointer(start))
		for more := true; more; {
			cached, stored, ok := c.next()
			if e := (*entry[K, E, V])(cached); e != nil {
				more = yield(e.ns, m.table.Clone(e.value))
				continue
			}
			var v V
			if ok {
				v, ok = decode[V](m.state.table, stored)
			}
			more = ok && yield(m.table.ns, v)
		}
		m.state.cursors = append(m.state.cursors, c)
	}
}

// delete removes the current entry.
func (m *mapState) delete() {
	m.remove(m.cached())
	m.dropStaleOrder()
	m.spill()
}

func (m *mapState) deleteSuffix(suffix string) {
	if m.ns.parse(&snapshot.Key{Suffix: BytesOf(suffix)}, m.currentNS) {
		m.delete()
	} else {
		m.fail(snapshot.ErrBadKey)
	}
}

func (m *mapState) open(groups int, partial bool) {
	m.table.open(groups, partial)
	m.orders = make([]*order, groups)
}

func (m *mapState) footprint() int64 {
	bytes := m.table.footprint()
	for _, o := range m.orders {
		if o != nil {
			bytes += o.footprint()
		}
	}
	return bytes
}

func (m *mapState) evict(group int) error {
	m.orders[group] = nil
	return m.table.evict(group)
}
