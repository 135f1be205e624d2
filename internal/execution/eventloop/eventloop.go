// Package eventloop lets one goroutine take all the decisions of a run, so that the parts of the
// scheduler need no locks. Whatever may block runs in the background, and reports back.
package eventloop

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/weir/weir/execution"
	"github.com/weir/weir/internal/base/mailbox"
)

// A Loop is the background work of one run, and the run's outcome. Only [Loop.Go] and
// [Loop.Context] may be called from other goroutines than the run's own.
type Loop struct {
	ctx     context.Context
	cancel  context.CancelFunc
	work    sync.WaitGroup
	results *mailbox.Box[func()]

	outcome execution.State
	err     error
}

// New returns a loop that wakes signal whenever work in the background has a result.
func New(ctx context.Context, signal *mailbox.Signal) *Loop {
	l := &Loop{results: mailbox.New[func()](signal)}
	l.ctx, l.cancel = context.WithCancel(ctx)
	return l
}

// Context is that of the tasks and of the work in the background.
func (l *Loop) Context() context.Context { return l.ctx }

// Background runs work on another goroutine. The function that it returns is then run by
// [Loop.RunResults], unless the run has ended by then.
func (l *Loop) Background(work func(context.Context) (result func())) {
	l.Go(func() { l.results.Put(work(l.ctx)) })
}

// Go runs work that has no result for the loop.
func (l *Loop) Go(work func()) { l.work.Go(work) }

// RunResults runs the results that have come since the last call.
func (l *Loop) RunResults() {
	for _, result := range l.results.Take() {
		result()
	}
}

// End ends the run, unless it is over already. The outcome [execution.Starting] asks for another.
func (l *Loop) End(outcome execution.State) { l.outcome = cmp.Or(l.outcome, outcome) }

// Fail ends the run with an error. The first failure is the cause, and the others follow from it.
func (l *Loop) Fail(err error) {
	if l.Over() {
		return
	}
	l.outcome = execution.Failed
	// Work that the grace period cuts off must not pass for a clean cancellation.
	l.err = cmp.Or(context.Cause(l.ctx), err)
}

// Over reports whether the run has its outcome.
func (l *Loop) Over() bool { return l.outcome != "" }

// Outcome returns how the run has ended.
func (l *Loop) Outcome() (execution.State, error) { return l.outcome, l.err }

// Cancel ends the context.
func (l *Loop) Cancel() { l.cancel() }

// Wait waits until no work is left in the background.
func (l *Loop) Wait() { l.work.Wait() }

// Earliest returns the first of the times at which parts want their next step. A part that wants
// none gives the zero time, which is also the result if all do.
func Earliest(times ...time.Time) (first time.Time) {
	for _, t := range times {
		if first.IsZero() || !t.IsZero() && t.Before(first) {
			first = t
		}
	}
	return first
}
