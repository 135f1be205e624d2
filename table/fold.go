package table

import (
	"errors"

	"github.com/weir/weir"
	"github.com/weir/weir/restart"
)

// errUnknownRow is what follows from a function that answers differently for the same row.
var errUnknownRow = restart.Permanent(errors.New("a row is taken back that was never put in; a function of the query gives " +
	"another result for the same row, or has been changed since the row came: give the tables new names, and read the input again"))

// A fold emits one update for all that happens to a key between two barriers.
type fold[V any] struct {
	old     weir.Deferred[version[V]]
	current func() version[V]
}

// newFold declares the fold of an operator. current computes the row of the current key from its state.
func newFold[K comparable, V any](s *weir.Setup[K, update[K, V]], current func() version[V]) fold[V] {
	s.RequireAlignment()
	count := newRowCount(s, "count")
	old := weir.NewDeferred(s, func(c *weir.Context[K, update[K, V]], old *version[V]) error {
		if now := current(); old.Exists || now.Exists {
			count.note(old.Exists, now.Exists)
			c.Emit(update[K, V]{c.Key(), *old, now})
		}
		return nil
	})
	return fold[V]{old, current}
}

// touch must be called before the state of the current key changes.
func (f fold[V]) touch() {
	if old, first := f.old.Get(); first {
		*old = f.current()
	}
}

// touchAt is touch for a caller that has read the current row already.
func (f fold[V]) touchAt(now version[V]) {
	if old, first := f.old.Get(); first {
		*old = now
	}
}
