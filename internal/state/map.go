package state

import (
	"bytes"
	"fmt"
	"iter"

	"github.com/weir/weir/internal/base/threshold"
	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/internal/codec"
	"github.com/weir/weir/statebackend"
)

// Maps holds an ordered map for each key. The entries live in the store, which
// keeps them in order, and not in the cache.
type Maps[K, E comparable, V any] struct {
	space   *Space[K]
	name    string
	id      uint16
	entries *codec.Key[E]
	values  *codec.Codec[V]

	buf []byte
	// value lets the codec take an address without an allocation.
	value V
	one   [1]statebackend.Entry
	// writes counts the writes, and lastWritten is the key of the last. They tell an iteration
	// whether its page is stale.
	writes      int
	lastWritten []byte
}

// NewMaps declares a state of maps.
func NewMaps[E comparable, V any, K comparable](s *Space[K], name string) *Maps[K, E, V] {
	m := &Maps[K, E, V]{space: s, name: name}
	d := snapshot.State{Name: name, Kind: snapshot.MapState}
	var err error
	m.entries, err = codec.ForKey[E]()
	if err != nil {
		s.mistakes = append(s.mistakes, m.wrap(err))
	} else {
		d.Entry = new(m.entries.Schema())
		d.UpgradeEntry = m.entries.UpgradeOrdered
	}
	m.values, d.Value = codecFor[V](&s.space, name)
	d.UpgradeValue = m.values.Upgrade
	m.id = s.declare(d, m)
	return m
}

// Suffix returns the stored form of a map's key, which names it to [Expiry].
func (m *Maps[K, E, V]) Suffix(e E) string { return string(m.entries.AppendOrdered(nil, e)) }

func (m *Maps[K, E, V]) appendPrefix(dst []byte) []byte {
	s := m.space
	return s.keys.Append(snapshot.AppendPrefix(dst, s.Range.Start+s.currentGroup(), m.id), s.key)
}

func (m *Maps[K, E, V]) storedKey(e E) []byte {
	m.buf = m.entries.AppendOrdered(m.appendPrefix(m.buf[:0]), e)
	return m.buf
}

// Get returns a copy of an entry's value.
func (m *Maps[K, E, V]) Get(e E) (v V, ok bool) {
	if raw, ok := m.space.read(m.storedKey(e)); ok {
		return m.decode(raw)
	}
	return v, false
}

func (m *Maps[K, E, V]) decode(raw []byte) (v V, ok bool) {
	if err := m.values.Decode(raw, &m.value); err != nil {
		m.space.Fail(m.wrap(err))
		return v, false
	}
	return m.value, true
}

// Put stores a copy of v.
func (m *Maps[K, E, V]) Put(e E, v V) {
	n := len(m.storedKey(e))
	m.value = v
	buf, err := m.values.Append(m.buf, &m.value)
	if err != nil {
		m.space.Fail(m.wrap(err))
		return
	}
	m.buf = buf
	m.write(statebackend.Entry{Key: buf[:n], Value: buf[n:]})
}

// Delete removes an entry.
func (m *Maps[K, E, V]) Delete(e E) { m.write(statebackend.Entry{Key: m.storedKey(e), Delete: true}) }

// DeleteSuffix removes the entry with this [Maps.Suffix].
func (m *Maps[K, E, V]) DeleteSuffix(suffix string) {
	m.buf = append(m.appendPrefix(m.buf[:0]), suffix...)
	m.write(statebackend.Entry{Key: m.buf, Delete: true})
}

func (m *Maps[K, E, V]) write(e statebackend.Entry) {
	m.writes++
	m.lastWritten = append(m.lastWritten[:0], e.Key...)
	m.one[0] = e
	if err := m.space.write(m.one[:]); err != nil {
		m.space.Fail(err)
	}
}

// From yields the entries in order, from the given key on, or all if it is nil.
// The map may be changed meanwhile; each step sees it as it is then.
func (m *Maps[K, E, V]) From(start *E) iter.Seq2[E, V] {
	return func(yield func(E, V) bool) {
		const maxPage = 512
		firstPage := m.space.limits.MapPage
		lo := m.appendPrefix(nil)
		prefix, hi := len(lo), successor(lo)
		if start != nil {
			lo = m.entries.AppendOrdered(lo, *start)
		}
		var buffer batch
		for size, more := firstPage, true; more; {
			page := m.space.scan(lo, hi, size, &buffer)
			more = len(page) == size
			size = min(2*size, maxPage)
			if more {
				m.space.limits.Cross(threshold.MapPageFilled)
			}
			for _, stored := range page {
				e, _, err := m.entries.DecodeOrdered(stored.Key[prefix:])
				if err != nil {
					m.space.Fail(m.wrap(err))
					return
				}
				writes := m.writes
				if v, ok := m.decode(stored.Value); !ok || !yield(e, v) {
					return
				}
				lo = append(append(lo[:0], stored.Key...), 0)
				// One write to the current entry, the usual case, leaves the page good.
				if n := m.writes - writes; n > 1 || n == 1 && !bytes.Equal(m.lastWritten, stored.Key) {
					more, size = true, firstPage
					break
				}
			}
		}
	}
}

// successor returns the first key after all that have this prefix. A prefix
// never consists of 0xFF alone, since key groups stop at 0x7FFF.
func successor(prefix []byte) []byte {
	n := len(prefix)
	for prefix[n-1] == 0xFF {
		n--
	}
	next := bytes.Clone(prefix[:n])
	next[n-1]++
	return next
}

func (m *Maps[K, E, V]) wrap(err error) error { return fmt.Errorf("state %q: %w", m.name, err) }

func (m *Maps[K, E, V]) load(k snapshot.Key, e statebackend.Entry) error {
	m.buf = append(m.appendPrefix(m.buf[:0]), k.Suffix...)
	m.one[0] = statebackend.Entry{Key: m.buf, Value: e.Value, Delete: e.Delete}
	return m.space.write(m.one[:])
}

// The other methods of table have nothing to do, since maps are not cached.

func (*Maps[K, E, V]) open(int, bool)          {}
func (*Maps[K, E, V]) footprint() int64        { return 0 }
func (*Maps[K, E, V]) evict(int, *batch) error { return nil }
func (*Maps[K, E, V]) freeze() (frozen, error) { return frozen{}, nil }
func (*Maps[K, E, V]) markStored()             {}
