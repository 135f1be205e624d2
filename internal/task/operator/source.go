package operator

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"sync/atomic"

	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/internal/base/apart"
	"github.com/weir/weir/internal/base/safe"
	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/internal/state"
	"github.com/weir/weir/internal/task/message"
)

// These times are in milliseconds.
const (
	// maxPoll is the longest pause between two polls of a quiet split, unless there are thousands.
	maxPoll = 100
	// ingestionPeriod is how often ingestion time moves while no record comes.
	ingestionPeriod = 50
)

const (
	// manySplits is the number of splits above which a task polls the quiet ones together.
	manySplits = 100
	// pollsPerMilli bounds the polls of quiet splits, once there are thousands.
	pollsPerMilli = 10
)

// A SplitReader is a user's reader, with its position encoded.
type SplitReader interface {
	// Read has the reader emit into the source's [Collector].
	Read() error
	Position() ([]byte, error)
	// Checkpointed takes a position that a complete checkpoint holds.
	Checkpointed(position []byte) error
	Unread() (records int64, known bool)
	Close() error
}

// SourceSpec is what a source is built from. Reject takes the input that is no record.
type SourceSpec struct {
	Open   func(split snapshot.Split, wake func()) (SplitReader, error)
	Reject func(from SplitReader, raw string, err error)
	Time   SourceTime
	Rate   *Rate // nil for no limit
	// Alignment is that of the job's checkpoints.
	Alignment checkpoint.Alignment
}

// SourceTime says how a source keeps time. Durations are in milliseconds. Zero turns IdleAfter,
// MaxLag, MaxDrift or MaxAhead off.
type SourceTime struct {
	Ingestion bool
	// MaxDelay is how far records may be out of order. With EndOfTime there are no watermarks.
	MaxDelay  int64
	IdleAfter int64
	MaxLag    int64
	MaxDrift  int64
	MaxAhead  int64
}

// A Timeline takes the watermarks and the idleness of a source. The task implements it.
type Timeline interface {
	Watermark(int64)
	Idle(bool)
}

// A SourceOperator is the operator at the head of a source task.
type SourceOperator interface {
	Operator
	// Start is called before any of the methods below.
	Start(Timeline)
	// Assign takes new splits, and the state of the whole source, from the scheduler.
	Assign(message.Splits) error
	// Drain makes the next Step outside a unit end time, with the splits as they are.
	Drain()
	// Step reads from one split that has input. If none has, next is when to try again.
	Step(now int64) (progress bool, next int64)
	// InUnit reports whether a reader is in the middle of a unit, which no barrier may divide.
	InUnit() bool
	// YieldAfterUnit makes the next Step return at the end of the current unit, if it gets there.
	YieldAfterUnit()
}

// A Source reads the splits of one subtask, in turns. The scheduler assigns the splits. The source
// reports their watermarks to it, and asks for another split when it has room for one.
type Source struct {
	env      *Env
	spec     SourceSpec
	timeline Timeline
	turn     *Turn

	splits []*split
	// reading is the index of the split that was read last.
	reading  int
	finished []finishedSplit
	// inUnit says that this split is in the middle of a unit, and yield that something waits for its end.
	inUnit, yield bool
	// overall is the scheduler's latest message about the source as a whole.
	overall message.Splits

	// These subsets of splits spare a step from going through all of them.
	active  Marks[*split] // These are not idle.
	bounded []*split      // These will end.
	changed []*split      // These have changed since the last report.

	watermark int64
	// overallChanged says that Assign has been called since the last step.
	overallChanged bool
	drained        bool
	// requested says that the source has asked for a split, and has not got it yet.
	requested bool
	// unsent is the progress for the next report, which is due at reportAt.
	unsent   []message.SplitProgress
	reportAt int64
	// resumeAt is when the rate limit allows the next read.
	resumeAt int64
}

type split struct {
	snapshot.Split
	reader SplitReader
	woken  atomic.Bool
	mark   Mark[*split]

	// pollAt is the time of the next poll, and wait the pause before it. wait is zero unless the
	// last turn was empty.
	pollAt, wait int64
	// polledAt is the time of the last empty turn.
	polledAt int64
	// quiet is how long the source has waited for the split since its last record.
	quiet int64
	idle  bool
	// provenSince is when the reader first caught up after it was opened or stalled, or NoTime.
	provenSince int64
	// changed says that the split's watermark or idleness has changed since the last report.
	changed bool
	// lastIn is the last checkpoint that the split has had a Position in.
	lastIn snapshot.ID
}

// A finishedSplit stays in the task's snapshots until a complete checkpoint has it. firstIn is the
// first checkpoint that it was in.
type finishedSplit struct {
	snapshot.Split
	firstIn snapshot.ID
}

// NewSource returns a source without splits, whose readers emit into the collector that has this turn.
func NewSource(env *Env, spec SourceSpec, turn *Turn) *Source {
	s := apart.Copy(Source{env: env, spec: spec, turn: turn, watermark: NoTime})
	// The scheduler assumes that every task has requested a split at the start.
	s.requested = true
	s.overall = message.Splits{Unassigned: NoTime, Waiting: NoTime, Watermark: NoTime}
	*turn = Turn{signal: env.Interrupts, current: env.CurrentOperator(), source: s}
	env.Turn = turn
	return s
}

// Port implements [Operator].
func (*Source) Port(int) Port { return nil }

// Open implements [Operator]. Splits come from the scheduler, also restored ones.
func (*Source) Open() error { return nil }

// Start implements [SourceOperator].
func (s *Source) Start(t Timeline) { s.timeline = t }

// Assign implements [SourceOperator].
func (s *Source) Assign(news message.Splits) error {
	s.turn.current.Enter()
	s.overall = news
	s.overallChanged = true
	s.requested = s.requested && !news.Answered
	for _, assigned := range news.Assigned {
		if s.env.Failed() {
			break
		}
		sp := apart.New[split]()
		sp.Split = assigned
		sp.provenSince = NoTime
		var err error
		sp.reader, err = s.spec.Open(assigned, func() {
			sp.woken.Store(true)
			s.env.Interrupts.Wake()
		})
		if err != nil {
			return err
		}
		s.splits = append(s.splits, sp)
		s.active.Set(&sp.mark, sp.Watermark)
		if !sp.Endless {
			s.bounded = append(s.bounded, sp)
		}
	}
	return nil
}

// Drain implements [SourceOperator].
func (s *Source) Drain() { s.drained = true }

// InUnit implements [SourceOperator].
func (s *Source) InUnit() bool { return s.inUnit }

// YieldAfterUnit implements [SourceOperator].
func (s *Source) YieldAfterUnit() { s.yield = true }

// Step implements [SourceOperator].
func (s *Source) Step(now int64) (progress bool, next int64) {
	next = state.Never
	if s.drained && !s.inUnit {
		s.raise(EndOfTime)
		return false, next
	}
	if s.overallChanged {
		// The first record of a restored split must meet the watermark that it had.
		s.overallChanged = false
		s.updateWatermark(now)
	}
	if now < s.resumeAt {
		next = s.resumeAt
	}
	for n := len(s.splits); n > 0 && now >= s.resumeAt && !progress && s.env.Err == nil; n-- {
		// If units could overlap, there might never be a moment without one.
		if !s.inUnit {
			s.reading = (s.reading + 1) % len(s.splits)
		}
		sp := s.splits[s.reading]
		if s.ahead(sp) && !s.inUnit {
			continue
		}
		if sp.woken.Swap(false) || now >= sp.pollAt {
			progress = s.read(sp, now)
		}
		next = min(next, sp.pollAt)
	}
	next = min(next, s.updateWatermark(now))
	return progress, min(next, s.report(now, !progress))
}

// read gives a split one turn.
func (s *Source) read(sp *split, now int64) (progress bool) {
	quota := s.spec.Rate.quota(2 * s.env.BatchSize)
	t := s.turn
	t.split = sp
	t.left = quota
	t.now = now
	t.plainUpTo = NoTime
	t.paused = false
	t.worked = false
	t.stalled = false
	t.caughtUp = NoTime
	t.others, _ = s.lowest(sp)
	wasInUnit := s.inUnit
	before, wasChanged := sp.Watermark, sp.changed
	t.current.Enter()
	err := sp.reader.Read()
	n := quota - t.left
	s.env.Counts.Read += int64(n)
	s.resumeAt = s.spec.Rate.spend(now, n)
	s.yield = false

	switch {
	case err == io.EOF: //nolint:errorlint // the error of a dropped connection may wrap it
		s.finish(sp)
		return true
	case err != nil:
		s.env.Fail(err)
		return true
	case n > 0 || t.worked || s.inUnit != wasInUnit || sp.Watermark > before:
		sp.pollAt = 0
		sp.wait = 0
		sp.quiet = 0
		s.setIdle(sp, false)
		progress = true
	default:
		s.countSilence(sp, now)
		s.backOff(sp, now)
	}
	if sp.changed && !wasChanged {
		s.changed = append(s.changed, sp)
	}
	return progress
}

// backOff sets the time of the next poll for a split that had no record.
func (s *Source) backOff(sp *split, now int64) {
	sp.wait = min(max(2*sp.wait, 1), max(maxPoll, int64(len(s.splits)/pollsPerMilli)))
	sp.polledAt = now
	sp.pollAt = now + sp.wait
	if len(s.splits) > manySplits {
		// The task goes through all splits each time that it wakes, so their polls are rounded to
		// the same times.
		sp.pollAt -= sp.pollAt % sp.wait
	}
}

// finish closes the split whose turn it is.
func (s *Source) finish(sp *split) {
	s.inUnit = false
	done, err := s.describe(sp)
	s.splits = slices.Delete(s.splits, s.reading, s.reading+1)
	s.bounded = slices.DeleteFunc(s.bounded, func(o *split) bool { return o == sp })
	s.active.Remove(&sp.mark)
	sp.changed = false // Its last report is added below.
	err = errors.Join(err, sp.reader.Close())
	if err != nil {
		s.env.Fail(err)
	}
	done.Done = true
	s.finished = append(s.finished, finishedSplit{Split: done})
	s.unsent = append(s.unsent, message.SplitProgress{ID: sp.ID, Watermark: sp.Watermark, Done: true})
}

// describe returns the split with its current position, as a checkpoint stores it.
func (s *Source) describe(sp *split) (snapshot.Split, error) {
	d := sp.Split
	var err error
	d.Position, err = sp.reader.Position()
	if err != nil {
		return d, fmt.Errorf("position of split %q: %w", sp.ID, err)
	}
	if s.spec.Time.Ingestion {
		d.Watermark = max(d.Watermark, s.watermark)
	}
	return d, nil
}

// Gauges implements [Gauger].
func (s *Source) Gauges() (g message.Gauges) {
	for _, sp := range s.splits {
		n, known := sp.reader.Unread()
		g.Unread += n
		g.KnowsUnread = g.KnowsUnread || known
	}
	return g
}

// Snapshot implements [Operator].
func (s *Source) Snapshot(b message.Barrier) (Snapshot, error) {
	s.finished = slices.DeleteFunc(s.finished, func(f finishedSplit) bool {
		return !f.firstIn.IsZero() && f.firstIn.Compare(b.Completed) <= 0
	})
	var out Snapshot
	for i := range s.finished {
		if s.finished[i].firstIn.IsZero() {
			s.finished[i].firstIn = b.ID
		}
		out.Splits = append(out.Splits, s.finished[i].Split)
	}
	for _, sp := range s.splits {
		if !sp.lastIn.IsZero() && sp.lastIn == b.Completed {
			if err := sp.reader.Checkpointed(sp.Position); err != nil {
				return out, err
			}
		}
		d, err := s.describe(sp)
		if err != nil {
			return out, err
		}
		sp.Position = d.Position
		sp.lastIn = b.ID
		out.Splits = append(out.Splits, d)
	}
	return out, nil
}

// Close implements [Operator].
func (s *Source) Close() error {
	var closers []func() error
	for _, sp := range s.splits {
		closers = append(closers, sp.reader.Close)
	}
	return safe.CloseAll(closers)
}
