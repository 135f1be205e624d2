// Package window groups a key's records into windows and fires them.
//
// There are four window operators. [Sliced] is for windows on a fixed grid of time, and [Tumbling]
// for the commonest case of those. [Indexed] keeps a list of each key's open windows, and takes
// every other kind. [Counted] slides over a key's records. All but Tumbling keep what their windows
// hold in [Contents]. [IntervalJoin] is here too.
package window

import (
	"cmp"
	"iter"
	"slices"

	"github.com/weir/weir/internal/base/threshold"
	"github.com/weir/weir/internal/state"
	"github.com/weir/weir/internal/task/operator"
)

// A Span is the time of a window, End excluded.
type Span struct{ Start, End int64 }

// Timeless is the span of windows that ignore time.
var Timeless = Span{operator.NoTime, operator.EndOfTime}

// A Firing is one result of a window.
type Firing struct {
	Span
	// Early says that the watermark has not closed the window.
	Early bool
	// Late says that a record has come after the window, or a part of it, had closed.
	Late bool
}

// stamp sets the timestamp of what a window emits.
func stamp(l *operator.Local, s Span) {
	l.Time = s.End
	if s != Timeless {
		l.Time--
	}
}

// limitsOf returns an operator's thresholds. One that is built only to be described has none set.
func limitsOf[K comparable](k *operator.Keyed[K]) *threshold.Set {
	return cmp.Or(k.Env.Thresholds, new(threshold.Default()))
}

// Contents holds numbered panes of the current key's records. A window is one
// pane or several.
type Contents[T any] interface {
	// Add adds a record to a pane, and reports whether the pane was empty.
	Add(pane int64, v T) (first bool)
	Has(pane int64) bool
	// Merges reports whether panes can be merged, which Merge needs, and Emit for several panes.
	Merges() bool
	// Merge moves the records of src after those of dst.
	Merge(dst, src int64)
	// Emit fires a window, unless its panes are empty. last says that the window has one pane,
	// which is cleared next, so its value need not be copied. It returns the panes from the first to
	// the last that has records.
	Emit(panes []int64, f Firing, last bool) (used []int64)
	Clear(pane int64)
	// Warmer returns the table of panes, which takes hashes from [state.PaneHash].
	Warmer() state.Warmer
	// tree declares a tree over panes that are the slices of a grid; see [newTree].
	tree(grid Grid) *tree
}

// These are the names of the states that hold the panes.
const (
	foldState   = "panes"
	bufferState = "records"
)

// Fold keeps one accumulator for each pane.
type Fold[K comparable, T, A any] struct {
	keyed *operator.Keyed[K]
	panes *state.Table[K, int64, A]
	first func(T) A
	add   func(A, T) A
	merge func(A, A) A
	emit  func(Firing, A)
}

// NewFold declares the accumulators. merge may be nil.
func NewFold[K comparable, T, A any](k *operator.Keyed[K], first func(T) A, add func(A, T) A, merge func(A, A) A, emit func(Firing, A)) *Fold[K, T, A] {
	return &Fold[K, T, A]{k, state.NewPanes[A](k.Space, foldState), first, add, merge, emit}
}

// Add implements [Contents].
func (f *Fold[K, T, A]) Add(pane int64, v T) bool {
	acc, existed := f.panes.Update(pane)
	if existed {
		*acc = f.add(*acc, v)
	} else {
		// The accumulator may be changed in place later, and the record must not be.
		*acc = f.panes.Clone(f.first(v))
	}
	return !existed
}

// Has implements [Contents].
func (f *Fold[K, T, A]) Has(pane int64) bool { return f.panes.Get(pane) != nil }

// Merges implements [Contents].
func (f *Fold[K, T, A]) Merges() bool { return f.merge != nil }

// Merge implements [Contents].
func (f *Fold[K, T, A]) Merge(dst, src int64) {
	from := f.panes.Get(src)
	if from == nil {
		return
	}
	moved := *from
	f.panes.Delete(src)
	if acc, existed := f.panes.Update(dst); existed {
		*acc = f.merge(*acc, moved)
	} else {
		*acc = moved
	}
}

// Emit implements [Contents].
func (f *Fold[K, T, A]) Emit(panes []int64, firing Firing, last bool) []int64 {
	var total A
	start, end := 0, 0
	for i, pane := range panes {
		acc := f.panes.Get(pane)
		if acc == nil {
			continue
		}
		part := *acc
		if !last {
			part = f.panes.Clone(part) // The result leaves the task, while the pane lives on.
		}
		if end == 0 {
			start = i
		} else {
			part = f.merge(total, part)
		}
		total = part
		end = i + 1
	}
	if end > 0 {
		f.emit(firing, total)
	}
	return panes[start:end]
}

// Clear implements [Contents].
func (f *Fold[K, T, A]) Clear(pane int64) { f.panes.Delete(pane) }

// Warmer implements [Contents].
func (f *Fold[K, T, A]) Warmer() state.Warmer { return f.panes.Warmer() }

// Buffer keeps every record.
type Buffer[K comparable, T any] struct {
	keyed *operator.Keyed[K]
	lists *state.Lists[K, T]
	emit  func(Firing, iter.Seq[T])
}

// NewBuffer declares the lists of records.
func NewBuffer[K comparable, T any](k *operator.Keyed[K], emit func(Firing, iter.Seq[T])) *Buffer[K, T] {
	return &Buffer[K, T]{k, state.NewLists[T](k.Space, bufferState), emit}
}

// Add implements [Contents].
func (b *Buffer[K, T]) Add(pane int64, v T) bool { return b.lists.Append(pane, v) == 0 }

// Has implements [Contents].
func (b *Buffer[K, T]) Has(pane int64) bool {
	_, n := b.lists.Bounds(pane)
	return n > 0
}

// Merges implements [Contents].
func (*Buffer[K, T]) Merges() bool { return true }

// Merge implements [Contents].
func (b *Buffer[K, T]) Merge(dst, src int64) {
	for v := range b.lists.All(src) {
		b.lists.Append(dst, v)
	}
	b.lists.Clear(src)
}

// Emit implements [Contents].
func (b *Buffer[K, T]) Emit(panes []int64, f Firing, _ bool) []int64 {
	start := slices.IndexFunc(panes, b.Has)
	if start < 0 {
		return nil
	}
	panes = panes[start:]
	for !b.Has(panes[len(panes)-1]) {
		panes = panes[:len(panes)-1]
	}
	b.emit(f, func(yield func(T) bool) {
		for _, pane := range panes {
			for v := range b.lists.All(pane) {
				if !yield(v) {
					return
				}
			}
		}
	})
	return panes
}

// Clear implements [Contents].
func (b *Buffer[K, T]) Clear(pane int64) { b.lists.Clear(pane) }

// Warmer implements [Contents].
func (b *Buffer[K, T]) Warmer() state.Warmer { return b.lists.Warmer() }
