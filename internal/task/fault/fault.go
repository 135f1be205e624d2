// Package fault is how package weirtest gets inside a running job. Without an
// [Injector] in the job's context, none of it has any effect.
package fault

import (
	"context"
	"time"

	"github.com/weir/weir/internal/base/threshold"
	"github.com/weir/weir/internal/task/message"
)

// A Step is a place where a fault can strike.
type Step string

// These are the steps of a task. Each comment says when the task reaches the step.
const (
	Open     Step = "open"     // before it restores
	Opened   Step = "opened"   // before it says that it runs
	Process  Step = "process"  // after each batch of records or timers
	Snapshot Step = "snapshot" // before it passes a barrier on
	Prepared Step = "prepared" // after its sinks have prepared, and before the upload
	Fetch    Step = "fetch"    // before it opens a blocking partition; a fault here loses that
	Close    Step = "close"    // after it has been cancelled or has failed
)

// These are the steps of the scheduler.
const (
	Begin     Step = "begin"     // before it claims an epoch
	Recover   Step = "recover"   // before each sink recovers
	Recovered Step = "recovered" // after each sink has recovered
	Write     Step = "write"     // before the metadata is written
	Written   Step = "written"   // after the metadata is written
	Commit    Step = "commit"    // before each sink commits
	Committed Step = "committed" // after each sink has committed
	Sweep     Step = "sweep"     // before old files are deleted
)

// An Injector disturbs one run of a job. Its methods are called concurrently.
// Only those that take a context may wait, until that ends.
type Injector interface {
	// Task may fail the task, or hold it up.
	Task(ctx context.Context, task message.TaskID, step Step) error
	// Scheduler may fail what the scheduler is about to do, or has just done.
	Scheduler(ctx context.Context, step Step) error

	// Command and Event carry a message, by calling deliver from any goroutine, at
	// any time, also after its attempt has ended. A message for which
	// [message.Expendable] holds may be dropped, repeated or overtaken. The others
	// of one task and attempt must arrive once and in order, or the injector must
	// deliver [message.Failed] for that attempt, as a broken connection would.
	Command(c message.Command, deliver func(message.Command))
	Event(e message.Event, deliver func(message.Event))

	// Channel returns the function that carries the elements of a new channel. It must call each
	// deliver once, in order. With nil, elements are delivered directly.
	Channel(from, to message.TaskID) (carry func(deliver func()))

	// Batch is the most records in a batch, and the most records or timers in one
	// run. A small number brings a small job to the states of a large one.
	Batch() int
	// QueueWait is the longest that records should wait in a channel. With zero, only the number of
	// records bounds a channel, which is also what happens when a consumer has just turned slow.
	QueueWait() time.Duration
	// Thresholds returns the sizes at which state and files change course. Small ones do for those
	// what a small Batch does for records.
	Thresholds() *threshold.Set
}

type key struct{}

// With returns a context whose jobs are disturbed by in.
func With(ctx context.Context, in Injector) context.Context { return context.WithValue(ctx, key{}, in) }

// From returns the injector of a context, or one that does nothing.
func From(ctx context.Context) Injector {
	if in, ok := ctx.Value(key{}).(Injector); ok {
		return in
	}
	return None{}
}

// Between does work of the scheduler between two steps, at each of which a fault may strike.
func Between(ctx context.Context, in Injector, before, after Step, work func() error) error {
	if err := in.Scheduler(ctx, before); err != nil {
		return err
	}
	if err := work(); err != nil {
		return err
	}
	return in.Scheduler(ctx, after)
}

// None injects no faults.
type None struct{}

// Task implements [Injector].
func (None) Task(context.Context, message.TaskID, Step) error { return nil }

// Scheduler implements [Injector].
func (None) Scheduler(context.Context, Step) error { return nil }

// Command implements [Injector].
func (None) Command(c message.Command, deliver func(message.Command)) { deliver(c) }

// Event implements [Injector].
func (None) Event(e message.Event, deliver func(message.Event)) { deliver(e) }

// Channel implements [Injector].
func (None) Channel(_, _ message.TaskID) func(func()) { return nil }

// Batch implements [Injector].
func (None) Batch() int { return 1024 }

// QueueWait implements [Injector]. A barrier waits up to about twice as long at each task.
func (None) QueueWait() time.Duration { return 250 * time.Millisecond }

// Thresholds implements [Injector].
func (None) Thresholds() *threshold.Set { return new(threshold.Default()) }

// LongQueues is an injector that lets channels fill up, however slow their consumers are.
type LongQueues struct{ None }

// QueueWait implements [Injector].
func (LongQueues) QueueWait() time.Duration { return 0 }
