package operator

import (
	"fmt"
	"io"
	"time"

	"github.com/weir/weir/internal/base/mailbox"
	"github.com/weir/weir/internal/checkpoint/snapshot"
)

// Collector takes the records of one split for one turn, and keeps its
// watermark.
type Collector[T any] struct {
	next    func(T, int64)
	signal  *mailbox.Signal
	current CurrentOperator
	left    int // records in this turn
	timeOf  func(T) time.Time
	// plainUpTo is the newest timestamp in this turn. A record that is no newer needs
	// only passing on.
	plainUpTo int64

	source *Source[T]
	split  *split[T]
	now    int64
	others int64 // the lowest watermark apart from the split's
	worked bool  // without a record
	paused bool  // the split has got too far ahead
}

// Emit passes a record on, and reports whether the turn goes on.
func (c *Collector[T]) Emit(v T, ts int64) bool {
	c.left--
	if c.timeOf != nil {
		ts = c.timeOf(v).UnixMilli()
	}
	if ts == zeroTime && !c.source.spec.Time.Ingestion {
		return c.rejectUndated(v)
	} else if ts <= c.plainUpTo {
		c.next(v, ts)
	} else {
		c.emitNewest(v, ts)
	}
	c.current.Enter()
	return c.left > 0 && !c.paused && !c.signal.Interrupted()
}

// zeroTime is the zero [time.Time] in Unix milliseconds.
const zeroTime = -62135596800000

// rejectUndated keeps a record from passing for late, or for one of the year 1.
func (c *Collector[T]) rejectUndated(v T) bool {
	c.left++ // Reject counts it again
	raw := fmt.Sprintf("%+v", v)
	return c.Reject(raw, fmt.Errorf("split %q: the event time of %.200s is zero; is its field missing or misnamed?", c.split.ID, raw))
}

func (c *Collector[T]) emitNewest(v T, ts int64) {
	s := c.source
	t := &s.spec.Time
	if t.MaxAhead > 0 && ts > c.now+t.MaxAhead {
		s.env.Counts.Future++
		s.spec.Future(v, ts)
		return
	}
	c.next(v, ts)
	c.plainUpTo = ts
	if t.Of != nil && t.MaxDelay != EndOfTime {
		c.Watermark(Plus(ts, -t.MaxDelay-1))
	}
}

// Watermark raises the split's watermark.
func (c *Collector[T]) Watermark(watermark int64) {
	s := c.source
	if watermark <= c.split.Watermark || s.spec.Time.Ingestion {
		return
	}
	// Only the end of all input ends time.
	c.split.Watermark = min(watermark, EndOfTime-1)
	c.split.changed = true
	c.paused = s.ahead(c.split)
	s.raise(min(c.split.Watermark, c.others))
}

// Reject reports input that is no record, and whether the turn goes on.
func (c *Collector[T]) Reject(raw string, err error) bool {
	c.left--
	c.source.spec.Reject(raw, err)
	c.current.Enter()
	return c.left > 0 && !c.paused && !c.signal.Interrupted()
}

// PausingCollector returns one without a job, whose turn is over after every record.
func PausingCollector[T any](emit func(T, int64), reject func(raw string, err error)) *Collector[T] {
	env := &Env{Task: &Task{Interrupts: mailbox.NewSignal()}}
	c := &NewSource(env, SourceSpec[T]{Emit: emit, Reject: reject}).collector
	// A split at the end of time has no watermark to pass on.
	c.split = &split[T]{Split: snapshot.Split{Watermark: EndOfTime}}
	c.left = 1
	return c
}

// HasRecords reports whether a reader has any input at hand, which is dropped.
func HasRecords[T any](reader SplitReader[T]) (bool, error) {
	c := PausingCollector(func(T, int64) {}, func(string, error) {})
	if err := reader.Read(c); err != nil && err != io.EOF { //nolint:errorlint // as in Source.read
		return false, err
	}
	return c.left < 1, nil
}

// Busy is for a reader that works without a record to show for it. It reports whether the
// turn goes on, and has the reader called again at once if not.
func (c *Collector[T]) Busy() bool {
	c.worked = true
	return !c.signal.Interrupted()
}
