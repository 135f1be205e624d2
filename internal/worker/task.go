package worker

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/weir/weir/graph"
	"github.com/weir/weir/internal/exchange"
	"github.com/weir/weir/internal/mailbox"
	"github.com/weir/weir/internal/message"
	"github.com/weir/weir/internal/operator"
	"github.com/weir/weir/internal/snapshot"
	"github.com/weir/weir/internal/state"
)

const (
	// forever is the longest wait, so that a change of the wall clock is noticed.
	forever = time.Hour
	// countPeriod is how often, in milliseconds, a busy task reports its counts.
	countPeriod = 200
)

// A task runs one chain on one goroutine, which takes records, timers and the
// steps of checkpoints in turn. Whatever wants its attention interrupts it, and
// gets it after the current record or timer.
type task struct {
	operator.Task
	worker *Worker
	id     message.TaskID
	vertex *graph.Vertex
	mail   *mailbox.Box[message.CommandBody]
	chain  chain

	inbox      *exchange.Inbox
	inputEdges []graph.EdgeID // by channel
	channels   map[graph.EdgeID][]*exchange.Channel
	source     operator.Driver // one of these two is set
	input      *input

	idle     bool // the input is
	stopped  bool // the last barrier has passed
	finished bool
	upload   *upload

	alarm   *clock.Timer
	alarmAt time.Time
	counted map[graph.NodeID]snapshot.Counts
	countAt int64
}

func newTask(ctx context.Context, w *Worker, id message.TaskID) *task {
	signal := mailbox.NewSignal()
	t := &task{
		worker:   w,
		id:       id,
		vertex:   &w.Graph.Vertices[id.Vertex],
		mail:     mailbox.New[message.CommandBody](signal),
		inbox:    exchange.NewInbox(signal),
		channels: map[graph.EdgeID][]*exchange.Channel{},
	}
	t.Task = operator.Task{
		Context:     ctx,
		Subtask:     id.Subtask,
		Parallelism: t.vertex.Parallelism,
		Now:         func() int64 { return w.Clock.Now().UnixMilli() },
		Send: func(body message.EventBody) {
			w.report(message.Event{Attempt: w.deployment.Attempt, Task: id, Body: body})
		},
		Restore:    w.deployment.Restore,
		Throttled:  t.chain.throttled,
		Interrupts: signal,
	}
	return t
}

func (t *task) main() {
	defer context.AfterFunc(t.Context, t.Interrupts.Interrupt)()
	// Stays if user code ends the goroutine, as a test's Fatal does.
	err := fmt.Errorf("%s: %w", t.vertex.Name, operator.ErrExited)
	defer func() {
		// The failure goes first: it cancels whatever the rest has to wait for.
		if t.Context.Err() == nil {
			t.Send(message.Failed{Err: err})
		}
		if t.alarm != nil {
			t.alarm.Stop()
		}
		t.upload.abandon()
		if err := t.chain.close(); err != nil {
			t.worker.Logger.Warn("an operator did not close cleanly", "error", err)
		}
	}()
	var cause error
	if panicked := operator.Protect(func() error { cause = t.run(); return nil }); panicked != nil {
		cause = errors.Join(t.Err, fmt.Errorf("%s: %w", t.vertex.Name, panicked))
	}
	err = cause
}

func (t *task) run() error {
	t.chain.build(t)
	if err := t.chain.open(); err != nil {
		return err
	}
	if source, ok := t.chain.links[0].Operator.(operator.Driver); ok {
		t.source = source
		source.Start(t)
	} else {
		t.input = newInput(t)
	}
	if t.Err == nil {
		t.Send(message.Running{})
	}
	for {
		t.Interrupts.Clear()
		t.readMail()
		if t.Failed() {
			return errors.Join(t.Err, t.Context.Err())
		}
		now := t.worker.Clock.Now()
		// Only an alarm that is set beforehand can cut a slow step short.
		t.setAlarm(now.Add(t.chain.flush(now, false)), now)
		busy, next := t.step(now.UnixMilli())
		next = min(next, t.count(now.UnixMilli()))
		if !busy {
			t.chain.flush(now, true)
			t.alarmAt = time.Time{} // nothing is buffered, so the alarm may be put off
			t.setAlarmMilli(next, now.UnixMilli())
			<-t.Interrupts.Woken()
		}
	}
}

// step does a bounded piece of work. It reports whether more may be at hand,
// and when something is due.
func (t *task) step(now int64) (busy bool, next int64) {
	next = state.Never
	if t.chain.blocked() {
		return false, next
	}
	if !t.stopped {
		next = max(now, t.chain.tick(now))
		t.setAlarmMilli(next, now)
	}
	caughtUp := t.chain.advance()
	switch {
	case t.Interrupts.Interrupted():
		return true, next // timers may be left, and come before the next record
	case !caughtUp || t.finished:
	case t.chain.input.watermark == operator.EndOfTime:
		t.finished = true
		t.chain.broadcast(exchange.Element{Kind: exchange.End})
		t.Send(message.Finished{})
	default:
		t.chain.setIdle(t.idle)
	}

	switch {
	case t.chain.throttled():
	case t.input != nil:
		busy = t.input.step()
	case !t.stopped && !t.finished:
		watermark, idle := t.chain.input.watermark, t.idle
		progress, poll := t.source.Step(now)
		busy, next = progress || watermark != t.chain.input.watermark || idle != t.idle, min(next, max(now, poll))
	}
	return busy, next
}

// Watermark takes the watermark of the task's input.
func (t *task) Watermark(watermark int64) {
	t.chain.input.watermark = watermark
	t.chain.advance()
}

// Idle takes the status of the task's input. The outputs become idle only when
// the chain has nothing left to emit.
func (t *task) Idle(idle bool) {
	if t.idle = idle; !idle {
		t.chain.setIdle(false)
	}
}

func (t *task) readMail() {
	for _, body := range t.mail.Take() {
		switch c := body.(type) {
		case message.Trigger:
			t.checkpoint(c.Barrier)
		case message.Abort:
			t.abort(c.ID)
		case message.Drain:
			t.source.Drain()
		case message.Splits:
			if err := t.source.Assign(c); err != nil {
				t.chain.links[0].env.Fail(err)
			}
		}
	}
}

// setAlarm has the task interrupted at the given time, if not earlier.
func (t *task) setAlarm(at, now time.Time) {
	if t.alarmAt.After(now) && !t.alarmAt.After(at) {
		return
	}
	t.alarmAt = at
	// now may be as old as a whole step.
	wait := at.Sub(t.worker.Clock.Now())
	if t.alarm == nil {
		t.alarm = t.worker.Clock.AfterFunc(wait, t.Interrupts.Interrupt)
	} else {
		t.alarm.Reset(wait)
	}
}

func (t *task) setAlarmMilli(at, now int64) {
	t.setAlarm(time.UnixMilli(min(at, now+forever.Milliseconds())), time.UnixMilli(now))
}

// count reports the operators' counts, and returns when it is due again.
func (t *task) count(now int64) int64 {
	changed := false
	for _, l := range t.chain.links {
		changed = changed || l.env.Counts != t.counted[l.node]
	}
	switch {
	case !changed:
		return state.Never
	case now < t.countAt:
		return t.countAt
	}
	t.counted, t.countAt = map[graph.NodeID]snapshot.Counts{}, now+countPeriod
	for _, l := range t.chain.links {
		t.counted[l.node] = l.env.Counts
	}
	t.Send(message.Counted{Counts: t.counted})
	return state.Never
}
