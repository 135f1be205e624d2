package table

import (
	"fmt"
	"slices"

	"github.com/weir/weir"
)

// Fold returns what each key's records have come to so far. Since a stream takes no record back, it
// keeps one A for each key, and none of the records. Its name is its identity in checkpoints.
//
// Each subtask folds its own records with add, from the zero A, and merge adds up those results. So
// the outcome must not depend on the order of the records. add may change acc in place, but merge
// must not change what its arguments point to.
func Fold[K comparable, T, A any](s weir.KeyedStream[K, T], name string, add func(acc A, v T) A, merge func(a, b A) A) Table[K, A] {
	return rewrite(weir.Combine(s, name+partialSuffix, add), name, inAnyOrder, func(row version[A], p weir.Partial[K, A]) version[A] {
		return row.merged(p.Value, merge)
	})
}

// Reduce is [Fold] for an accumulator that starts as the first record. reduce must not change what
// its arguments point to.
func Reduce[K comparable, T any](s weir.KeyedStream[K, T], name string, reduce func(a, b T) T) Table[K, T] {
	partials := weir.Combine(s, name+partialSuffix, func(acc version[T], v T) version[T] { return acc.merged(v, reduce) })
	return rewrite(partials, name, inAnyOrder, func(row version[T], p weir.Partial[K, version[T]]) version[T] {
		return row.merged(p.Value.Row, reduce)
	})
}

// merged returns the version that has taken in another row.
func (v version[V]) merged(other V, merge func(a, b V) V) version[V] {
	if v.Exists {
		other = merge(v.Row, other)
	}
	return version[V]{other, true}
}

// First ranks the first n of each key's records so far, in the order of compare. It keeps only
// those. Records that compare as equal come in no fixed order. Its name is its identity in
// checkpoints, and n must not change under that name.
func First[G comparable, T any](s weir.KeyedStream[G, T], name string, n int, compare func(a, b T) int) Table[Place[G], T] {
	type output = update[Place[G], T]
	// admit puts v behind all that are not worse, and drops what is then beyond the n-th place.
	admit := func(ranking []T, v T) []T {
		at := len(ranking)
		for at > 0 && compare(v, ranking[at-1]) < 0 {
			at--
		}
		if at >= n {
			return ranking
		}
		if len(ranking) == cap(ranking) && len(ranking) < n {
			// Append would start with room for one, and go beyond n.
			ranking = append(make([]T, 0, min(n, max(16, 2*len(ranking)))), ranking...)
		}
		return slices.Insert(ranking[:min(len(ranking), n-1)], at, v)
	}
	partials := weir.Combine(s, name+partialSuffix, admit)
	return Table[Place[G], T]{updates: weir.Process(partials, name, func(s *weir.Setup[G, output]) processor[G, weir.Partial[G, []T], output] {
		requireRanks(s, n)
		// A list keeps its items as bytes, which the garbage collector need not scan.
		ranking := weir.NewList[T](s, fmt.Sprint("first ", n))
		count := newRowCount(s, fmt.Sprint("count of first ", n))
		changing := weir.NewDeferred(s, func(c *weir.Context[G, output], r *reranking[T]) error {
			// Records only come in ahead of worse ones, so all places have changed from the first that has.
			moved := 0
			for moved < len(r.old) && compare(r.old[moved], r.now[moved]) == 0 {
				moved++
			}
			if moved < len(r.now) {
				ranking.Replace(r.now)
			}
			for i := moved; i < len(r.now); i++ {
				count.note(i < len(r.old), true)
				c.Emit(output{Place[G]{c.Key(), i + 1}, versionAt(r.old, i), versionAt(r.now, i)})
			}
			return nil
		})
		return func(_ *weir.Context[G, output], p weir.Partial[G, []T]) error {
			r, first := changing.Get()
			if first && ranking.Len() == 0 {
				r.now = p.Value
				return nil
			}
			if first {
				r.old = slices.Collect(ranking.All())
				r.now = slices.Clone(r.old)
			}
			for _, v := range p.Value {
				r.now = admit(r.now, v)
			}
			return nil
		}
	})}
}

// A reranking is a key's first records as its state has them, and as they are by now.
type reranking[T any] struct{ old, now []T }
