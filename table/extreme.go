package table

import (
	"cmp"

	"github.com/weir/weir"
)

// Min returns the lowest value of f in each group. It keeps each different value, since any may
// become the lowest. Its name is its identity in checkpoints.
func Min[G, K comparable, V any, N cmp.Ordered](g Groups[G, K, V], name string, f func(V) N) Table[G, N] {
	return extreme(project(g, f), name, ascending)
}

// Max is like [Min], for the highest value.
func Max[G, K comparable, V any, N cmp.Ordered](g Groups[G, K, V], name string, f func(V) N) Table[G, N] {
	return extreme(project(g, f), name, descending)
}

// extreme returns the first value of each group in a direction.
func extreme[G, K comparable, N cmp.Ordered](members weir.Stream[member[G, K, N]], name string, d direction) Table[G, N] {
	return Table[G, N]{updates: weir.Process(byGroup(members), name, func(s *weir.Setup[G, update[G, N]]) processor[G, member[G, K, N], update[G, N]] {
		s.RequireHistory(1)
		values := weir.NewOrderedMap[string, tally[N]](s, string(d))
		fold := newFold(s, func() version[N] {
			for _, first := range values.All() {
				return version[N]{first.Acc, true}
			}
			return version[N]{}
		})
		count := func(value N, change int64) error {
			key := sortKey(d, value)
			switch rows := values.Get(key).Rows + change; {
			case rows < 0:
				return errUnknownRow
			case rows == 0:
				values.Delete(key)
			default:
				values.Set(key, tally[N]{rows, value})
			}
			return nil
		}
		return func(_ *weir.Context[G, update[G, N]], m member[G, K, N]) (err error) {
			if m.Old == m.New {
				return nil
			}
			fold.touch()
			if m.Old.Exists {
				err = count(m.Old.Row, -1)
			}
			if m.New.Exists && err == nil {
				err = count(m.New.Row, 1)
			}
			return err
		}
	})}
}
