package worker

import (
	"context"
	"errors"
	"runtime/pprof"
	"slices"
	"strconv"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/weir/weir/graph"
	"github.com/weir/weir/internal/base/ballast"
	"github.com/weir/weir/internal/base/mailbox"
	"github.com/weir/weir/internal/base/safe"
	"github.com/weir/weir/internal/base/watchdog"
	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/internal/state"
	"github.com/weir/weir/internal/task/exchange"
	"github.com/weir/weir/internal/task/fault"
	"github.com/weir/weir/internal/task/message"
	"github.com/weir/weir/internal/task/operator"
)

// countPeriod is how often, in milliseconds, a busy task reports its counts.
const countPeriod = 200

// A task runs one chain of operators on one goroutine, like Flink's mailbox model. Its loop,
// [task.run], takes commands, timers and records in turn, so operators need no locks. Whatever
// wants its attention interrupts it, and gets it after the current record or timer.
//
// # A task's part in a checkpoint
//
//  1. The barrier arrives. A source task gets it in a [message.Trigger], and keeps it while its
//     reader is in the middle of a unit ([task.trigger]). Any other task reads it from each of its
//     channels, and blocks those that are ahead until it has them all ([input.take]). An unaligned
//     barrier instead overtakes what is queued, which becomes channel state
//     ([input.checkpointUnaligned]).
//  2. Between two records, [task.checkpoint] passes the barrier on and calls each operator's
//     Snapshot. Sources give their positions, sinks prepare their transactions, and keyed state is
//     frozen in a [state.Capture]. The task then goes back to its records.
//  3. In the background, [task.save] uploads the keyed state and the channel state.
//  4. [task.reportUpload] acknowledges the checkpoint, or declines it.
//
// A task has one upload at a time: the next barrier cancels one that is still running, and so does
// a [message.Abort]. The task is not told when a checkpoint completes. The scheduler commits the
// transactions, and the next barrier says what the task may forget.
type task struct {
	operator.Task
	*deployment
	id          message.TaskID
	vertex      *graph.Vertex
	mail        *mailbox.Box[message.CommandBody]
	chain       chain
	stateMemory int64

	cancel context.CancelFunc
	// watch receives the task's entry in the watchdog once its goroutine runs.
	watch chan *watchdog.Watch
	done  chan struct{}

	inbox *exchange.Inbox
	// inputEdges and senders say, for each input channel, which edge it belongs to and which task
	// writes to it.
	inputEdges []graph.EdgeID
	senders    []message.TaskID
	// channels are those of the pipelined outputs, and partitions are the blocking outputs.
	channels   map[graph.EdgeID][]*exchange.Channel
	partitions []*partitionWriter
	fetcher    fetcher
	// A source task has a source, and any other task has an input.
	source operator.SourceOperator
	input  *input

	// idle says that the task's input is idle.
	idle bool
	// stopped says that the job's last barrier has passed.
	stopped bool
	// paused says that the source reads nothing until the next barrier, but the rest of a unit.
	paused bool
	// deferred is the barrier that waits for the end of the source's unit, or nil.
	deferred *message.Barrier
	// finished says that all input has been processed.
	finished bool
	// upload belongs to the latest checkpoint, and is nil before the first.
	upload *upload

	alarm   *clock.Timer
	alarmAt time.Time
	// counted are the counts that were reported last, and countAt is the earliest time for the next
	// report.
	counted map[graph.NodeID]snapshot.Counts
	countAt int64
	meter   meter
	// measured is when the counts were last copied to the meter.
	measured time.Time
	// gauged is how far the chain had come when the gauges were last updated, and gaugeAt is
	// the earliest time for the next update.
	gauged  progress
	gaugeAt int64
	// downloading says that restored state is still arriving, which changes a gauge without any progress.
	downloading bool
}

func newTask(ctx context.Context, d *deployment, a message.Assignment) *task {
	id, signal := a.TaskID, mailbox.NewSignal()
	t := &task{
		deployment:  d,
		id:          id,
		stateMemory: a.StateMemory,
		vertex:      &d.Graph.Vertices[id.Vertex],
		mail:        mailbox.New[message.CommandBody](signal),
		inbox:       exchange.NewInbox(signal),
		channels:    map[graph.EdgeID][]*exchange.Channel{},
		watch:       make(chan *watchdog.Watch, 1),
		done:        make(chan struct{}),
	}
	labels := pprof.Labels("weir_job", d.Graph.Name, "weir_task", t.vertex.Name, "weir_subtask", strconv.Itoa(id.Subtask))
	ctx, t.cancel = context.WithCancel(pprof.WithLabels(ctx, labels))
	t.Task = operator.Task{
		Context:     ctx,
		Subtask:     id.Subtask,
		Parallelism: t.vertex.Parallelism,
		Clock:       d.Clock,
		Now:         func() int64 { return d.Clock.Now().UnixMilli() },
		Send:        func(body message.EventBody) { d.report(message.Event{Attempt: d.Attempt, Task: id, Body: body}) },
		Restore:     d.Restore,
		Parameters:  d.Graph.Stream.Parameters,
		Throttled:   t.chain.throttled,
		Block:       func() { t.wait(message.Blocked) },
		Interrupts:  signal,
		Watchdog:    d.Watchdog,
		BatchSize:   d.Faults.Batch(),
		Thresholds:  d.Faults.Thresholds(),
	}
	operators := len(t.vertex.Nodes)
	t.meter.since = d.Clock.Now()
	t.meter.instruments = make([][]*operator.Instrument, operators)
	t.meter.sample.Operators = slices.Repeat([]message.OperatorSample{{Watermark: operator.NoTime}}, operators)
	return t
}

// Where and Moved implement [watchdog.Subject].
func (t *task) Where() (string, int) { return t.Graph.Stream.Nodes[t.At()].Name, t.Subtask }
func (t *task) Moved() bool          { return t.Interrupts.Responds() }

func (t *task) ended() bool {
	select {
	case <-t.done:
		return true
	default:
		return false
	}
}

// start runs the task on a goroutine of its own.
func (t *task) start() {
	var watch *watchdog.Watch
	var failure error
	stopHalting := context.AfterFunc(t.Context, t.Halt)
	safe.Go(func() error {
		pprof.SetGoroutineLabels(t.Context)
		// A backend on disk has a budget for memory, which the ballast would exceed.
		if !t.Backend.OnDisk() {
			defer ballast.Allow()()
		}
		watch = t.Watchdog.Watch(t)
		t.watch <- watch
		failure = t.run()
		return nil
	}, func(panicked error) {
		defer close(t.done)
		defer watch.End()
		defer stopHalting()
		if panicked != nil {
			failure = errors.Join(t.Err, t.inCurrentOperator(panicked))
		}
		// The failure is reported before closing, since it cancels whatever closing would wait for.
		if t.Context.Err() == nil {
			t.Send(message.Failed{Err: failure})
		}
		t.close()
	})
}

// inCurrentOperator adds to err the name of the operator whose code the task was in.
func (t *task) inCurrentOperator(err error) error {
	name, _ := t.Where()
	return (&operator.Env{Task: &t.Task, Name: name}).Wrap(err)
}

func (t *task) close() {
	if t.alarm != nil {
		t.alarm.Stop()
	}
	t.meter.stop()
	t.Interrupts.Away(t.upload.abandon)
	t.fetcher.close()
	for _, s := range t.partitions {
		s.Close()
	}
	if err := errors.Join(t.Faults.Task(t.Context, t.id, fault.Close), t.chain.close()); err != nil {
		t.Logger.Warn("an operator did not close cleanly", "error", err)
	}
}

// survives lets the fault injector fail the task at the given step, and reports whether the task is
// still running.
func (t *task) survives(step fault.Step) bool {
	if !t.Failed() {
		if err := t.Faults.Task(t.Context, t.id, step); err != nil {
			t.chain.links[0].env.Fail(err)
		}
	}
	return !t.Failed()
}

// open fetches what the task needs from storage, builds its chain and restores its state.
func (t *task) open() (err error) {
	if t.Fetch != nil {
		t.Interrupts.Away(func() { t.Restore, err = t.Fetch(t.Context, t.Restore) })
		if err != nil {
			return err
		}
	}
	if all := t.Restore.Artifacts; len(all) > 0 {
		t.Interrupts.Away(func() { t.Artifacts, err = t.artifacts.Fetch(t.Context, t.Storage, all) })
		if err != nil {
			return err
		}
	}
	t.chain.build(t)
	if !t.survives(fault.Open) {
		return nil
	}
	if err := t.chain.open(); err != nil || t.Failed() {
		return err
	}
	if source, ok := t.chain.links[0].Operator.(operator.SourceOperator); ok {
		t.source = source
		source.Start(t)
	} else {
		t.input, err = newInput(t)
		if err != nil {
			return err
		}
	}
	return t.replayChained()
}

// run is the task's loop. It returns only when the task fails or is cancelled.
func (t *task) run() error {
	if err := t.open(); err != nil {
		return err
	}
	if t.survives(fault.Opened) {
		t.Send(message.Running{})
	}
	for {
		t.Interrupts.Clear()
		t.readMail()
		if t.Failed() {
			return errors.Join(t.Err, t.Context.Err())
		}
		now := t.Clock.Now()
		if now.Sub(t.measured) >= measurePeriod {
			t.setActivity(message.Busy, now)
		}
		// Only an alarm that is set beforehand can cut a slow step short.
		t.setAlarm(now.Add(t.chain.flush(now, false)), now)
		unalignedAt := int64(state.Never)
		if t.input != nil {
			unalignedAt = t.input.checkpointUnaligned(now.UnixMilli())
			t.setAlarmMilli(unalignedAt, now.UnixMilli())
		}
		busy, next := t.step(now.UnixMilli())
		next = min(next, unalignedAt, t.reportCounts(now.UnixMilli()), t.updateGauges(now.UnixMilli()))
		if busy {
			t.survives(fault.Process)
			continue
		}
		t.chain.flush(now, true)
		// Nothing is buffered any more, so the alarm may be put off.
		t.alarmAt = time.Time{}
		t.setAlarmMilli(next, now.UnixMilli())
		t.wait(t.waitsFor())
	}
}

// waitsFor returns what the task's next wait counts as.
func (t *task) waitsFor() message.Activity {
	if t.chain.blocked() || t.resting() {
		return message.Blocked
	}
	if l := t.chain.throttler(); l != nil {
		l.env.CurrentOperator().Enter()
		return message.Busy
	}
	return message.Idle
}

// step fires the timers that are due, and then processes up to a batch of records. It reports
// whether more work may be at hand, and when the next timer or poll is due.
func (t *task) step(now int64) (busy bool, next int64) {
	next = state.Never
	if t.chain.blocked() || t.Failed() {
		return false, next
	}
	if !t.stopped {
		next = max(now, t.chain.tick(now))
		t.setAlarmMilli(next, now)
	}
	caughtUp := t.chain.advance(0)
	switch {
	case t.Interrupts.Interrupted():
		return true, next // Timers may be left, and they come before the next record.
	case !caughtUp || t.finished:
	case t.chain.input.watermark == operator.EndOfTime:
		t.finish()
	default:
		t.chain.setIdle(t.idle)
	}

	switch {
	case t.chain.throttled():
	case t.input != nil:
		busy = t.input.step()
	case !t.stopped && !t.resting() && !t.finished:
		watermark, idle := t.chain.input.watermark, t.idle
		progress, poll := t.stepSource(now)
		busy = progress || watermark != t.chain.input.watermark || idle != t.idle
		next = min(next, max(now, poll))
	}
	return busy, next
}

// finish ends the task's outputs, once all its input has been processed.
func (t *task) finish() {
	t.finished = true
	t.chain.broadcast(exchange.Element{Kind: exchange.End})
	if !t.Graph.Staged {
		t.Send(message.Finished{})
		return
	}
	for _, s := range t.partitions {
		s.finish()
	}
	// A staged job has no barriers, so each task adds its part to the last checkpoint as it ends.
	first := t.Restore.ID
	t.checkpoint(message.Barrier{ID: snapshot.ID{Epoch: first.Epoch, Seq: first.Seq + 1}, Completed: first, Last: true}, nil)
}

// Watermark takes the watermark of the task's input.
func (t *task) Watermark(watermark int64) {
	t.chain.input.watermark = max(t.chain.input.watermark, watermark)
	t.chain.advance(0)
}

// Idle takes the status of the task's input. The outputs become idle only when
// the chain has nothing left to emit.
func (t *task) Idle(idle bool) {
	t.idle = idle
	if !idle {
		t.chain.setIdle(false)
	}
}

// reportCounts sends the operators' counts to the scheduler if they have changed, at most once in a
// countPeriod. If it has to put that off, it returns when to call it again.
func (t *task) reportCounts(now int64) int64 {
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
	t.counted = map[graph.NodeID]snapshot.Counts{}
	t.countAt = now + countPeriod
	for _, l := range t.chain.links {
		t.counted[l.node] = l.env.Counts
	}
	t.Send(message.Counted{Counts: t.counted})
	return state.Never
}
