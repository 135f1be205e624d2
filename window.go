package weir

import (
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
	spec  *windowSpec
}

//go:noinline
func (s KeyedStream[K, T]) windowed(spec *windowSpec) Windowed[K, T] { return Windowed[K, T]{s, spec} }

// Tumbling cuts time into windows of one size, counted from 1970 in UTC.
func (s KeyedStream[K, T]) Tumbling(size time.Duration) Windowed[K, T] {
	return s.windowed(tumblingWindows(size))
}

// Sliding starts a window of the given size at every multiple of slide.
func (s KeyedStream[K, T]) Sliding(size, slide time.Duration) Windowed[K, T] {
	return s.windowed(slidingWindows(size, slide))
}

// Sessions groups records that follow each other within gap. A session ends one
// gap after its last record.
func (s KeyedStream[K, T]) Sessions(gap time.Duration) Windowed[K, T] {
	return s.windowed(fixedSessions(gap))
}

// SessionsBy is like Sessions, with a gap of at least 1ms for each record.
func (s KeyedStream[K, T]) SessionsBy(gap func(T) time.Duration) Windowed[K, T] {
	return s.windowed(variableSessions(func(dst []window.Span, v T, ts int64) []window.Span {
		return append(dst, window.Span{Start: ts, End: ts + gap(v).Milliseconds()})
	}))
}

// Windows puts each record into the windows that assign returns for it and its
// timestamp. Windows with the same start and end are one.
func (s KeyedStream[K, T]) Windows(assign func(v T, t time.Time) []Window) Windowed[K, T] {
	return s.windowed(ownWindows(func(dst []window.Span, v T, ts int64) []window.Span {
		return appendDistinct(dst, assign(v, timeAt(ts)))
	}))
}

// Count fires and empties a key's window at every size-th record. Like
// SlidingCount and GlobalWindow, it ignores time: records left at the end of input do
// not fire, and results are stamped with the end of time.
func (s KeyedStream[K, T]) Count(size int) Windowed[K, T] {
	return s.windowed(countWindows(size, size))
}

// SlidingCount fires a key's last size records, or fewer at first, at every
// slide-th.
func (s KeyedStream[K, T]) SlidingCount(size, slide int) Windowed[K, T] {
	return s.windowed(countWindows(size, slide))
}

// GlobalWindow gives each key one window, which only a [Windowed.Trigger] or
// [Windowed.FireEvery] fires.
func (s KeyedStream[K, T]) GlobalWindow() Windowed[K, T] {
	return s.windowed(&windowSpec{settings: "a global window"})
}

// Offset shifts tumbling or sliding windows, by a duration that may be negative.
func (w Windowed[K, T]) Offset(d time.Duration) Windowed[K, T] {
	return w.keyed.windowed(w.spec.withOffset(d))
}

// AllowLateness keeps a window for d after it has fired. Each record that it
// gets meanwhile fires it again, with all its contents. See also [Late].
func (w Windowed[K, T]) AllowLateness(d time.Duration) Windowed[K, T] {
	return w.keyed.windowed(w.spec.withLateness(d))
}

// FireEvery also fires a window early, when the watermark reaches a multiple of
// d and has passed a record that was added since the last firing.
func (w Windowed[K, T]) FireEvery(d time.Duration) Windowed[K, T] {
	return w.keyed.windowed(w.spec.withEarlyFirings(d, false))
}

// FireEveryByClock is like FireEvery, but goes by the wall clock.
func (w Windowed[K, T]) FireEveryByClock(d time.Duration) Windowed[K, T] {
	return w.keyed.windowed(w.spec.withEarlyFirings(d, true))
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
	return w.keyed.windowed(w.spec.withTrigger(func(v T, n int64) (fire, purge bool) {
		action := decide(v, int(n))
		return action&Fire != 0, action&Purge != 0
	}))
}

// Late returns the records that came too late for the operator that has been made of these very
// windows. It is [Late] without the type argument:
//
//	hours := byCard.Tumbling(time.Hour)
//	totals := weir.Aggregate(hours, "totals", add, nil)
//	late := hours.Late()
func (w Windowed[K, T]) Late() Stream[T] {
	return Stream[T]{core: w.spec.late(w.keyed.stream.core.job)}
}

// addWindows adds the operator that suits the windows and their contents.
func addWindows[K comparable, T, O any](w Windowed[K, T], name string, merges bool, newContents func(*Setup[K, O]) window.Contents[T]) Stream[O] {
	spec := w.spec.forContents(merges)
	return addWindowOperator(w, spec, name, func(s *Setup[K, O], late func(T, int64)) {
		contents := newContents(s)
		switch {
		case spec.counted:
			window.Counted(s.keyed, spec.grid.Size, spec.grid.Slide, contents)
		case spec.sliceable(merges):
			window.Sliced(s.keyed, *spec.grid, spec.timing.Lateness, contents, late)
		default:
			window.Indexed(s.keyed, rulesOf[T](spec), contents, late)
		}
	})
}

func rulesOf[T any](spec *windowSpec) window.Rules[T] {
	rules := window.Rules[T]{Timing: spec.timing}
	rules.Trigger, _ = spec.trigger.(func(T, int64) (bool, bool))
	rules.Assign, _ = spec.assignByRecord.(func([]window.Span, T, int64) []window.Span)
	if assign := spec.assignByTime; assign != nil {
		rules.Assign = func(dst []window.Span, _ T, ts int64) []window.Span { return assign(dst, ts) }
	}
	return rules
}

// addWindowOperator adds an operator for w, whose completed settings are spec.
func addWindowOperator[K comparable, T, O any](w Windowed[K, T], spec *windowSpec, name string, build func(s *Setup[K, O], late func(T, int64))) Stream[O] {
	n := addKeyed(w.keyed.stream.core.job, name, "window", func(s *Setup[K, O]) { build(s, operator.Emitter[T](s.base().outputs, lateSide)) })
	n.Description = spec.settings
	n.code.Signature.Settings = spec.settings
	n.mistakes = append(n.mistakes, spec.mistakes...)
	if spec.timed() {
		declareSide[T](n, lateSide)
	}
	n.windows = w.spec
	connectKeyed(w.keyed, n, 1)
	return outputOf[O](n, "")
}
