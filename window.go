package weir

import (
	"fmt"
	"slices"
	"time"

	"github.com/weir/weir/internal/task/operator"
	"github.com/weir/weir/internal/task/window"
)

// A Window is a stretch of time, End excluded. Count and global windows have
// the zero Window.
type Window struct{ Start, End time.Time }

// Windowed is a keyed stream cut into windows, ready for [Aggregate], [Reduce]
// or [ProcessWindow]. A window of time fires when the watermark reaches its last
// millisecond, which is also the timestamp of its results.
type Windowed[K comparable, T any] struct {
	keyed KeyedStream[K, T]
	// settings describe all that gives the state its meaning.
	settings string
	// grid is over time, or over the records' numbers if counted is set. It is nil for other
	// windows.
	grid     *window.Grid
	counted  bool
	rules    window.Rules[T]
	mistakes []error
}

func (s KeyedStream[K, T]) windowed(format string, args ...any) Windowed[K, T] {
	return Windowed[K, T]{keyed: s, settings: fmt.Sprintf(format, args...)}
}

func (w *Windowed[K, T]) require(ok bool, format string, args ...any) {
	if !ok {
		w.mistakes = append(slices.Clip(w.mistakes), fmt.Errorf(format, args...))
	}
}

// millis returns a duration in milliseconds. It records a mistake if that is not whole, or below
// least.
func (w *Windowed[K, T]) millis(what string, d, least time.Duration) int64 {
	w.require(d >= least && d%time.Millisecond == 0, "the %s is %v; it must be whole milliseconds, at least %v", what, d, least)
	return d.Milliseconds()
}

// Tumbling cuts time into windows of one size, counted from 1970 in UTC.
func (s KeyedStream[K, T]) Tumbling(size time.Duration) Windowed[K, T] {
	w := s.windowed("tumbling windows of %v", size)
	ms := w.millis("window size", size, time.Millisecond)
	w.grid = &window.Grid{Size: ms, Slide: ms}
	return w
}

// Sliding starts a window of the given size at every multiple of slide.
func (s KeyedStream[K, T]) Sliding(size, slide time.Duration) Windowed[K, T] {
	w := s.windowed("sliding windows of %v every %v", size, slide)
	w.grid = &window.Grid{Size: w.millis("window size", size, time.Millisecond), Slide: w.millis("slide", slide, time.Millisecond)}
	return w
}

// Sessions groups records that follow each other within gap. A session ends one
// gap after its last record.
func (s KeyedStream[K, T]) Sessions(gap time.Duration) Windowed[K, T] {
	w := s.SessionsBy(func(T) time.Duration { return gap })
	w.settings = fmt.Sprintf("sessions with a gap of %v", gap)
	w.millis("gap", gap, time.Millisecond)
	return w
}

// SessionsBy is like Sessions, with a gap of at least 1ms for each record.
func (s KeyedStream[K, T]) SessionsBy(gap func(T) time.Duration) Windowed[K, T] {
	w := s.windowed("sessions with a gap for each record")
	w.rules.Merge = true
	w.rules.Assign = func(dst []window.Span, v T, ts int64) []window.Span {
		return append(dst, window.Span{Start: ts, End: ts + gap(v).Milliseconds()})
	}
	return w
}

// Windows puts each record into the windows that assign returns for it and its
// timestamp. Windows with the same start and end are one.
func (s KeyedStream[K, T]) Windows(assign func(v T, t time.Time) []Window) Windowed[K, T] {
	w := s.windowed("windows of the job's own")
	w.rules.Assign = func(dst []window.Span, v T, ts int64) []window.Span {
		for _, w := range assign(v, timeAt(ts)) {
			if span := (window.Span{Start: w.Start.UnixMilli(), End: w.End.UnixMilli()}); !slices.Contains(dst, span) {
				dst = append(dst, span)
			}
		}
		return dst
	}
	return w
}

// Count fires and empties a key's window at every size-th record. Like
// SlidingCount and GlobalWindow, it ignores time: records left at the end of input do
// not fire, and results are stamped with the end of time.
func (s KeyedStream[K, T]) Count(size int) Windowed[K, T] { return s.SlidingCount(size, size) }

// SlidingCount fires a key's last size records, or fewer at first, at every
// slide-th.
func (s KeyedStream[K, T]) SlidingCount(size, slide int) Windowed[K, T] {
	w := s.windowed("windows of %d records every %d", size, slide)
	w.require(size > 0 && slide > 0, "the window's size and slide are %d and %d; they must be above zero", size, slide)
	w.grid = &window.Grid{Size: int64(size), Slide: int64(slide)}
	w.counted = true
	return w
}

// GlobalWindow gives each key one window, which only a [Windowed.Trigger] or
// [Windowed.FireEvery] fires.
func (s KeyedStream[K, T]) GlobalWindow() Windowed[K, T] { return s.windowed("a global window") }

// Offset shifts tumbling or sliding windows, by a duration that may be negative.
func (w Windowed[K, T]) Offset(d time.Duration) Windowed[K, T] {
	w.require(w.grid != nil && !w.counted, "only tumbling and sliding windows have an offset")
	if w.grid != nil && d != 0 {
		w.settings += fmt.Sprintf(", offset by %v", d)
		w.grid = &window.Grid{Size: w.grid.Size, Slide: w.grid.Slide, Offset: w.millis("offset", d, -Forever)}
	}
	return w
}

// AllowLateness keeps a window for d after it has fired. Each record that it
// gets meanwhile fires it again, with all its contents. See also [Late].
func (w Windowed[K, T]) AllowLateness(d time.Duration) Windowed[K, T] {
	if d != 0 {
		w.require(w.timed(), "count and global windows have no lateness")
		w.settings += fmt.Sprintf(", kept for %v", d)
		w.rules.Lateness = w.millis("allowed lateness", d, 0)
	}
	return w
}

// FireEvery also fires a window early, when the watermark reaches a multiple of
// d and has passed a record that was added since the last firing.
func (w Windowed[K, T]) FireEvery(d time.Duration) Windowed[K, T] {
	w.require(!w.counted, "count windows cannot fire early")
	w.require(w.rules.Every == 0, "the window is given two periods at which to fire early")
	w.settings += ", firing early"
	w.rules.Every = w.millis("period of early firings", d, time.Millisecond)
	return w
}

// FireEveryByClock is like FireEvery, but goes by the wall clock.
func (w Windowed[K, T]) FireEveryByClock(d time.Duration) Windowed[K, T] {
	w = w.FireEvery(d)
	w.settings += " by the clock"
	w.rules.EveryByClock = true
	return w
}

// An Action is what a trigger does with its window. Fire|Purge does both.
type Action uint8

const (
	// Continue does nothing.
	Continue Action = 0
	// Fire emits the window's result.
	Fire Action = 1
	// Purge empties the window.
	Purge Action = 2
)

// Trigger asks, after each record is added, what to do with its window, which
// then holds n. A window of time also fires at its end, unless it is empty.
func (w Windowed[K, T]) Trigger(decide func(v T, n int) Action) Windowed[K, T] {
	w.require(!w.counted, "count windows take no trigger; use GlobalWindow")
	w.require(w.rules.Trigger == nil, "the window is given two triggers")
	w.settings += ", with a trigger"
	w.rules.Trigger = func(v T, n int64) (fire, purge bool) {
		action := decide(v, int(n))
		return action&Fire != 0, action&Purge != 0
	}
	return w
}

func (w Windowed[K, T]) timed() bool { return !w.counted && (w.grid != nil || w.rules.Assign != nil) }

// plainTumbling reports whether the windows tumble, and each fires exactly once.
func (w Windowed[K, T]) plainTumbling() bool {
	r := w.rules
	return w.grid != nil && !w.counted && w.grid.Size == w.grid.Slide && r.Lateness == 0 && r.Every == 0 && r.Trigger == nil
}

// addWindows adds the operator that suits the windows and their contents.
func addWindows[K comparable, T, O any](w Windowed[K, T], name string, merges bool, newContents func(*Setup[K, O]) window.Contents[T]) Stream[O] {
	rules, grid := w.rules, w.grid
	fires := rules.Every > 0 || rules.Trigger != nil
	w.require(merges || !rules.Merge, "sessions merge, so the aggregate needs a merge function")
	w.require(fires || w.counted || w.timed(), "a global window never fires without Trigger or FireEvery")
	overlap := grid != nil && grid.Size > grid.Slide
	if overlap && !merges {
		w.settings += ", not merged"
	}
	return addWindowOperator(w, name, func(s *Setup[K, O], late func(T, int64)) {
		contents := newContents(s)
		switch {
		case w.counted:
			window.Counted(s.keyed, grid.Size, grid.Slide, contents)
		case grid != nil && !fires && (merges || !overlap):
			window.Sliced(s.keyed, *grid, rules.Lateness, contents, late)
		case grid != nil:
			onGrid := rules
			onGrid.Assign = func(dst []window.Span, _ T, ts int64) []window.Span { return grid.AppendWindows(dst, ts) }
			window.Indexed(s.keyed, onGrid, contents, late)
		default:
			window.Indexed(s.keyed, rules, contents, late)
		}
	})
}

func addWindowOperator[K comparable, T, O any](w Windowed[K, T], name string, build func(s *Setup[K, O], late func(T, int64))) Stream[O] {
	n := addKeyed(w.keyed.stream.core.job, name, "window", func(s *Setup[K, O]) { build(s, operator.Emitter[T](s.base().outputs, lateSide)) })
	n.Description = w.settings
	n.code.Signature.Settings = w.settings
	n.mistakes = append(n.mistakes, w.mistakes...)
	if w.timed() {
		declareSide[T](n, lateSide)
	}
	connectKeyed(w.keyed, n, 1)
	return outputOf[O](n, "")
}
