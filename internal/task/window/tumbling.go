package window

import (
	"github.com/weir/weir/internal/base/apart"
	"github.com/weir/weir/internal/state"
	"github.com/weir/weir/internal/task/operator"
)

// tumbling keeps each window's accumulator in its timer. A window is then one entry of state, where
// a [sliced] one takes two.
type tumbling[K comparable, T, A any] struct {
	keyed   *operator.Keyed[K]
	grid    Grid
	windows *state.Schedule[K, A]
	first   func(T) A
	fold    func(A, T) A
	late    lateness[T]
	recent  cursor
}

// Tumbling makes k an operator that folds records into windows that do not
// overlap, and that fire once.
func Tumbling[K comparable, T, A any](k *operator.Keyed[K], grid Grid, first func(T) A, add func(A, T) A, emit func(Firing, A), late func(T, int64)) {
	w := apart.Copy(tumbling[K, T, A]{keyed: k, grid: grid, windows: state.NewSchedule[A](k.Space, "windows"), first: first, fold: add, late: lateness[T]{emit: late}})
	k.OnEventTime(w.windows.Queue, func(time int64) { emit(Firing{Span: Span{time + 1 - grid.Size, time + 1}}, w.windows.Value) })
	k.Space.AlsoWarm(w.windows.Table.Warmer())
	w.windows.Queue.WarmOwner = func([]uint64, int64) {}
	operator.KeyedInput(k, w.add, w.locate)
}

// due returns when the window of a timestamp fires.
func (w *tumbling[K, T, A]) due(ts int64) int64 { return w.recent.slice(&w.grid, ts).End - 1 }

func (w *tumbling[K, T, A]) locate(hashes []uint64, times []int64) {
	for i, time := range times {
		hashes[i] = state.PaneHash(hashes[i], w.due(time))
	}
}

func (w *tumbling[K, T, A]) add(v T) {
	if !hasTime(w.keyed.Local) {
		return
	}
	due := w.due(w.keyed.Time)
	watermark := w.keyed.Watermark()
	if due <= watermark {
		w.late.unused(w.keyed.Env, v, w.keyed.Time, watermark)
		return
	}
	acc, existed := w.windows.At(due)
	if existed {
		*acc = w.fold(*acc, v)
	} else {
		// The accumulator may be changed in place later, and the record must not be.
		*acc = w.windows.Table.Clone(w.first(v))
	}
}
