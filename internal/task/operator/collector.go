package operator

import (
	"fmt"
	"io"
	"time"

	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/internal/base/mailbox"
	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/restart"
)

// A Collector takes the records that a reader emits, and keeps the watermark of its split. The
// splits of a subtask are read in turns. A turn is one call of the reader, which should return as
// soon as the collector tells it that the turn is over.
type Collector[T any] struct {
	next    func(T, int64)
	signal  *mailbox.Signal
	current CurrentOperator
	// left is the number of records that the turn still allows.
	left   int
	timeOf func(T) time.Time
	// plainUpTo is the newest timestamp in this turn. A record that is no newer needs
	// only passing on.
	plainUpTo int64

	source *Source[T]
	split  *split[T]
	// now is the wall clock at the start of the turn.
	now int64
	// others is the lowest watermark of the other splits.
	others int64
	// worked says that the reader has made progress without emitting a record.
	worked bool
	// paused says that the split has got too far ahead of the others in event time.
	paused bool
	// caughtUp is when the reader had read everything, if it has said so in this turn, or NoTime.
	caughtUp int64
	// stalled says that the reader cannot tell whether there is input.
	stalled bool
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

// rejectUndated rejects a record whose event time is zero, which would otherwise pass for a late
// one.
func (c *Collector[T]) rejectUndated(v T) bool {
	c.left++ // Reject counts the record again.
	raw := fmt.Sprintf("%+v", v)
	return c.Reject(raw, fmt.Errorf("split %q: the event time of %.200s is zero; is its field missing or misnamed?", c.split.ID, raw))
}

// emitNewest handles a record with the newest timestamp so far, which may move the watermark.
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
	if c.timeOf != nil && t.MaxDelay != EndOfTime {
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

// CaughtUp notes that the reader had read everything so many milliseconds before the turn.
func (c *Collector[T]) CaughtUp(age int64) { c.caughtUp = c.now - max(age, 0) }

// Stalled notes that the reader cannot tell whether there is input.
func (c *Collector[T]) Stalled() { c.stalled = true }

// BeginUnit notes that the reader is in the middle of a unit.
func (c *Collector[T]) BeginUnit() {
	s := c.source
	if a := s.spec.Alignment; a != checkpoint.Aligned {
		s.env.Fail(restart.Permanent(fmt.Errorf("its transactions stay whole only if checkpoints are %v, but they are %v", checkpoint.Aligned, a)))
	}
	s.inUnit = true
}

// EndUnit notes that the reader is between units, and reports whether the turn goes on.
func (c *Collector[T]) EndUnit() bool {
	s := c.source
	s.inUnit = false
	return !s.yield && !s.drained && c.left > 0 && !c.paused && !c.signal.Interrupted()
}

// Reject reports input that could not be made into a record, and returns whether the turn goes on.
func (c *Collector[T]) Reject(raw string, err error) bool {
	c.left--
	c.source.spec.Reject(c.split.reader, raw, err)
	c.current.Enter()
	return c.left > 0 && !c.paused && !c.signal.Interrupted()
}

// PausingCollector returns a collector for use outside a job. Its turn is over after every record.
func PausingCollector[T any](emit func(T, int64), reject func(raw string, err error)) *Collector[T] {
	env := &Env{Task: &Task{Interrupts: mailbox.NewSignal()}}
	spec := SourceSpec[T]{Emit: emit, Reject: func(_ SplitReader[T], raw string, err error) { reject(raw, err) }}
	c := &NewSource(env, spec).collector
	// A split at the end of time has no watermark to pass on.
	c.split = &split[T]{Split: snapshot.Split{Watermark: EndOfTime}}
	c.left = 1
	return c
}

// HasRecords reports whether a reader has any input at hand. What it reads to find out is dropped.
func HasRecords[T any](reader SplitReader[T]) (bool, error) {
	c := PausingCollector(func(T, int64) {}, func(string, error) {})
	if err := reader.Read(c); err != nil && err != io.EOF { //nolint:errorlint // as in Source.read
		return false, err
	}
	return c.left < 1, nil
}

// Busy notes that the reader is making progress without a record to show for it, and reports
// whether the turn goes on. Such a reader is called again without a pause.
func (c *Collector[T]) Busy() bool {
	c.worked = true
	return !c.signal.Interrupted()
}
