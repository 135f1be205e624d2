package operator

import (
	"fmt"
	"io"

	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/internal/base/mailbox"
	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/restart"
)

// A Turn is one call of a reader, which should return as soon as it is told that the turn is over. The
// splits of a subtask are read in turns, and each turn keeps the watermark of its split.
type Turn struct {
	signal  *mailbox.Signal
	current CurrentOperator
	// left is the number of records that the turn still allows.
	left int
	// plainUpTo is the newest timestamp in this turn. A record that is no newer needs
	// only passing on.
	plainUpTo int64
	// stamped is the newest timestamp that a [Stamp] has given to what was made of the current record.
	stamped int64

	source *Source
	split  *split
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

func (t *Turn) goesOn() bool { return t.left > 0 && !t.paused && !t.signal.Interrupted() }

// ingestionTime returns a timestamp that is not late, even if the clock was set back.
func (t *Turn) ingestionTime() int64 { return max(t.now, Plus(t.source.watermark, 1)) }

// zeroTime is the zero [time.Time] in Unix milliseconds.
const zeroTime = -62135596800000

// setAsideUndated rejects a record whose event time is zero, which would otherwise pass for a late
// one.
func (t *Turn) setAsideUndated(raw string) {
	err := fmt.Errorf("split %q: the event time of %.200s is zero; is its field missing or misnamed?", t.split.ID, raw)
	t.source.spec.Reject(t.split.reader, raw, err)
}

// inFuture reports whether a timestamp is too far ahead of the clock.
func (t *Turn) inFuture(ts int64) bool {
	maxAhead := t.source.spec.Time.MaxAhead
	return maxAhead > 0 && ts > t.now+maxAhead
}

// sawNewest notes the newest timestamp so far. Unless the reader gives the watermarks, it moves them.
func (t *Turn) sawNewest(ts int64, movesWatermark bool) {
	t.plainUpTo = ts
	if maxDelay := t.source.spec.Time.MaxDelay; movesWatermark && maxDelay != EndOfTime {
		t.Watermark(Plus(ts, -maxDelay-1))
	}
}

// Watermark raises the split's watermark.
func (t *Turn) Watermark(watermark int64) {
	s := t.source
	if watermark <= t.split.Watermark || s.spec.Time.Ingestion {
		return
	}
	// Only the end of all input ends time.
	t.split.Watermark = min(watermark, EndOfTime-1)
	t.split.changed = true
	t.paused = s.ahead(t.split)
	s.raise(min(t.split.Watermark, t.others))
}

// CaughtUp notes that the reader had read everything so many milliseconds before the turn.
func (t *Turn) CaughtUp(age int64) { t.caughtUp = t.now - max(age, 0) }

// Stalled notes that the reader cannot tell whether there is input.
func (t *Turn) Stalled() { t.stalled = true }

// BeginUnit notes that the reader is in the middle of a unit.
func (t *Turn) BeginUnit() {
	s := t.source
	if a := s.spec.Alignment; a != checkpoint.Aligned {
		s.env.Fail(restart.Permanent(fmt.Errorf("its transactions stay whole only if checkpoints are %v, but they are %v", checkpoint.Aligned, a)))
	}
	s.inUnit = true
}

// EndUnit notes that the reader is between units, and reports whether the turn goes on.
func (t *Turn) EndUnit() bool {
	s := t.source
	s.inUnit = false
	return !s.yield && !s.drained && t.goesOn()
}

// Reject reports input that could not be made into a record, and returns whether the turn goes on.
func (t *Turn) Reject(raw string, err error) bool {
	t.left--
	t.source.spec.Reject(t.split.reader, raw, err)
	t.current.Enter()
	return t.goesOn()
}

// detach makes this a turn outside a job, which is over after every record.
func (t *Turn) detach(reject func(raw string, err error)) {
	env := &Env{Task: &Task{Interrupts: mailbox.NewSignal()}}
	NewSource(env, SourceSpec{Reject: func(_ SplitReader, raw string, err error) { reject(raw, err) }}, t)
	// A split at the end of time has no watermark to pass on.
	t.split = &split{Split: snapshot.Split{Watermark: EndOfTime}}
	t.left = 1
}

// HasRecords reports whether a reader that emits into a [PausingCollector] has any input at hand.
func (t *Turn) HasRecords(reader SplitReader) (bool, error) {
	if err := reader.Read(); err != nil && err != io.EOF { //nolint:errorlint // as in Source.read
		return false, err
	}
	return t.left < 1, nil
}

// Busy notes that the reader is making progress without a record to show for it, and reports
// whether the turn goes on. Such a reader is called again without a pause.
func (t *Turn) Busy() bool {
	t.worked = true
	return !t.signal.Interrupted()
}
