package weir

import (
	"github.com/weir/weir/graph"
	"github.com/weir/weir/internal/base/apart"
	"github.com/weir/weir/internal/task/operator"
)

// stateless adds an operator that is one function from a record to next.
func stateless[I, O any](s Stream[I], what string, port func(current operator.CurrentOperator, next func(O, int64), failed func(I, int64, error)) func(I, int64)) Stream[O] {
	n := s.core.job.addNode(graph.Operator, "", what)
	n.stateless = true
	n.code.New = func(env *operator.Env, outputs operator.Outputs) operator.Operator {
		return operator.Stateless{Input: port(env.CurrentOperator(), stamped[O](n, env, outputs), onFailure[I](n, env, outputs))}
	}
	connect(s, n, 1)
	return outputOf[O](n, "")
}

// Map turns each record into another.
func Map[I, O any](s Stream[I], f func(I) O) Stream[O] {
	return stateless(s, "map", func(current operator.CurrentOperator, next func(O, int64), _ func(I, int64, error)) func(I, int64) {
		return func(v I, ts int64) {
			receive(current)
			next(f(v), ts)
		}
	})
}

// TryMap is [Map] for a function that can fail.
func TryMap[I, O any](s Stream[I], f func(I) (O, error)) Stream[O] {
	out := stateless(s, "map", func(current operator.CurrentOperator, next func(O, int64), failed func(I, int64, error)) func(I, int64) {
		return func(v I, ts int64) {
			receive(current)
			if result, err := f(v); err != nil {
				failed(v, ts, err)
			} else {
				next(result, ts)
			}
		}
	})
	declareDeadLetters[I](out.core.taps[0].node)
	return out
}

// Filter keeps the records for which keep returns true.
func Filter[T any](s Stream[T], keep func(T) bool) Stream[T] {
	return stateless(s, "filter", func(current operator.CurrentOperator, next func(T, int64), _ func(T, int64, error)) func(T, int64) {
		return func(v T, ts int64) {
			receive(current)
			if keep(v) {
				next(v, ts)
			}
		}
	})
}

// FlatMap turns each record into any number of others. emit is valid until f
// returns.
func FlatMap[I, O any](s Stream[I], f func(v I, emit func(O)) error) Stream[O] {
	out := stateless(s, "flat-map", func(current operator.CurrentOperator, next func(O, int64), failed func(I, int64, error)) func(I, int64) {
		now := apart.New[int64]()
		emit := func(v O) {
			next(v, *now)
			current.Enter()
		}
		return func(v I, ts int64) {
			*now = ts
			receive(current)
			if err := f(v, emit); err != nil {
				failed(v, ts, err)
			}
		}
	})
	declareDeadLetters[I](out.core.taps[0].node)
	return out
}

// receive exists for the compiler. Generic code is compiled in the user's package, where it can
// inline a plain internal function only if plain code of this package has already inlined it.
func receive(current operator.CurrentOperator) { current.Receive() }
