package weir

import (
	"iter"

	"github.com/weir/weir/internal/task/window"
)

// A Result is what one window of one key has come to.
type Result[K comparable, A any] struct {
	Key    K
	Window Window
	Value  A
	// Early says that the window is still open, so a result with more may follow.
	Early bool
	// Late says that the window, or a session that has merged into it, had closed and
	// then got a record within [Windowed.AllowLateness]. Unless a trigger has purged the
	// window, this result replaces those before it that lie within its bounds.
	Late bool
}

func windowOf(s window.Span) Window {
	if s == window.Timeless {
		return Window{}
	}
	return Window{timeAt(s.Start), timeAt(s.End)}
}

// Aggregate folds each window's records, as they arrive, into one accumulator,
// which starts as the zero A. Its name is its identity in checkpoints.
//
// merge joins two accumulators, the earlier first. It must be associative, but
// need not be commutative. Sessions need it. Otherwise it may be nil, but with it
// a record is added only once however many sliding windows hold it. Both
// functions may change acc in place.
func Aggregate[K comparable, T, A any](w Windowed[K, T], name string, add func(acc A, v T) A, merge func(acc, other A) A) Stream[Result[K, A]] {
	return fold(w, name, func(v T) (acc A) { return add(acc, v) }, add, merge)
}

// Reduce is [Aggregate] for an accumulator that starts as the first record.
// reduce must be associative, and must change neither of its arguments.
func Reduce[K comparable, T any](w Windowed[K, T], name string, reduce func(acc, v T) T) Stream[Result[K, T]] {
	return fold(w, name, func(v T) T { return v }, reduce, reduce)
}

func fold[K comparable, T, A any](w Windowed[K, T], name string, first func(T) A, add func(A, T) A, merge func(A, A) A) Stream[Result[K, A]] {
	emitter := func(c *Context[K, Result[K, A]]) func(window.Firing, A) {
		return func(f window.Firing, acc A) { c.Emit(Result[K, A]{c.Key(), windowOf(f.Span), acc, f.Early, f.Late}) }
	}
	if w.spec.plainTumbling() {
		return addWindowOperator(w, w.spec, name, func(s *Setup[K, Result[K, A]], late func(T, int64)) {
			window.Tumbling(s.keyed, *w.spec.grid, first, add, emitter(s.context), late)
		})
	}
	return addWindows(w, name, merge != nil, func(s *Setup[K, Result[K, A]]) window.Contents[T] {
		return window.NewFold(s.keyed, first, add, merge, emitter(s.context))
	})
}

// ProcessWindow keeps each window's records, and hands them to f when it fires.
// They come in the order of arrival, but part by part where sliding windows
// overlap or sessions have merged. records may be read more than once, until f
// returns. Its name is its identity in checkpoints.
func ProcessWindow[K comparable, T, O any](w Windowed[K, T], name string, f func(c *Context[K, O], w Window, records iter.Seq[T]) error) Stream[O] {
	return addWindows(w, name, true, func(s *Setup[K, O]) window.Contents[T] {
		return window.NewBuffer(s.keyed, func(firing window.Firing, records iter.Seq[T]) {
			if err := f(s.context, windowOf(firing.Span), records); err != nil {
				s.keyed.Env.Fail(err)
			}
		})
	})
}
