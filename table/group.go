package table

import "github.com/weir/weir"

// Groups are the rows of a table, divided by keys of type G. An aggregate of them is a table with a
// row for each group that has any.
type Groups[G, K comparable, V any] struct {
	table Table[K, V]
	group func(K, V) G
}

// GroupBy divides a table. For one group of all rows, return struct{}{}.
func GroupBy[G, K comparable, V any](t Table[K, V], group func(K, V) G) Groups[G, K, V] {
	return Groups[G, K, V]{t, group}
}

// A member is an update as one group sees it. A row that changes its group leaves one and enters another.
type member[G, K comparable, V any] struct {
	Group    G
	Key      K
	Old, New version[V]
}

func byGroup[G, K comparable, V any](members weir.Stream[member[G, K, V]]) weir.KeyedStream[G, member[G, K, V]] {
	return weir.KeyBy(members, func(m member[G, K, V]) G { return m.Group })
}

func (g Groups[G, K, V]) members() weir.Stream[member[G, K, V]] {
	return project(g, func(row V) V { return row })
}

// project returns the members of the groups, with only as much of their rows as is needed.
func project[G, K comparable, V, W any](g Groups[G, K, V], f func(V) W) weir.Stream[member[G, K, W]] {
	return weir.FlatMap(g.table.updates, func(u update[K, V], emit func(member[G, K, W])) error {
		leaving := member[G, K, W]{Key: u.Key, Old: mapVersion(u.Old, f)}
		entering := member[G, K, W]{Key: u.Key, New: mapVersion(u.New, f)}
		if u.Old.Exists {
			leaving.Group = g.group(u.Key, u.Old.Row)
		}
		if u.New.Exists {
			entering.Group = g.group(u.Key, u.New.Row)
		}
		switch {
		case u.Old.Exists && u.New.Exists && leaving.Group == entering.Group:
			entering.Old = leaving.Old
		case u.Old.Exists:
			emit(leaving)
		}
		if u.New.Exists {
			emit(entering)
		}
		return nil
	})
}
