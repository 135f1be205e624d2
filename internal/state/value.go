package state

import "github.com/weir/weir/internal/base/apart"

// A Value is a table of one value for each key, as user code sees it: without
// the type of the key. A write that follows a read takes no call and no lookup.
type Value[V any] struct {
	// Lend returns the value, or nil. If user code could change it in place, it
	// counts as written, so the result does not depend on evictions.
	Lend func() *V
	put  func(V)
	// Delete removes the value.
	Delete func()

	// value and flags point into the entry that was lent last, and changed to the word in which bit
	// marks it. They are valid while selection equals the space's, which activeSelection points to.
	value           *V
	flags           *flags
	changed         *uint64
	bit             uint64
	selection       uint64
	activeSelection *uint64
}

// NewValue declares a state with one value for each key.
func NewValue[V any, K comparable](s *Space[K], name string) *Value[V] {
	t, v := NewValues[V](s, name), apart.New[Value[V]]()
	v.activeSelection = &s.selection
	v.Lend = func() *V {
		e := t.hinted(none{})
		if e == nil {
			e = t.fetch(none{})
			if e == nil {
				return nil
			}
		}
		v.value = &e.value
		v.flags = &e.flags
		shard := &t.shards[s.selected]
		word, bit := locate(shard.positionOf(e))
		v.changed = &shard.changed[word]
		v.bit = bit
		v.selection = s.selection
		if e.flags&live == 0 {
			return nil
		}
		if t.cloner != nil {
			*v.changed |= bit
		}
		return &e.value
	}
	v.put = func(value V) { t.Put(none{}, value) }
	v.Delete = func() {
		v.selection = 0
		t.Delete(none{})
	}
	return v
}

// Put sets the value.
func (v *Value[V]) Put(value V) {
	if v.selection != *v.activeSelection {
		v.put(value)
		return
	}
	*v.value = value
	*v.flags |= live
	*v.changed |= v.bit
}
