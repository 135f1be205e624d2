package table

import (
	"github.com/weir/weir"
	"github.com/weir/weir/codec"
)

// A Change sets the row of a key, or deletes it.
type Change[K comparable, V any] struct {
	Key K
	// Row is ignored in a delete that goes into a table. In one that comes out, it is the row that was deleted.
	Row     V
	Deleted bool
}

// A Table is rows of type V, each under a key of type K, which is any type that [weir.KeyBy] accepts.
// Any number of queries can read it.
type Table[K comparable, V any] struct {
	// All updates of a key come from one subtask, in order. Operators read them through a forward edge
	// or by a key, and so get them in that order too.
	updates weir.Stream[update[K, V]]
	// helper is the operator with state that comes before the one that emits the updates, if there is one.
	helper *helper
}

// An update takes a key from one version to the next. It carries the old one, so that the operators
// downstream need no copy of the table to take it back.
type update[K comparable, V any] struct {
	Key      K
	Old, New version[V]
}

func (u update[K, V]) key() K { return u.Key }

// A version is a row, or its absence.
type version[V any] struct {
	Row    V
	Exists bool
}

func versionOf[V any](row V, exists bool) version[V] { return version[V]{row, exists} }

// mapVersion applies f to the row, if there is one.
func mapVersion[V, W any](v version[V], f func(V) W) version[W] {
	if !v.Exists {
		return version[W]{}
	}
	return version[W]{f(v.Row), true}
}

// pointer returns the row, or nil.
func (v version[V]) pointer() *V {
	if !v.Exists {
		return nil
	}
	return &v.Row
}

// store makes v the current key's value. An absent row leaves no state.
func (v version[V]) store(state weir.Value[V]) {
	if v.Exists {
		state.Set(v.Row)
	} else {
		state.Clear()
	}
}

func (t Table[K, V]) keyed() weir.KeyedStream[K, update[K, V]] {
	return weir.KeyBy(t.updates, update[K, V].key)
}

// A processor is a function as a [weir.Processor].
type processor[K comparable, I, O any] func(*weir.Context[K, O], I) error

func (f processor[K, I, O]) Process(c *weir.Context[K, O], v I) error { return f(c, v) }

// FromChanges returns the table of each key's latest change. Its name is its identity in checkpoints.
//
// Latest means the last to arrive, so the changes of one key must come from one split. They stay in
// order on the way, as [weir.Scope.RequireOrder] describes.
func FromChanges[K comparable, V any](changes weir.Stream[Change[K, V]], name string) Table[K, V] {
	return From(changes, name, func(c Change[K, V]) Change[K, V] { return c })
}

// From is [FromChanges] for a stream whose records stand for changes.
func From[T any, K comparable, V any](s weir.Stream[T], name string, change func(T) Change[K, V]) Table[K, V] {
	byKey := weir.KeyBy(s, func(v T) K { return change(v).Key })
	return rewrite(byKey, name, inOrder, func(_ version[V], v T) version[V] {
		c := change(v)
		return versionOf(c.Row, !c.Deleted)
	})
}

// An ordering says whether a table depends on the order of each key's records.
type ordering bool

const inOrder, inAnyOrder ordering = true, false

// rewrite returns the table in which each record takes its key's row to the next version.
func rewrite[K comparable, T, V any](s weir.KeyedStream[K, T], name string, order ordering, next func(version[V], T) version[V]) Table[K, V] {
	return Table[K, V]{updates: weir.Process(s, name, func(s *weir.Setup[K, update[K, V]]) processor[K, T, update[K, V]] {
		if order == inOrder {
			s.RequireOrder()
		}
		row := weir.NewValue[V](s, "row")
		fold := newFold(s, func() version[V] { return versionOf(row.Lookup()) })
		return func(_ *weir.Context[K, update[K, V]], v T) error {
			now := versionOf(row.Lookup())
			fold.touchAt(now)
			next(now, v).store(row)
			return nil
		}
	})}
}

// Changes returns the table's changes. A key usually has at most one in a checkpoint. When many keys
// change it may have several, of which only the last is sure to be a row that the table had at some
// barrier. A sink that reads them with the job's parallelism gets each key's in order.
func (t Table[K, V]) Changes() weir.Stream[Change[K, V]] {
	return weir.Map(t.updates, func(u update[K, V]) Change[K, V] {
		if u.New.Exists {
			return Change[K, V]{Key: u.Key, Row: u.New.Row}
		}
		return Change[K, V]{Key: u.Key, Row: u.Old.Row, Deleted: true}
	})
}

// Retractions is like [Table.Changes], but deletes each row before it sets the one that replaces it.
// That suits a reader which adds rows up, and keeps none of them.
func (t Table[K, V]) Retractions() weir.Stream[Change[K, V]] {
	return weir.FlatMap(t.updates, func(u update[K, V], emit func(Change[K, V])) error {
		if u.Old.Exists {
			emit(Change[K, V]{Key: u.Key, Row: u.Old.Row, Deleted: true})
		}
		if u.New.Exists {
			emit(Change[K, V]{Key: u.Key, Row: u.New.Row})
		}
		return nil
	})
}

// Filter returns the rows for which keep is true.
func Filter[K comparable, V any](t Table[K, V], keep func(K, V) bool) Table[K, V] {
	return Table[K, V]{updates: weir.FlatMap(t.updates, func(u update[K, V], emit func(update[K, V])) error {
		u.Old.Exists = u.Old.Exists && keep(u.Key, u.Old.Row)
		u.New.Exists = u.New.Exists && keep(u.Key, u.New.Row)
		if u.Old.Exists || u.New.Exists {
			emit(u)
		}
		return nil
	})}
}

// Map returns what f makes of each row, under the same key.
func Map[K comparable, V, W any](t Table[K, V], f func(K, V) W) Table[K, W] {
	return Table[K, W]{updates: weir.Map(t.updates, func(u update[K, V]) update[K, W] {
		ofRow := func(row V) W { return f(u.Key, row) }
		return update[K, W]{u.Key, mapVersion(u.Old, ofRow), mapVersion(u.New, ofRow)}
	})}
}

// A helper is an operator that is named after its table.
type helper struct {
	suffix   string
	formerly func(name string)
	migrate  func(...codec.Migration)
}

func helperOf[T any](s weir.Stream[T], suffix string) *helper {
	return &helper{
		suffix:   suffix,
		formerly: func(name string) { s.Formerly(name) },
		migrate:  func(migrations ...codec.Migration) { s.Migrate(migrations...) },
	}
}

// Formerly gives names that the table has had, as [weir.Stream.Formerly] does.
func (t Table[K, V]) Formerly(names ...string) Table[K, V] {
	t.updates.Formerly(names...)
	if t.helper != nil {
		for _, name := range names {
			t.helper.formerly(name + t.helper.suffix)
		}
	}
	return t
}

// Migrate converts the rows that the table has stored, as [weir.Stream.Migrate] does.
func (t Table[K, V]) Migrate(migrations ...codec.Migration) Table[K, V] {
	t.updates.Migrate(migrations...)
	if t.helper != nil {
		t.helper.migrate(migrations...)
	}
	return t
}
