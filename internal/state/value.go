package state

import "github.com/weir/weir/internal/base/apart"

// A Value is a table of one value for each key, as user code sees it: without
// the type of the key. A write that follows a read seldom takes a call or a lookup.
type Value[V any] struct {
	// Lend returns the value, or nil. If user code could change it in place, it
	// counts as written, so the result does not depend on evictions.
	Lend func() *V
	put  func(V)
	// Delete removes the value.
	Delete func()

	// value and marks point into the entry that was lent last. They are valid while selection equals
	// the space's. It is zero unless the entry has been marked as changed in this interval.
	value     *V
	marks     *marks
	selection uint64
	space     *Core
}

// NewValue declares a state with one value for each key.
func NewValue[V any, K comparable](s *Space[K], name string) *Value[V] {
	t, v := NewValues[V](s, name), apart.New[Value[V]]()
	v.space = &s.Core
	v.Lend = func() *V {
		e := (*entry[K, none, V])(t.core.hinted())
		if e == nil || e.key != s.key {
			e = lookup(t, none{}, true)
			if e == nil {
				return nil
			}
		}
		v.value = &e.value
		v.marks = &e.marks
		v.selection = s.selection
		// The first write in an interval goes through the table, which marks the entry as changed.
		if e.interval != s.interval {
			v.selection = 0
		}
		if e.flags&live == 0 {
			return nil
		}
		if t.core.cloner != nil {
			t.core.markChanged(&e.marks)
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
	if v.selection != v.space.selection {
		v.put(value)
		return
	}
	*v.value = value
	v.marks.flags |= live
}
