// Package redistribute deals the items of an operator's list state, which has
// no keys to go by, to the subtasks of a restored job.
//
// Both functions take one list per old subtask and return one per new subtask.
// The lists returned share no memory with each other or with the input, though
// the items are copied shallowly. The parallelism must be at least 1.
package redistribute

import "slices"

// EvenSplit gives each item to one subtask. Nothing moves if the parallelism
// is unchanged. Otherwise the items are cut, in order, into runs whose lengths
// differ by at most one, longer runs first.
func EvenSplit[T any](subtasks [][]T, parallelism int) [][]T {
	lists := make([][]T, parallelism)
	if parallelism == len(subtasks) {
		for i, items := range subtasks {
			lists[i] = slices.Clone(items)
		}
		return lists
	}
	items := slices.Concat(subtasks...)
	share, extra := len(items)/parallelism, len(items)%parallelism
	for i := range lists {
		n := share
		if i < extra {
			n++
		}
		lists[i], items = items[:n:n], items[n:]
	}
	return lists
}

// Union gives every item to every subtask.
func Union[T any](subtasks [][]T, parallelism int) [][]T {
	lists := make([][]T, parallelism)
	for i := range lists {
		lists[i] = slices.Concat(subtasks...)
	}
	return lists
}
