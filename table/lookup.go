package table

import "github.com/weir/weir"

// Lookup joins each record of a stream with its key's row as it is now, or with nil. Its name is its
// identity in checkpoints.
//
// A record sees all changes from before the last barrier, and perhaps later ones. So the first records
// of a job may find the table empty. For a result that does not depend on timing, use [LookupAsOf].
func Lookup[K comparable, T, V, O any](s weir.KeyedStream[K, T], t Table[K, V], name string, combine func(T, *V) O) weir.Stream[O] {
	return weir.CoProcess(s, t.keyed(), name, func(s *weir.Setup[K, O]) *lookup[K, T, V, O] {
		s.RequireHistory(2)
		return &lookup[K, T, V, O]{weir.NewValue[V](s, "row"), combine}
	})
}

type lookup[K comparable, T, V, O any] struct {
	row     weir.Value[V]
	combine func(T, *V) O
}

func (l *lookup[K, T, V, O]) ProcessLeft(c *weir.Context[K, O], v T) error {
	c.Emit(l.combine(v, versionOf(l.row.Lookup()).pointer()))
	return nil
}

func (l *lookup[K, T, V, O]) ProcessRight(_ *weir.Context[K, O], u update[K, V]) error {
	u.New.store(l.row)
	return nil
}

// Queryable keeps a copy of the table that can be read by key while the job runs, with [NewQuery] or
// as the state "row" in the control API. Its name is its identity in checkpoints.
func Queryable[K comparable, V any](t Table[K, V], name string) {
	weir.Process(t.keyed(), name, func(s *weir.Setup[K, struct{}]) processor[K, update[K, V], struct{}] {
		s.RequireHistory(1)
		row := weir.NewValue[V](s, "row", weir.Queryable())
		return func(_ *weir.Context[K, struct{}], u update[K, V]) error {
			u.New.store(row)
			return nil
		}
	})
}

// NewQuery returns a query for the rows of the [Queryable] of a name. An answer has at least the
// changes of the last complete checkpoint.
func NewQuery[K comparable, V any](job *weir.Handle, name string) (*weir.Query[K, V], error) {
	return weir.NewQuery[K, V](job, name, "row")
}
