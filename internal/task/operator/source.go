package operator

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/base/apart"
	"github.com/weir/weir/internal/base/safe"
	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/internal/state"
	"github.com/weir/weir/internal/task/message"
)

// Times are in milliseconds.
const (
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
type SplitReader[T any] interface {
	Read(*Collector[T]) error
	Position() ([]byte, error)
	Unread() (records int64, known bool)
	Close() error
}

// SourceSpec is what a source is built from.
type SourceSpec[T any] struct {
	Open   func(split snapshot.Split, wake func()) (SplitReader[T], error)
	Emit   func(T, int64)
	Future func(T, int64)
	Reject func(raw string, err error)
	Time   SourceTime[T]
	Rate   *Rate // nil for no limit
}

// SourceTime says how a source keeps time. Durations are in milliseconds, and
// zero turns the last three off.
type SourceTime[T any] struct {
	Ingestion bool
	Of        func(T) time.Time // nil if readers give timestamps and watermarks
	MaxDelay  int64             // EndOfTime for no watermarks
	IdleAfter int64
	MaxDrift  int64
	MaxAhead  int64
}

// Timeline takes a task's event time.
type Timeline interface {
	Watermark(int64)
	Idle(bool)
}

// A Driver is the operator at the head of a source task.
type Driver interface {
	Operator
	// Start is called before the others below.
	Start(Timeline)
	Assign(message.Splits) error
	// Drain makes the next Step end time, with the splits as they are.
	Drain()
	// Step reads a little. If there was nothing to read, next is when to try again.
	Step(now int64) (progress bool, next int64)
}

// Source reads the splits of one subtask, in turns.
type Source[T any] struct {
	env       *Env
	spec      SourceSpec[T]
	timeline  Timeline
	collector Collector[T]

	splits   []*split[T]
	turn     int
	finished []finishedSplit
	whole    message.Splits // the latest news of the source as a whole

	// These spare a step from going through all splits.
	active  Marks[*split[T]] // those that are not idle
	bounded []*split[T]      // those that are not endless
	changed []*split[T]      // since the last report

	watermark int64
	news      bool // Assign has been called since the last step
	drained   bool
	requested bool // has asked for a split and not got it
	unsent    []message.SplitProgress
	reportAt  int64
	resumeAt  int64 // under a rate limit
}

type split[T any] struct {
	snapshot.Split
	reader SplitReader[T]
	woken  atomic.Bool
	mark   Mark[*split[T]]

	pollAt, wait int64 // wait is zero unless the last turn was empty
	polledAt     int64 // the time of the last empty turn
	quiet        int64 // time waited for since the last record
	idle         bool
	changed      bool // since the last report
}

// A finishedSplit stays in the task's snapshots until a complete one has it.
type finishedSplit struct {
	snapshot.Split
	firstIn snapshot.ID
}

// NewSource returns a source without splits.
func NewSource[T any](env *Env, spec SourceSpec[T]) *Source[T] {
	s := apart.Copy(Source[T]{env: env, spec: spec, watermark: NoTime})
	// The scheduler assumes that every task has requested a split at the start.
	s.requested = true
	s.whole = message.Splits{Unassigned: NoTime, Watermark: NoTime}
	c := &s.collector
	*c = Collector[T]{next: spec.Emit, signal: env.Interrupts, current: env.CurrentOperator(), source: s, timeOf: spec.Time.Of}
	if spec.Time.Ingestion {
		// Even if the clock was set back, no record is late.
		c.next = func(v T, _ int64) { spec.Emit(v, max(c.now, Plus(s.watermark, 1))) }
	}
	return s
}

// Port implements [Operator].
func (*Source[T]) Port(int) Port { return nil }

// Open implements [Operator]. Splits come from the scheduler, also restored ones.
func (*Source[T]) Open() error { return nil }

// Start implements [Driver].
func (s *Source[T]) Start(t Timeline) { s.timeline = t }

// Assign implements [Driver].
func (s *Source[T]) Assign(news message.Splits) error {
	s.collector.current.Enter()
	s.whole, s.news, s.requested = news, true, s.requested && !news.Answered
	for _, assigned := range news.Assigned {
		if s.env.Failed() {
			break
		}
		sp := apart.New[split[T]]()
		sp.Split = assigned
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

// Drain implements [Driver].
func (s *Source[T]) Drain() { s.drained = true }

// Step implements [Driver].
func (s *Source[T]) Step(now int64) (progress bool, next int64) {
	next = state.Never
	if s.drained {
		s.raise(EndOfTime)
		return false, next
	}
	if s.news {
		// The first record of a restored split must meet the watermark that it had.
		s.news = false
		s.keepTime(now)
	}
	if now < s.resumeAt {
		next = s.resumeAt
	}
	for n := len(s.splits); n > 0 && now >= s.resumeAt && !progress && s.env.Err == nil; n-- {
		s.turn = (s.turn + 1) % len(s.splits)
		sp := s.splits[s.turn]
		if s.ahead(sp) {
			continue
		}
		if sp.woken.Swap(false) || now >= sp.pollAt {
			progress = s.read(sp, now)
		}
		next = min(next, sp.pollAt)
	}
	next = min(next, s.keepTime(now))
	return progress, min(next, s.report(now, !progress))
}

// read gives a split one turn.
func (s *Source[T]) read(sp *split[T], now int64) (progress bool) {
	quota := s.spec.Rate.turn(2 * s.env.BatchSize)
	c := &s.collector
	c.split = sp
	c.left = quota
	c.now = now
	c.plainUpTo = NoTime
	c.paused = false
	c.worked = false
	c.others, _ = s.lowest(sp)
	before, wasChanged := sp.Watermark, sp.changed
	c.current.Enter()
	err := sp.reader.Read(c)
	n := quota - c.left
	s.env.Counts.Read += int64(n)
	s.resumeAt = s.spec.Rate.spend(now, n)

	switch {
	case err == io.EOF: //nolint:errorlint // the error of a dropped connection may wrap it
		s.finish(sp)
		return true
	case err != nil:
		s.env.Fail(err)
		return true
	case n > 0 || c.worked || sp.Watermark > before:
		sp.changed = sp.changed || sp.idle
		sp.pollAt = 0
		sp.wait = 0
		sp.quiet = 0
		sp.idle = false
		s.active.Set(&sp.mark, sp.Watermark)
		progress = true
	default:
		s.backOff(sp, now)
	}
	if sp.changed && !wasChanged {
		s.changed = append(s.changed, sp)
	}
	return progress
}

// backOff sets the time of the next poll for a split that had no record.
func (s *Source[T]) backOff(sp *split[T], now int64) {
	// Only time spent waiting for this split counts towards idleness, not
	// time for which the task was held up.
	sp.quiet += min(sp.wait, now-sp.polledAt)
	if after := s.spec.Time.IdleAfter; after > 0 && sp.quiet >= after && !sp.idle {
		sp.idle, sp.changed = true, true
		s.active.Remove(&sp.mark)
	}
	sp.wait = min(max(2*sp.wait, 1), max(maxPoll, int64(len(s.splits)/pollsPerMilli)))
	sp.polledAt, sp.pollAt = now, now+sp.wait
	if len(s.splits) > manySplits {
		// Each time that the task wakes, it goes through all splits.
		sp.pollAt -= sp.pollAt % sp.wait
	}
}

// finish closes the split whose turn it is.
func (s *Source[T]) finish(sp *split[T]) {
	done, err := s.describe(sp)
	s.splits = slices.Delete(s.splits, s.turn, s.turn+1)
	s.bounded = slices.DeleteFunc(s.bounded, func(o *split[T]) bool { return o == sp })
	s.active.Remove(&sp.mark)
	sp.changed = false // its last report follows
	if err = errors.Join(err, sp.reader.Close()); err != nil {
		s.env.Fail(err)
	}
	done.Done = true
	s.finished = append(s.finished, finishedSplit{Split: done})
	s.unsent = append(s.unsent, message.SplitProgress{ID: sp.ID, Watermark: sp.Watermark, Done: true})
}

func (s *Source[T]) describe(sp *split[T]) (snapshot.Split, error) {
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
func (s *Source[T]) Gauges() (g message.Gauges) {
	for _, sp := range s.splits {
		n, known := sp.reader.Unread()
		g.Unread = g.Unread + n
		g.KnowsUnread = g.KnowsUnread || known
	}
	return g
}

// Snapshot implements [Operator].
func (s *Source[T]) Snapshot(b message.Barrier) (Snapshot, error) {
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
		d, err := s.describe(sp)
		if err != nil {
			return out, err
		}
		out.Splits = append(out.Splits, d)
	}
	return out, nil
}

// Close implements [Operator].
func (s *Source[T]) Close() error {
	var closers []func() error
	for _, sp := range s.splits {
		closers = append(closers, sp.reader.Close)
	}
	return safe.CloseAll(closers)
}
