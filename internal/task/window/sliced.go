package window

import (
	"github.com/weir/weir/internal/state"
	"github.com/weir/weir/internal/task/operator"
)

// sliced adds each record to one slice, however many windows overlap there, and
// merges a window's slices when it fires. A key has a timer for its next window
// only; each firing sets the one after.
type sliced[K comparable, T any] struct {
	keyed    *operator.Keyed[K]
	grid     Grid
	late     lateness[T]
	contents Contents[T]
	// tree is nil unless a window has many slices.
	tree *tree
	ends *state.Timers[K]
	// expiries is nil if windows expire as they fire.
	expiries *state.Timers[K]

	recent  cursor
	scratch []int64
	hashes  [state.WarmBlock]uint64
}

// Sliced makes k a window operator for a grid. If its windows overlap, contents
// must merge.
func Sliced[K comparable, T any](k *operator.Keyed[K], grid Grid, allowed int64, contents Contents[T], late func(T, int64)) {
	w := &sliced[K, T]{keyed: k, grid: grid, late: lateness[T]{allowed, late}, contents: contents, ends: state.NewTimers(k.Space, "ends")}
	k.OnEventTime(w.ends.Queue, w.onEnd)
	w.ends.Queue.WarmOwner = w.warmEnd
	if allowed > 0 {
		w.expiries = state.NewTimers(k.Space, "expiries")
		k.OnEventTime(w.expiries.Queue, func(time int64) { w.drop(w.endingAt(time - allowed)) })
	}
	if grid.Size > grid.Slide {
		w.tree = contents.tree(grid)
	}
	k.Space.AlsoWarm(contents.Warmer())
	operator.KeyedInput(k, w.add, w.locate)
}

func (w *sliced[K, T]) locate(hashes []uint64, times []int64) {
	for i, time := range times {
		hashes[i] = state.PaneHash(hashes[i], w.recent.slice(&w.grid, time).Start)
	}
}

// warmEnd loads what onEnd reads for some keys.
func (w *sliced[K, T]) warmEnd(keys []uint64, time int64) {
	if w.tree != nil {
		return
	}
	w.scratch = w.grid.appendSlices(w.scratch[:0], w.endingAt(time))
	for _, slice := range w.scratch[:min(len(w.scratch), maxWarmSlices)] {
		for i, h := range keys {
			w.hashes[i] = state.PaneHash(h, slice)
		}
		w.contents.Warmer().Warm(w.hashes[:len(keys)])
	}
}

// maxWarmSlices keeps what is warmed for one block of keys within a core's cache.
const maxWarmSlices = 16

func (w *sliced[K, T]) add(v T) {
	if !hasTime(w.keyed.Local) {
		return
	}
	ts, watermark := w.keyed.Time, w.keyed.Watermark()
	slice := w.recent.slice(&w.grid, ts)
	if slice.End-1 > watermark && w.grid.Size >= w.grid.Slide {
		// In the usual case, no window that holds the record has fired, so no tree covers it.
		if w.contents.Add(slice.Start, v) {
			w.schedule(ts, watermark)
		}
		return
	}

	start := w.grid.lastStart(ts)
	if last := (Span{start, start + w.grid.Size}); ts >= last.End || w.late.expiry(last) <= watermark {
		w.late.unused(w.keyed.Env, v, ts, watermark)
		return
	}
	if w.contents.Add(slice.Start, v) {
		w.schedule(ts, watermark)
	}
	if w.tree != nil {
		w.tree.added(slice.Start)
	}
	// The windows that end by this time have expired.
	expired := operator.Plus(watermark, 1-w.late.allowed)
	for s := w.grid.first(max(ts, expired)); s.Start <= ts && s.End-1 <= watermark; s = w.grid.next(s) {
		w.fire(Firing{Span: s, Late: true}, false)
	}
}

// schedule sets the timers for a new slice.
func (w *sliced[K, T]) schedule(ts, watermark int64) {
	// The timer is for the first window that holds the record and has not fired, if there is one.
	if open := max(ts, operator.Plus(watermark, 1)); open < ts+w.grid.Size {
		if s := w.grid.first(open); s.Start <= ts {
			w.ends.Set(s.End - 1)
		}
	}
	if w.expiries != nil {
		start := w.grid.lastStart(ts)
		w.expiries.Set(w.late.expiry(Span{start, start + w.grid.Size}))
	}
}

func (w *sliced[K, T]) endingAt(time int64) Span { return Span{time + 1 - w.grid.Size, time + 1} }

func (w *sliced[K, T]) onEnd(time int64) {
	s := w.endingAt(time)
	used := w.fire(Firing{Span: s}, w.expiries == nil && w.grid.Size <= w.grid.Slide)
	next := Span{s.Start + w.grid.Slide, s.End}
	goesOn := len(used) > 0 && used[len(used)-1] >= next.Start
	if goesOn || w.tree != nil && w.tree.holds(next) {
		w.ends.Set(time + w.grid.Slide)
	}
	if w.expiries == nil && (w.tree != nil || len(used) > 0 && used[0] < next.Start) {
		w.drop(s)
	}
}

// fire emits a window. Unless a tree does that, it returns the slices from the first to the last that
// has records, which spares looking for them again.
func (w *sliced[K, T]) fire(f Firing, last bool) (used []int64) {
	stamp(w.keyed.Local, f.Span)
	if w.tree != nil {
		w.tree.emit(f.Span, f)
		return nil
	}
	w.scratch = w.grid.appendSlices(w.scratch[:0], f.Span)
	return w.contents.Emit(w.scratch, f, last)
}

// drop clears the slices that no window after s needs.
func (w *sliced[K, T]) drop(s Span) {
	w.scratch = w.grid.appendSlices(w.scratch[:0], w.grid.own(s))
	for _, slice := range w.scratch {
		w.contents.Clear(slice)
		if w.tree != nil {
			w.tree.cleared(slice)
		}
	}
}
