package window

import (
	"github.com/weir/weir/internal/exchange"
	"github.com/weir/weir/internal/operator"
	"github.com/weir/weir/internal/state"
)

// tumbling keeps each window's accumulator in its timer, so a window is one entry
// of state, where a [sliced] one is two.
type tumbling[K comparable, T, A any] struct {
	*operator.Keyed[K]
	grid    Grid
	windows *state.Schedule[K, struct{}, A]
	first   func(T) A
	fold    func(A, T) A
	late    lateness[T]
	recent  Span // the window of the last record, which saves a division
}

// Tumbling makes k an operator that folds records into windows that do not
// overlap, and that fire once.
func Tumbling[K comparable, T, A any](k *operator.Keyed[K], grid Grid, first func(T) A, add func(A, T) A, emit func(Firing, A), late func(T, int64)) {
	w := &tumbling[K, T, A]{Keyed: k, grid: grid, windows: state.NewSchedule[A](k.Space, "windows"), first: first, fold: add, late: lateness[T]{emit: late}}
	k.OnEventTime(w.windows, func(time int64) { emit(Firing{Span: Span{time + 1 - grid.Size, time + 1}}, w.windows.Value) })
	operator.KeyedInput(k, w.add, w)
}

// due returns when the window of a timestamp fires.
func (w *tumbling[K, T, A]) due(ts int64) int64 {
	if ts < w.recent.Start || ts >= w.recent.End {
		w.recent = w.grid.slice(ts)
	}
	return w.recent.End - 1
}

// Locate implements [operator.Warmer].
func (w *tumbling[K, T, A]) Locate(items []exchange.Keyed[K, T], hashes []uint64) {
	for i := range items {
		hashes[i] = state.PaneHash(hashes[i], w.due(items[i].Time))
	}
}

// Warm implements [operator.Warmer].
func (w *tumbling[K, T, A]) Warm(near, far []uint64) { w.windows.Warm(near, far) }

func (w *tumbling[K, T, A]) add(v T) {
	if !timed(w.Local) {
		return
	}
	due := w.due(w.Time)
	if watermark := w.Watermark(); due <= watermark {
		w.late.unused(w.Env, v, w.Time, watermark)
	} else if acc, existed := w.windows.At(due); existed {
		*acc = w.fold(*acc, v)
	} else {
		*acc = w.windows.Clone(w.first(v)) // as in Fold.Add
	}
}
