package weir

import (
	"fmt"
	"slices"
	"time"

	"github.com/weir/weir/internal/task/window"
)

// A windowSpec is a [Windowed] without its types, which a job therefore need not compile. Several of
// those may share one, so a method that adds a setting returns a copy.
type windowSpec struct {
	// settings describe all that gives the state its meaning.
	settings string
	// grid is over time, or over the records' numbers if counted is set. It is nil for other
	// windows.
	grid    *window.Grid
	counted bool
	timing  window.Timing
	// assignByTime is set for windows that follow from a timestamp alone.
	assignByTime func(dst []window.Span, ts int64) []window.Span
	// assignByRecord and trigger are nil, or the Assign and the Trigger of a [window.Rules].
	assignByRecord, trigger any
	mistakes                []error
}

func newWindowSpec(format string, args ...any) *windowSpec {
	return &windowSpec{settings: fmt.Sprintf(format, args...)}
}

func (w *windowSpec) require(ok bool, format string, args ...any) {
	if !ok {
		w.mistakes = append(slices.Clip(w.mistakes), fmt.Errorf(format, args...))
	}
}

// millis returns a duration in milliseconds. It records a mistake if that is not whole, or not positive.
func (w *windowSpec) millis(what string, d time.Duration) int64 {
	return w.millisFrom(time.Millisecond, what, d)
}

// millisFrom is millis for a duration that may be as low as least.
func (w *windowSpec) millisFrom(least time.Duration, what string, d time.Duration) int64 {
	w.require(d >= least && d%time.Millisecond == 0, "the %s is %v; it must be whole milliseconds, at least %v", what, d, least)
	return d.Milliseconds()
}

func tumblingWindows(size time.Duration) *windowSpec {
	w := newWindowSpec("tumbling windows of %v", size)
	ms := w.millis("window size", size)
	w.grid = &window.Grid{Size: ms, Slide: ms}
	return w
}

func slidingWindows(size, slide time.Duration) *windowSpec {
	w := newWindowSpec("sliding windows of %v every %v", size, slide)
	w.grid = &window.Grid{Size: w.millis("window size", size), Slide: w.millis("slide", slide)}
	return w
}

func fixedSessions(gap time.Duration) *windowSpec {
	w := newWindowSpec("sessions with a gap of %v", gap)
	ms := w.millis("gap", gap)
	w.timing.Merge = true
	w.assignByTime = func(dst []window.Span, ts int64) []window.Span {
		return append(dst, window.Span{Start: ts, End: ts + ms})
	}
	return w
}

func variableSessions(assign any) *windowSpec {
	return &windowSpec{settings: "sessions with a gap for each record", timing: window.Timing{Merge: true}, assignByRecord: assign}
}

func ownWindows(assign any) *windowSpec {
	return &windowSpec{settings: "windows of the job's own", assignByRecord: assign}
}

func appendDistinct(dst []window.Span, windows []Window) []window.Span {
	for _, w := range windows {
		span := window.Span{Start: w.Start.UnixMilli(), End: w.End.UnixMilli()}
		if !slices.Contains(dst, span) {
			dst = append(dst, span)
		}
	}
	return dst
}

func countWindows(size, slide int) *windowSpec {
	w := newWindowSpec("windows of %d records every %d", size, slide)
	w.require(size > 0 && slide > 0, "the window's size and slide are %d and %d; they must be above zero", size, slide)
	w.grid = &window.Grid{Size: int64(size), Slide: int64(slide)}
	w.counted = true
	return w
}

func (w *windowSpec) withOffset(d time.Duration) *windowSpec {
	w = new(*w)
	w.require(w.grid != nil && !w.counted, "only tumbling and sliding windows have an offset")
	if w.grid != nil && d != 0 {
		w.settings += fmt.Sprintf(", offset by %v", d)
		w.grid = &window.Grid{Size: w.grid.Size, Slide: w.grid.Slide, Offset: w.millisFrom(-Forever, "offset", d)}
	}
	return w
}

func (w *windowSpec) withLateness(d time.Duration) *windowSpec {
	w = new(*w)
	if d != 0 {
		w.require(w.timed(), "count and global windows have no lateness")
		w.settings += fmt.Sprintf(", kept for %v", d)
		w.timing.Lateness = w.millisFrom(0, "allowed lateness", d)
	}
	return w
}

func (w *windowSpec) withEarlyFirings(period time.Duration, byClock bool) *windowSpec {
	w = new(*w)
	w.require(!w.counted, "count windows cannot fire early")
	w.require(w.timing.Every == 0, "the window is given two periods at which to fire early")
	w.settings += ", firing early"
	w.timing.Every = w.millis("period of early firings", period)
	if byClock {
		w.settings += " by the clock"
		w.timing.EveryByClock = true
	}
	return w
}

func (w *windowSpec) withTrigger(trigger any) *windowSpec {
	w = new(*w)
	w.require(!w.counted, "count windows take no trigger; use GlobalWindow")
	w.require(w.trigger == nil, "the window is given two triggers")
	w.settings += ", with a trigger"
	w.trigger = trigger
	return w
}

// forContents completes the windows, once it is known whether what they hold can be merged.
func (w *windowSpec) forContents(merges bool) *windowSpec {
	w = new(*w)
	w.require(merges || !w.timing.Merge, "sessions merge, so the aggregate needs a merge function")
	w.require(w.firesEarly() || w.counted || w.timed(), "a global window never fires without Trigger or FireEvery")
	if w.overlap() && !merges {
		w.settings += ", not merged"
	}
	if w.grid != nil {
		w.assignByTime = w.grid.AppendWindows
	}
	return w
}

// late returns the late records of the one operator that is made of these windows.
func (w *windowSpec) late(job *Job) *stream {
	made := slices.DeleteFunc(slices.Clone(job.nodes), func(n *node) bool { return n.windows != w })
	if len(made) != 1 || !w.timed() {
		job.mistake("Late is called on %s, of which %d operators have been made so far; it needs windows of time, and one operator", w.settings, len(made))
		return &stream{job, []tap{{node: placeholder()}}}
	}
	return made[0].output(lateSide)
}

func (w *windowSpec) timed() bool {
	return !w.counted && (w.grid != nil || w.assignByTime != nil || w.assignByRecord != nil)
}

func (w *windowSpec) overlap() bool    { return w.grid != nil && w.grid.Size > w.grid.Slide }
func (w *windowSpec) firesEarly() bool { return w.timing.Every > 0 || w.trigger != nil }

// sliceable reports whether windows of time can be put together from slices.
func (w *windowSpec) sliceable(merges bool) bool {
	return w.grid != nil && !w.firesEarly() && (merges || !w.overlap())
}

// plainTumbling reports whether the windows tumble, and each fires exactly once.
func (w *windowSpec) plainTumbling() bool {
	return w.grid != nil && !w.counted && w.grid.Size == w.grid.Slide && w.timing.Lateness == 0 && !w.firesEarly()
}
