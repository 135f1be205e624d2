package operator

import (
	"fmt"
	"time"

	"github.com/weir/weir/internal/base/apart"
)

// A Collector takes the records that a reader emits. All that does not depend on their type is in its Turn.
type Collector[T any] struct {
	turn         Turn
	next, future func(T, int64)
	timeOf       func(T) time.Time
}

// NewCollector returns a collector for [NewSource]. emit takes its records, and future those that are
// dated more than MaxAhead ahead of the clock. timeOf is nil if the readers give timestamps and watermarks.
func NewCollector[T any](emit, future func(T, int64), timeOf func(T) time.Time, ingestion bool) *Collector[T] {
	c := apart.Copy(Collector[T]{next: emit, future: future, timeOf: timeOf})
	if ingestion {
		c.next = func(v T, _ int64) { emit(v, c.turn.ingestionTime()) }
	}
	return c
}

// StampLater leaves the timestamps to a [Stamp] further down the chain. The watermark moves only once
// all that is made of a record has passed.
func (c *Collector[T]) StampLater() {
	t, emit := &c.turn, c.next
	// The reader's own timestamps would not go with those watermarks.
	c.timeOf = func(T) time.Time { return time.UnixMilli(NoTime) }
	c.next = func(v T, ts int64) {
		t.stamped = NoTime
		emit(v, ts)
		if t.stamped > t.plainUpTo {
			t.sawNewest(t.stamped, true)
		}
	}
}

// Stamp returns what gives records their timestamps in a source's chain, as a [Collector] with timeOf does.
func Stamp[T any](env *Env, timeOf func(T) time.Time, next, future func(T, int64)) func(T, int64) {
	return func(v T, _ int64) {
		switch t, ts := env.Turn, timeOf(v).UnixMilli(); {
		case ts == zeroTime:
			t.setAsideUndated(fmt.Sprintf("%+v", v))
		case t.inFuture(ts):
			env.Counts.Future++
			future(v, ts)
		default:
			t.stamped = max(t.stamped, ts)
			next(v, ts)
		}
	}
}

// PausingCollector returns a collector for use outside a job. Its turn is over after every record.
func PausingCollector[T any](emit func(T, int64), reject func(raw string, err error)) *Collector[T] {
	c := NewCollector(emit, nil, nil, false)
	c.turn.detach(reject)
	return c
}

// Turn returns the part that needs no T.
func (c *Collector[T]) Turn() *Turn { return &c.turn }

// Emit passes a record on, and reports whether the turn goes on.
func (c *Collector[T]) Emit(v T, ts int64) bool {
	t := &c.turn
	if c.timeOf != nil {
		ts = c.timeOf(v).UnixMilli()
	}
	switch {
	case ts == zeroTime && !t.source.spec.Time.Ingestion:
		t.left--
		t.setAsideUndated(fmt.Sprintf("%+v", v))
	case ts <= t.plainUpTo:
		t.left--
		c.next(v, ts)
	case t.inFuture(ts):
		t.left--
		t.source.env.Counts.Future++
		c.future(v, ts)
	default:
		t.left--
		c.next(v, ts)
		t.sawNewest(ts, c.timeOf != nil)
	}
	t.current.Enter()
	return t.goesOn()
}
