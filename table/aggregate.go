package table

import "github.com/weir/weir"

// An Aggregator folds rows of type V into an A, which starts as its zero value. The result must not
// depend on the order of the rows. The functions return a new A, and must not change what their
// arguments point to.
type Aggregator[V, A any] struct {
	Add func(acc A, row V) A
	// Remove undoes an Add.
	Remove func(acc A, row V) A
	// Merge is optional, and adds up two accumulators. With it each subtask folds its own changes
	// before they are sent to their group, so that a large group costs no more than a small one.
	// Remove is then also called on an accumulator that has not had the row, as a sum may go below zero.
	Merge func(a, b A) A
}

// A tally is the accumulator of a group, or a change to it, with the number of its rows.
type tally[A any] struct {
	Rows int64
	Acc  A
}

func (a Aggregator[V, A]) apply(t tally[A], old, now version[V]) tally[A] {
	if old.Exists {
		t = tally[A]{t.Rows - 1, a.Remove(t.Acc, old.Row)}
	}
	if now.Exists {
		t = tally[A]{t.Rows + 1, a.Add(t.Acc, now.Row)}
	}
	return t
}

// Aggregate returns the accumulator of each group. Its name is its identity in checkpoints.
func Aggregate[G, K comparable, V, A any](g Groups[G, K, V], name string, a Aggregator[V, A]) Table[G, A] {
	apply := func(t tally[A], m member[G, K, V]) tally[A] { return a.apply(t, m.Old, m.New) }
	if a.Merge == nil {
		return accumulate(byGroup(g.members()), name, apply)
	}
	partials := weir.Combine(byGroup(g.members()), name+partialSuffix, apply)
	return accumulate(partials, name, func(t tally[A], p weir.Partial[G, tally[A]]) tally[A] {
		return tally[A]{t.Rows + p.Value.Rows, a.Merge(t.Acc, p.Value.Acc)}
	})
}

// partialSuffix names the operator that folds a table's input before the shuffle.
const partialSuffix = "/partial"

// accumulate keeps a tally for each group. A row's removal follows its addition on the same
// channel, so a group whose count is zero has no rows, also between two barriers.
func accumulate[G comparable, I, A any](s weir.KeyedStream[G, I], name string, apply func(tally[A], I) tally[A]) Table[G, A] {
	return Table[G, A]{updates: weir.Process(s, name, func(s *weir.Setup[G, update[G, A]]) processor[G, I, update[G, A]] {
		s.RequireHistory(1)
		state := weir.NewValue[tally[A]](s, "group")
		fold := newFold(s, func() version[A] {
			t, ok := state.Lookup()
			return version[A]{t.Acc, ok}
		})
		return func(_ *weir.Context[G, update[G, A]], v I) error {
			fold.touch()
			t := apply(state.Get(), v)
			if t.Rows < 0 {
				return errUnknownRow
			}
			versionOf(t, t.Rows > 0).store(state)
			return nil
		}
	})}
}

// Integer is what can be summed. Floats cannot: taking one back leaves its rounding error in the sum.
type Integer interface {
	~int | ~int8 | ~int16 | ~int32 | ~int64 | ~uint | ~uint8 | ~uint16 | ~uint32
}

// Count returns the number of rows in each group.
func Count[G, K comparable, V any](g Groups[G, K, V], name string) Table[G, int64] {
	return Sum(g, name, func(V) int64 { return 1 })
}

// Sum returns the sum of f over each group. It is exact whenever it fits in an int64.
func Sum[G, K comparable, V any, N Integer](g Groups[G, K, V], name string, f func(V) N) Table[G, int64] {
	return Aggregate(g, name, Aggregator[V, int64]{
		Add:    func(sum int64, row V) int64 { return sum + int64(f(row)) },
		Remove: func(sum int64, row V) int64 { return sum - int64(f(row)) },
		Merge:  func(a, b int64) int64 { return a + b },
	})
}

// A Mean is an average that has not been divided out, and so is exact.
type Mean struct{ Sum, Count int64 }

// Float returns the average.
func (m Mean) Float() float64 { return float64(m.Sum) / float64(m.Count) }

// Average returns the mean of f over each group.
func Average[G, K comparable, V any, N Integer](g Groups[G, K, V], name string, f func(V) N) Table[G, Mean] {
	return Aggregate(g, name, Aggregator[V, Mean]{
		Add:    func(m Mean, row V) Mean { return Mean{m.Sum + int64(f(row)), m.Count + 1} },
		Remove: func(m Mean, row V) Mean { return Mean{m.Sum - int64(f(row)), m.Count - 1} },
		Merge:  func(a, b Mean) Mean { return Mean{a.Sum + b.Sum, a.Count + b.Count} },
	})
}

// Distinct returns a table whose keys are the different values of f. Each row is the number of rows
// that have its value.
func Distinct[K, E comparable, V any](t Table[K, V], name string, f func(K, V) E) Table[E, int64] {
	return Count(GroupBy(t, f), name)
}

// CountDistinct returns the number of different values of f in each group. E is any type that a key may have.
func CountDistinct[G, K, E comparable, V any](g Groups[G, K, V], name string, f func(V) E) Table[G, int64] {
	type pair = groupValue[G, E]
	const suffix = "/values"
	pairs := Distinct(g.table, name+suffix, func(key K, row V) pair { return pair{g.group(key, row), f(row)} })
	counts := Count(GroupBy(pairs, func(p pair, _ int64) G { return p.Group }), name)
	counts.helper = helperOf(pairs.updates, suffix)
	return counts
}

type groupValue[G, E comparable] struct {
	Group G
	Value E
}
