package table

import (
	"cmp"
	"fmt"

	"github.com/weir/weir"
)

// A Place is the key of a row in a ranking.
type Place[G comparable] struct {
	Group G
	// Rank counts from 1.
	Rank int
}

// A Ranked is a row in a ranking, with the key that it had.
type Ranked[K comparable, V any] struct {
	Key K
	Row V
}

// Top returns the n rows of each group with the highest values of by. Of two with the same value, that
// with the lower key goes first, in the order of [weir.OrderedMap.All]. It keeps all rows, since any
// may move up. Its name is its identity in checkpoints, and n must not change under that name.
func Top[G, K comparable, V any, N cmp.Ordered](g Groups[G, K, V], name string, n int, by func(V) N) Table[Place[G], Ranked[K, V]] {
	return rank(g, name, n, descending, by)
}

// Bottom is like [Top], for the lowest values.
func Bottom[G, K comparable, V any, N cmp.Ordered](g Groups[G, K, V], name string, n int, by func(V) N) Table[Place[G], Ranked[K, V]] {
	return rank(g, name, n, ascending, by)
}

func rank[G, K comparable, V any, N cmp.Ordered](g Groups[G, K, V], name string, n int, d direction, by func(V) N) Table[Place[G], Ranked[K, V]] {
	type output = update[Place[G], Ranked[K, V]]
	return Table[Place[G], Ranked[K, V]]{updates: weir.Process(byGroup(g.members()), name, func(s *weir.Setup[G, output]) *ranker[G, K, V] {
		requireRanks(s, n)
		s.RequireHistory(1)
		r := &ranker[G, K, V]{n: n, count: newRowCount(s, "count"), sortKey: func(row V) string { return sortKey(d, by(row)) }}
		// With another n, the tables downstream would lack places, or keep some for good.
		r.rows = weir.NewOrderedMap[standing[K], V](s, fmt.Sprint("first ", n, " ", d))
		r.before = weir.NewDeferred(s, r.flush)
		return r
	})}
}

// requireRanks checks what every ranking of n places needs.
func requireRanks(s weir.Scope, n int) {
	s.RequireAlignment()
	if n < 1 {
		s.Refuse(fmt.Errorf("it is to rank %d rows; that must be at least 1", n))
	}
}

// A standing sorts a row among those of its group.
type standing[K comparable] struct {
	SortKey string
	Key     K
}

// A podium is the first rows of a group as they were when it was last flushed.
type podium[K comparable, V any] struct {
	rows []Ranked[K, V]
	// changed has the key of each of them, and whether that row has changed since.
	changed map[K]bool
}

type ranker[G, K comparable, V any] struct {
	n       int
	count   *rowCount
	sortKey func(V) string
	rows    weir.OrderedMap[standing[K], V]
	before  weir.Deferred[podium[K, V]]
}

// first returns the first rows of the current group.
func (r *ranker[G, K, V]) first() (rows []Ranked[K, V]) {
	for at, row := range r.rows.All() {
		rows = append(rows, Ranked[K, V]{at.Key, row})
		if len(rows) == r.n {
			break
		}
	}
	return rows
}

func (r *ranker[G, K, V]) Process(_ *weir.Context[G, update[Place[G], Ranked[K, V]]], m member[G, K, V]) error {
	before, first := r.before.Get()
	if first {
		before.rows = r.first()
		before.changed = make(map[K]bool, len(before.rows))
		for _, ranked := range before.rows {
			before.changed[ranked.Key] = false
		}
	}
	if _, ranked := before.changed[m.Key]; ranked {
		before.changed[m.Key] = true
	}
	if m.Old.Exists {
		at := standing[K]{r.sortKey(m.Old.Row), m.Key}
		if _, ok := r.rows.Lookup(at); !ok {
			return errUnknownRow
		}
		r.rows.Delete(at)
	}
	if m.New.Exists {
		r.rows.Set(standing[K]{r.sortKey(m.New.Row), m.Key}, m.New.Row)
	}
	return nil
}

// flush emits the places that have another row than before.
func (r *ranker[G, K, V]) flush(c *weir.Context[G, update[Place[G], Ranked[K, V]]], before *podium[K, V]) error {
	after := r.first()
	for i := range max(len(before.rows), len(after)) {
		old, now := versionAt(before.rows, i), versionAt(after, i)
		if old.Exists != now.Exists || old.Row.Key != now.Row.Key || before.changed[old.Row.Key] {
			r.count.note(old.Exists, now.Exists)
			c.Emit(update[Place[G], Ranked[K, V]]{Place[G]{c.Key(), i + 1}, old, now})
		}
	}
	return nil
}

func versionAt[V any](rows []V, i int) version[V] {
	if i >= len(rows) {
		return version[V]{}
	}
	return version[V]{rows[i], true}
}
