// Package operator holds what runs inside a task: sources, sinks, the base of
// keyed operators, and the edges that join them.
//
// Records pass from operator to operator through typed function calls, with
// their timestamp in milliseconds. Those calls return nothing: an operator
// reports an error to its [Env], which interrupts the task.
package operator

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"sync/atomic"

	"github.com/benbjohnson/clock"

	"github.com/weir/weir/graph"
	"github.com/weir/weir/internal/base/mailbox"
	"github.com/weir/weir/internal/base/safe"
	"github.com/weir/weir/internal/base/threshold"
	"github.com/weir/weir/internal/base/watchdog"
	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/internal/state"
	"github.com/weir/weir/internal/task/message"
	"github.com/weir/weir/restart"
)

const (
	// NoTime is the timestamp of a record that has none, and the first watermark.
	NoTime = math.MinInt64
	// EndOfTime is the watermark after the last record.
	EndOfTime = math.MaxInt64
)

// ErrNoTime is the error of an operator that needs a timestamp and has none.
var ErrNoTime = restart.Permanent(errors.New("a record has no event time: give its source an EventTime, or set Config.Time"))

// An Operator is one subtask of one node. Making one does no I/O.
type Operator interface {
	// Port returns what takes the records of input 1 or 2.
	Port(input int) Port
	// Open restores the state. Operators downstream are open already.
	Open() error
	// Snapshot is called between two records.
	Snapshot(message.Barrier) (Snapshot, error)
	// Close is called if Open was, even if that failed.
	Close() error
}

// A Snapshot is an operator's part of a checkpoint, with keyed state still to
// be uploaded.
type Snapshot struct {
	snapshot.Part
	Capture *state.Capture
}

// An Advancer is an operator that acts on event time. Watermarks pass the
// others by.
type Advancer interface {
	// Advance takes the input's watermark, which may be the same as last time,
	// and returns the output's. If the task is interrupted it may return early,
	// and is then called again before the next record.
	Advance(watermark int64) int64
}

// A Flusher is an operator that may keep records back, but never across a barrier.
type Flusher interface {
	// Flush emits them.
	Flush()
}

// A Ticker is an operator with work that no record sets off.
type Ticker interface {
	// Tick does what is due, unless the task is interrupted. It is called before
	// each run of records, and at the time that it returns.
	Tick(now int64) (next int64)
}

// A Throttle is an operator that can be unable to take records. It wakes the
// task when that changes.
type Throttle interface {
	Full() bool
}

// A Holder is an operator that keeps records which it will pass on without further input. A loop's
// time must wait for them.
type Holder interface {
	// Held returns the highest watermark that leaves none of them behind. That is
	// EndOfTime only if there are none.
	Held() int64
}

// A Gauger is an operator that has metrics beyond its record counts.
type Gauger interface {
	Gauges() message.Gauges
}

// A Querier is an operator whose state can be read from outside.
type Querier interface {
	// Query returns the encoded state of a key, or nil. It is called between two records.
	Query(state string, key []byte) ([]byte, error)
}

// Stateless is an operator that has no state, and consists of the function that takes its records.
type Stateless struct{ Input Port }

// Port implements [Operator].
func (s Stateless) Port(int) Port { return s.Input }

// Open implements [Operator].
func (Stateless) Open() error { return nil }

// Snapshot implements [Operator].
func (Stateless) Snapshot(message.Barrier) (Snapshot, error) { return Snapshot{}, nil }

// Close implements [Operator].
func (Stateless) Close() error { return nil }

// A Task is what the operators of one chain share. Unless noted, it belongs to
// the task's goroutine.
type Task struct {
	Context              context.Context // ends with the task
	Subtask, Parallelism int
	Clock                clock.Clock
	// Now is the time of Clock in milliseconds. It may be called from any goroutine.
	Now func() int64
	// Send sends an event to the scheduler.
	Send func(message.EventBody)
	// Restore is the first checkpoint of the epoch.
	Restore *snapshot.Metadata
	// Parameters are the job's. Artifacts are the paths of its artifacts, by name.
	Parameters, Artifacts map[string]string
	// Turn is set if the chain starts with a source.
	Turn *Turn
	// Feedback is set if the chain has the head or the tail of a loop.
	Feedback Feedback
	// Throttled reports whether a [Throttle] in the chain is full.
	Throttled func() bool
	// Block waits to be woken, for a task whose output is full.
	Block func()
	// Interrupts wakes the task, or makes it return to its loop after the current record or timer.
	Interrupts *mailbox.Signal
	Watchdog   *watchdog.Watchdog
	// BatchSize is the most records in a batch, and the most timers in one run.
	BatchSize  int
	Thresholds *threshold.Set
	// Err is the first error that an operator has reported.
	Err error

	halted atomic.Bool
	// at is the operator whose code is running.
	at graph.NodeID
}

// At returns the operator whose code the task is in. Other goroutines may call it, to name a task
// that is stuck. That is a deliberate race with a plain store of one word, since an atomic store
// for every record would cost more than a Map operator does.
//
//go:norace
func (t *Task) At() graph.NodeID { return t.at }

// Halt makes the task emit nothing more. It may be called from any goroutine.
func (t *Task) Halt() {
	t.halted.Store(true)
	t.Interrupts.Interrupt()
}

// Signal returns t.Interrupts. With AwaitRoom and Failed, it is what an [exchange.Writer] needs of
// its task.
func (t *Task) Signal() *mailbox.Signal { return t.Interrupts }

// AwaitRoom waits to be woken, while an output is full.
func (t *Task) AwaitRoom() { t.Block() }

// Failed reports whether the task has failed or is being cancelled.
func (t *Task) Failed() bool { return t.halted.Load() }

// An Env is what one operator knows of its task and of itself.
type Env struct {
	*Task
	Node   graph.NodeID
	Name   string
	Logger *slog.Logger
	Counts snapshot.Counts
	// Received counts the records of an operator that is neither a source nor a sink.
	Received    int64
	Instruments []*Instrument
	// Keyed and Origin configure keyed state. Origin lacks the stored states and
	// parts, which the operator finds in Restore.
	Keyed  state.Config
	Origin state.Origin
}

// Stored returns the state that the operator resumes, which may be empty.
func (e *Env) Stored() *snapshot.Operator { return e.Restore.Operator(e.Name) }

// A CurrentOperator lets an operator tell its task that its code is running, so that the watchdog
// and the metrics can name it. It is small enough for a closure to hold.
type CurrentOperator struct {
	at       *graph.NodeID
	node     graph.NodeID
	received *int64
}

// CurrentOperator returns the handle with which this operator makes itself the current one.
func (e *Env) CurrentOperator() CurrentOperator { return CurrentOperator{&e.at, e.Node, &e.Received} }

// Enter notes that the operator's code runs next, or runs again after an emit.
func (s CurrentOperator) Enter() { *s.at = s.node }

// Receive is Enter for a new record, which it counts.
func (s CurrentOperator) Receive() {
	*s.at = s.node
	*s.received++
}

// Fail fails the task, unless it has failed already.
func (e *Env) Fail(err error) {
	if e.Err == nil {
		// Protect replaces an error whose own methods panic.
		e.Err = e.Wrap(safe.Protect(func() error { return err }))
		e.Halt()
	}
}

// Wrap names the operator in err, which may be nil.
func (e *Env) Wrap(err error) error {
	if err == nil {
		return nil
	}
	if e.Parallelism == 1 {
		return fmt.Errorf("%s: %w", e.Name, err)
	}
	return fmt.Errorf("%s (subtask %d): %w", e.Name, e.Subtask, err)
}

// Plus adds without overflow: the result stops at NoTime and EndOfTime.
func Plus(t, d int64) int64 {
	switch sum := t + d; {
	case d > 0 && sum < t:
		return EndOfTime
	case d < 0 && sum > t:
		return NoTime
	default:
		return sum
	}
}
