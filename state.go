package weir

import (
	"errors"
	"iter"
	"slices"
	"strconv"

	"github.com/weir/weir/internal/state"
)

// A Value is a state with one value for each key. Like all keyed state, it acts
// on the key of the current record or timer, and package codec must accept V.
// Only one from [NewValue] can be used.
type Value[V any] struct {
	value *state.Value[V]
	// lend repeats the value's, which makes Get just small enough to be inlined.
	lend func() *V
	ttl  *lifetime
}

// mustBeMade explains what would otherwise be a nil dereference inside this package.
func mustBeMade(made bool) {
	if !made {
		panic(errNotMade)
	}
}

var errNotMade = errors.New("a state, timer or metric is used that was never made; set the processor's field to the result of weir.NewValue, weir.NewTimer or their kin")

// NewValue declares a value. Its name is its identity within the operator.
func NewValue[V any, K comparable, O any](s *Setup[K, O], name string, options ...StateOption) Value[V] {
	value := state.NewValue[V](s.keyed.Space, stateName(s, name))
	v := Value[V]{value, value.Lend, newLifetime(s, name, options, func(string) { value.Delete() }, nil)}
	makeQueryable(s, name, options, func() (V, bool, error) {
		value, ok := v.Lookup()
		return value, ok, nil
	})
	return v
}

// Get returns the value, which is zero if there is none. It is not a copy: what
// it points to is the state, and may be changed until the current call returns.
func (v Value[V]) Get() (value V) {
	// With mustBeMade, or a result in the last return, this would be too large to be inlined.
	if v.lend == nil {
		panic(errNotMade)
	}
	if p := v.lend(); p != nil {
		return *p
	}
	return
}

// Lookup is like Get, and reports whether there is a value.
func (v Value[V]) Lookup() (value V, ok bool) {
	mustBeMade(v.value != nil)
	if p := v.lend(); p != nil {
		return *p, true
	}
	return value, false
}

// Set stores a value. What that points to belongs to the state from then on.
func (v Value[V]) Set(value V) {
	mustBeMade(v.value != nil)
	v.value.Put(value)
	if v.ttl != nil {
		v.ttl.written("")
	}
}

// Clear removes the value.
func (v Value[V]) Clear() {
	mustBeMade(v.value != nil)
	v.value.Delete()
	v.ttl.removed("")
}

// An Accumulator is a state that folds what is added to it, of type T, into one
// value for each key, of type A.
type Accumulator[T, A any] struct {
	value Value[A]
	add   func(acc A, started bool, v T) A
}

// NewAggregating declares an accumulator that starts as the zero A. add may
// change acc in place.
func NewAggregating[T, A any, K comparable, O any](s *Setup[K, O], name string, add func(acc A, v T) A, options ...StateOption) Accumulator[T, A] {
	return Accumulator[T, A]{NewValue[A](s, name, options...), func(acc A, _ bool, v T) A { return add(acc, v) }}
}

// NewReducing declares an accumulator that starts as the first value added.
// reduce must change neither of its arguments.
func NewReducing[T any, K comparable, O any](s *Setup[K, O], name string, reduce func(acc, v T) T, options ...StateOption) Accumulator[T, T] {
	return Accumulator[T, T]{NewValue[T](s, name, options...), func(acc T, started bool, v T) T {
		if !started {
			return v
		}
		return reduce(acc, v)
	}}
}

// Add folds v in, and returns the result.
func (a Accumulator[T, A]) Add(v T) A {
	acc, started := a.value.Lookup()
	acc = a.add(acc, started, v)
	a.value.Set(acc)
	return acc
}

// Get returns the result, which is zero if nothing has been added.
func (a Accumulator[T, A]) Get() A { return a.value.Get() }

// Lookup is like Get, and reports whether anything has been added.
func (a Accumulator[T, A]) Lookup() (A, bool) { return a.value.Lookup() }

// Clear starts over.
func (a Accumulator[T, A]) Clear() { a.value.Clear() }

// A List is a state with a list for each key. An append costs the same however
// long the list is.
type List[V any] struct {
	lists interface {
		Append(list int64, v V) int64
		Bounds(list int64) (first, next int64)
		All(list int64) iter.Seq[V]
		DropBefore(list, index int64)
		Replace(list int64, items []V)
	}
	ttl *lifetime
}

// NewList declares a list. With a time to live, items expire from the front:
// one lives at least as long as those before it.
func NewList[V any, K comparable, O any](s *Setup[K, O], name string, options ...StateOption) List[V] {
	l := &List[V]{lists: state.NewLists[V](s.keyed.Space, stateName(s, name))}
	l.ttl = newLifetime(s, name, options, func(entry string) {
		index, _ := strconv.ParseInt(entry, 10, 64) // listEntry has written it.
		// A deadline given at a restore may be for an item that had been cleared.
		if _, next := l.lists.Bounds(0); index < next {
			l.dropBefore(index + 1)
		}
	}, func() (entries []string) {
		for i, next := l.lists.Bounds(0); i < next; i++ {
			entries = append(entries, listEntry(i))
		}
		return entries
	})
	makeQueryable(s, name, options, func() ([]V, bool, error) {
		if l.Len() > maxAnswer {
			return nil, false, errLargeAnswer
		}
		return slices.Collect(l.lists.All(0)), l.Len() > 0, nil
	})
	return *l
}

func listEntry(index int64) string { return strconv.FormatInt(index, 10) }

// Append adds a copy of v at the end.
func (l List[V]) Append(v V) {
	mustBeMade(l.lists != nil)
	index := l.lists.Append(0, v)
	if l.ttl != nil {
		l.ttl.expiry.Extend(listEntry(index), max(l.ttl.deadline(), l.ttl.expiry.Deadline(listEntry(index-1))))
	}
}

// Len returns the number of items.
func (l List[V]) Len() int {
	mustBeMade(l.lists != nil)
	first, next := l.lists.Bounds(0)
	return int(next - first)
}

// All yields copies of the items, oldest first, without those appended meanwhile.
func (l List[V]) All() iter.Seq[V] {
	mustBeMade(l.lists != nil)
	return l.lists.All(0)
}

// Clear removes all items.
func (l List[V]) Clear() { l.dropBefore(state.Never) }

// Replace makes copies of items the list's only ones.
func (l List[V]) Replace(items []V) {
	mustBeMade(l.lists != nil)
	if l.ttl == nil {
		l.lists.Replace(0, items)
		return
	}
	l.Clear()
	for _, v := range items {
		l.Append(v)
	}
}

func (l List[V]) dropBefore(index int64) {
	mustBeMade(l.lists != nil)
	for i, next := l.lists.Bounds(0); l.ttl != nil && i < min(index, next); i++ {
		l.ttl.removed(listEntry(i))
	}
	l.lists.DropBefore(0, index)
}

// An OrderedMap is a state with a map for each key. An access costs one entry,
// however many there are. Values go in and come out as copies.
type OrderedMap[E comparable, V any] struct {
	maps interface {
		Get(E) (V, bool)
		Put(E, V)
		Delete(E)
		From(*E) iter.Seq2[E, V]
		Suffix(E) string
	}
	ttl *lifetime
}

// NewOrderedMap declares a map. E is any type that [KeyBy] accepts as a key.
func NewOrderedMap[E comparable, V any, K comparable, O any](s *Setup[K, O], name string, options ...StateOption) OrderedMap[E, V] {
	maps := state.NewMaps[E, V](s.keyed.Space, stateName(s, name))
	makeQueryable(s, name, options, func() (map[E]V, bool, error) {
		all := map[E]V{}
		for e, v := range maps.From(nil) {
			all[e] = v
			if len(all) > maxAnswer {
				return nil, false, errLargeAnswer
			}
		}
		return all, len(all) > 0, nil
	})
	return OrderedMap[E, V]{maps, newLifetime(s, name, options, maps.DeleteSuffix, nil)}
}

// Get returns an entry's value, which is zero if there is none.
func (m OrderedMap[E, V]) Get(e E) V {
	v, _ := m.Lookup(e)
	return v
}

// Lookup is like Get, and reports whether there is such an entry.
func (m OrderedMap[E, V]) Lookup(e E) (V, bool) {
	mustBeMade(m.maps != nil)
	return m.maps.Get(e)
}

// Set stores an entry.
func (m OrderedMap[E, V]) Set(e E, v V) {
	mustBeMade(m.maps != nil)
	m.maps.Put(e, v)
	if m.ttl != nil {
		m.ttl.written(m.maps.Suffix(e))
	}
}

// Delete removes an entry.
func (m OrderedMap[E, V]) Delete(e E) {
	mustBeMade(m.maps != nil)
	m.maps.Delete(e)
	if m.ttl != nil {
		m.ttl.removed(m.maps.Suffix(e))
	}
}

// All yields the entries in order: numbers by value, strings by their bytes,
// structs field by field. The map may be changed meanwhile.
func (m OrderedMap[E, V]) All() iter.Seq2[E, V] {
	mustBeMade(m.maps != nil)
	return m.maps.From(nil)
}

// From is like All, but starts at e, or at the first entry after it.
func (m OrderedMap[E, V]) From(e E) iter.Seq2[E, V] {
	mustBeMade(m.maps != nil)
	return m.maps.From(&e)
}

// Clear removes all entries.
func (m OrderedMap[E, V]) Clear() {
	for e := range m.All() {
		m.Delete(e)
	}
}
