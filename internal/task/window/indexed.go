package window

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/weir/weir/internal/base/threshold"
	"github.com/weir/weir/internal/state"
	"github.com/weir/weir/internal/task/operator"
	"github.com/weir/weir/restart"
)

// Rules define the windows of an [Indexed] operator.
type Rules[T any] struct {
	// Assign appends the windows of a record. If it is nil, each key has one
	// window, which is [Timeless].
	Assign func(dst []Span, v T, ts int64) []Span
	// Trigger, unless nil, is asked after each record. n is the number of records in the window.
	Trigger func(v T, n int64) (fire, purge bool)
	Timing
}

// Timing is the part of the [Rules] that does not depend on the records.
type Timing struct {
	// Merge joins windows that overlap or touch, as sessions do. The contents must then be able to
	// merge.
	Merge    bool
	Lateness int64
	// Every, unless zero, is the period of early firings. It is in event time, or on the wall clock
	// if EveryByClock is set.
	Every        int64
	EveryByClock bool
}

// index lists a key's open windows. A key without any has no index. So a stored index that lists
// none says that they are in the [overflow], where they stay until the last has expired.
type index struct {
	Windows []open // Windows are sorted by end, then by start.
	// Due is the time of the key's one timer. That may be too early, since a
	// session that grows leaves it where it is.
	Due      int64
	NextPane int64
}

// An open is one open window. It is stored, so its fields keep their names and order.
type open struct {
	Start, End int64
	Pane       int64
	Count      int64
	// EarlyAt is the time of the next early firing, or Never if the window has not changed since it
	// last fired.
	EarlyAt int64
	// Reopened marks a session that has absorbed one that had closed.
	Reopened bool
}

func (o *open) span() Span { return Span{o.Start, o.End} }

type indexed[K comparable, T any] struct {
	keyed *operator.Keyed[K]
	Rules[T]
	late       lateness[T]
	contents   Contents[T]
	indexes    *state.Table[K, struct{}, index]
	overflow   *overflow[K]
	due, early *state.Timers[K]
	limits     *threshold.Set

	spans   []Span
	touched []open
	pane    [1]int64
}

// Indexed makes k a window operator for any rules.
func Indexed[K comparable, T any](k *operator.Keyed[K], rules Rules[T], contents Contents[T], late func(T, int64)) {
	w := &indexed[K, T]{
		keyed: k, Rules: rules, late: lateness[T]{rules.Lateness, late}, contents: contents,
		indexes: state.NewValues[index](k.Space, "windows"),
		due:     state.NewTimers(k.Space, "due"),
		limits:  limitsOf(k),
	}
	k.OnEventTime(w.due.Queue, w.onDue)
	if rules.Every > 0 {
		if rules.EveryByClock {
			w.early = state.NewClockTimers(k.Space, "early")
			k.OnClock(w.early.Queue, w.onEarly)
		} else {
			w.early = state.NewTimers(k.Space, "early")
			k.OnEventTime(w.early.Queue, w.onEarly)
		}
	}
	w.overflow = newOverflow(k, rules.Every > 0)
	// Most keys have one window, whose pane is number 0 and so has the key's own hash.
	k.Space.AlsoWarm(contents.Warmer())
	operator.KeyedInput(k, w.add, nil)
}

var errEmptyWindow = errors.New("a window must end after its start, within 146 million years of 1970")

func (w *indexed[K, T]) add(v T) {
	ts, watermark := w.keyed.Time, w.keyed.Watermark()
	if (w.Assign != nil || w.Every > 0 && !w.EveryByClock) && !hasTime(w.keyed.Local) {
		return
	}
	spans := append(w.spans[:0], Timeless)
	if w.Assign != nil {
		spans = w.Assign(spans[:0], v, ts)
	}
	// Storing a pointer for each record would cost a write barrier.
	if cap(spans) > cap(w.spans) {
		w.spans = spans
	}
	x, existed := w.indexes.Update(struct{}{})
	if !existed {
		x.Due = state.Never
	}
	overflowed := existed && len(x.Windows) == 0
	used := false
	for _, s := range spans {
		if w.Assign != nil && (s.Start >= s.End || s.Start < -farthest || s.End > farthest) {
			w.keyed.Env.Fail(restart.Permanent(fmt.Errorf("%w; this one is from %d to %d ms", errEmptyWindow, s.Start, s.End)))
			return
		}
		if overflowed {
			used = w.addToOverflow(x, s, v, ts, watermark) || used
		} else if i, ok := w.place(x, s, watermark); ok {
			used = true
			w.addTo(x, i, v, ts, watermark)
		}
	}
	if !used {
		w.late.unused(w.keyed.Env, v, ts, watermark)
	}
	switch {
	case len(x.Windows) > w.limits.InlineWindows:
		w.spill(x)
	case len(x.Windows) == 0 && !overflowed:
		w.indexes.Delete(struct{}{})
	}
}

// spill moves a key's windows to the overflow. x is not valid afterwards.
func (w *indexed[K, T]) spill(x *index) {
	w.limits.Cross(threshold.WindowsOverflowed)
	windows := x.Windows
	x.Windows = nil
	for _, o := range windows {
		w.overflow.replace(o)
		w.keyed.Space.Step()
	}
}

// addToOverflow adds a record to one window of a key that has overflowed, unless that has expired.
// It lends the index the windows that the span touches, which come to one.
func (w *indexed[K, T]) addToOverflow(x *index, s Span, v T, ts, watermark int64) bool {
	var old []open
	if w.Merge {
		old = w.overflow.meeting(s)
	} else {
		old = w.overflow.exactly(s)
	}
	x.Windows = append(w.touched[:0], old...)
	i, ok := w.place(x, s, watermark)
	if ok {
		w.addTo(x, i, v, ts, watermark)
		w.overflow.replace(x.Windows[i], old...)
	}
	w.touched = x.Windows
	x.Windows = nil
	return ok
}

// inlineIndex returns the current key's index for a timer, or nil if the key has overflowed. An
// index of the first release may be of any size, so this is also where that overflows.
func (w *indexed[K, T]) inlineIndex() *index {
	x, existed := w.indexes.Update(struct{}{})
	switch {
	case len(x.Windows) > w.limits.InlineWindows:
		w.spill(x)
		return nil
	case len(x.Windows) == 0 && existed:
		return nil
	}
	return x
}

// place returns the position of the window for a span, unless that has expired.
func (w *indexed[K, T]) place(x *index, s Span, watermark int64) (int, bool) {
	if w.Merge {
		if i, ok := w.merge(x, s, watermark); ok {
			return i, true
		}
	}
	if s != Timeless && w.late.expiry(s) <= watermark {
		return 0, false
	}
	i, found := slices.BinarySearchFunc(x.Windows, s, func(o open, s Span) int {
		return cmp.Or(cmp.Compare(o.End, s.End), cmp.Compare(o.Start, s.Start))
	})
	if !found {
		x.Windows = slices.Insert(x.Windows, i, open{Start: s.Start, End: s.End, Pane: x.NextPane, EarlyAt: state.Never})
		x.NextPane++
	}
	return i, true
}

// merge joins s with the windows that it meets, if there are any.
func (w *indexed[K, T]) merge(x *index, s Span, watermark int64) (int, bool) {
	i := firstEnding(x.Windows, s.Start)
	if i == len(x.Windows) || x.Windows[i].Start > s.End {
		return 0, false
	}
	into, j := &x.Windows[i], i+1
	// The windows after this one end later, so none of them has closed unless this one has.
	into.Reopened = into.Reopened || into.End-1 <= watermark
	into.Start = min(into.Start, s.Start)
	into.End = max(into.End, s.End)
	for ; j < len(x.Windows) && x.Windows[j].Start <= s.End; j++ {
		o := x.Windows[j]
		w.contents.Merge(into.Pane, o.Pane)
		into.End = max(into.End, o.End)
		into.Count += o.Count
		into.EarlyAt = min(into.EarlyAt, o.EarlyAt)
		into.Reopened = into.Reopened || o.Reopened
	}
	if j > i+1 {
		x.Windows = slices.Delete(x.Windows, i+1, j)
	}
	return i, true
}

// firstEnding returns the position of the first window that ends at t or later.
func firstEnding(windows []open, t int64) int {
	if len(windows) > 0 && windows[0].End >= t {
		return 0 // Most keys have one window.
	}
	i, _ := slices.BinarySearchFunc(windows, t, func(o open, t int64) int { return cmp.Compare(o.End, t) })
	return i
}

// addTo adds a record to the window at position i, fires that if it is due, and sets its timers.
func (w *indexed[K, T]) addTo(x *index, i int, v T, ts, watermark int64) {
	o := &x.Windows[i]
	w.contents.Add(o.Pane, v)
	o.Count++
	var fire, purge bool
	if w.Trigger != nil {
		fire, purge = w.Trigger(v, o.Count)
	}
	timeless := o.span() == Timeless
	closed := !timeless && o.End-1 <= watermark
	switch {
	case fire || closed:
		w.fire(o, Firing{Early: !closed && !timeless, Late: closed}, purge)
	case w.Every == 0:
	case !w.EveryByClock:
		w.fireEarlyAfter(o, max(ts, watermark))
	case o.EarlyAt == state.Never:
		w.fireEarlyAfter(o, w.keyed.Env.Now())
	}
	if purge {
		w.contents.Clear(o.Pane)
		o.Count = 0
	}
	switch {
	case timeless && purge:
		x.Windows = nil
	case timeless:
	case closed:
		w.wakeBy(x, w.late.expiry(o.span()))
	default:
		w.wakeBy(x, o.End-1)
	}
}

// fireEarlyAfter makes sure that a window fires by the end of the period that
// holds time. Records come out of order, so a later one may bring that forward.
func (w *indexed[K, T]) fireEarlyAfter(o *open, time int64) {
	if time < o.EarlyAt-w.Every {
		o.EarlyAt = Grid{Slide: w.Every}.lastStart(time) + w.Every
		w.early.Set(o.EarlyAt)
	}
}

// wakeBy makes sure that the key's timer fires no later than time.
func (w *indexed[K, T]) wakeBy(x *index, time int64) {
	if time >= x.Due {
		return
	}
	if x.Due != state.Never {
		w.due.Cancel(x.Due)
	}
	x.Due = time
	w.due.Set(time)
}

func (w *indexed[K, T]) fire(o *open, f Firing, last bool) {
	o.EarlyAt = state.Never
	w.pane[0] = o.Pane
	f.Span = o.span()
	f.Late = f.Late || o.Reopened
	stamp(w.keyed.Local, f.Span)
	w.contents.Emit(w.pane[:], f, last)
}

// onDue fires the windows that end now, drops those that have expired, and sets the key's next
// timer.
func (w *indexed[K, T]) onDue(time int64) {
	x := w.inlineIndex()
	if x == nil {
		w.onDueInOverflow(time)
		return
	}
	i := firstEnding(x.Windows, time+1)
	for ; i < len(x.Windows) && x.Windows[i].End-1 == time; i++ {
		w.fire(&x.Windows[i], Firing{}, w.Lateness == 0)
	}
	x.Due = state.Never
	if i < len(x.Windows) {
		x.Due = x.Windows[i].End - 1
	}
	for len(x.Windows) > 0 && w.late.expiry(x.Windows[0].span()) <= time {
		w.contents.Clear(x.Windows[0].Pane)
		x.Windows = x.Windows[1:]
	}
	if len(x.Windows) == 0 {
		w.indexes.Delete(struct{}{})
		return
	}
	x.Due = min(x.Due, w.late.expiry(x.Windows[0].span()))
	w.due.Set(x.Due)
}

// onDueInOverflow is onDue for a key that has overflowed. The key's timer is never later than a
// window's expiry, so no window is left that has expired before this time.
func (w *indexed[K, T]) onDueInOverflow(time int64) {
	ending, due := w.overflow.endingAt(time)
	for _, o := range ending {
		old := o
		w.fire(&o, Firing{}, w.Lateness == 0)
		if w.Lateness == 0 {
			w.expireInOverflow(old)
		} else {
			w.overflow.replace(o, old)
		}
		w.keyed.Space.Step()
	}
	if w.Lateness > 0 {
		expired, next := w.overflow.endingAt(time - w.Lateness)
		for _, o := range expired {
			w.expireInOverflow(o)
			w.keyed.Space.Step()
		}
		due = min(due, operator.Plus(next, w.Lateness))
	}
	if due == state.Never {
		w.indexes.Delete(struct{}{})
		return
	}
	x, _ := w.indexes.Update(struct{}{})
	x.Due = due
	w.due.Set(due)
}

func (w *indexed[K, T]) expireInOverflow(o open) {
	w.contents.Clear(o.Pane)
	w.overflow.remove(o)
}

func (w *indexed[K, T]) onEarly(time int64) {
	if w.indexes.Get(struct{}{}) == nil {
		return
	}
	x := w.inlineIndex()
	if x == nil {
		for _, o := range w.overflow.earlyAt(time) {
			old := o
			w.fire(&o, Firing{Early: true}, false)
			w.overflow.replace(o, old)
			w.keyed.Space.Step()
		}
		return
	}
	for i := range x.Windows {
		if o := &x.Windows[i]; o.EarlyAt <= time {
			w.fire(o, Firing{Early: o.span() != Timeless}, false)
		}
	}
}
