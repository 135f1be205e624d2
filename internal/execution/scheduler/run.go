package scheduler

import (
	"context"
	"fmt"
	"time"

	"github.com/weir/weir/execution"
	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/internal/execution/deployment"
	"github.com/weir/weir/internal/execution/driver"
	"github.com/weir/weir/internal/execution/eventloop"
	"github.com/weir/weir/internal/execution/failover"
	"github.com/weir/weir/internal/execution/loops"
	"github.com/weir/weir/internal/execution/membership"
	"github.com/weir/weir/internal/execution/sources"
	"github.com/weir/weir/internal/execution/topology"
	"github.com/weir/weir/internal/task/message"
)

// A run lasts from one start of all tasks until they have all ended. It is one epoch, and one more
// for each failover of only some regions. It hands each event to the parts that it concerns, and
// then lets each part do what is due.
type run struct {
	job   *Scheduler
	graph *topology.Graph
	// first is the first checkpoint of the current epoch, from which tasks start.
	first *snapshot.Metadata
	// deployed is when the latest attempts were made, or in a staged job the first of the epoch.
	deployed time.Time

	loop        *eventloop.Loop
	tasks       *deployment.Tasks
	sources     *sources.Set
	loops       *loops.Set
	checkpoints *driver.Driver
	failover    *failover.Regional
	members     *membership.Members // This is nil unless the job is on a cluster.
	publisher   *publisher
}

// execute starts the tasks, takes decisions until the run has an outcome, and ends the tasks.
func (r *run) execute() runEnd {
	r.deployed = r.job.spec.Clock.Now()
	r.publisher.publish()
	r.startTasks()
	r.decide()

	var end runEnd
	end.state, end.err = r.loop.Outcome()
	if end.err != nil {
		end.restartAt, _ = r.failover.Granted()
	}
	r.loop.Cancel()
	wait := r.tasks.Cancel(r.tasks.All())
	wait()
	// No write of this run may be under way when the next chooses its restore point.
	r.loop.Wait()
	r.tasks.ReleaseOutput(r.tasks.All())
	r.checkpoints.Abandon(end.err)
	r.publisher.publish()
	if end.err == nil {
		// Some uploads may have come too late for the sweep of the last checkpoint.
		end.err = r.job.folder.Sweep(r.job.guard.WorkContext(), r.checkpoints.Newest())
	}
	return end
}

// decide is the event loop.
func (r *run) decide() {
	for !r.loop.Over() {
		r.handleEvents(r.job.events.Take())
		r.loop.RunResults()
		if !r.loop.Over() {
			r.sleep(r.step(r.job.spec.Clock.Now()))
		}
	}
}

// sleep waits until something happens, or d has passed.
func (r *run) sleep(d time.Duration) {
	ctx := r.loop.Context()
	if d > 0 && !r.loop.Over() {
		// The timer is a new one each time, since a mock clock blocks on one that has not been drained.
		alarm := r.job.spec.Clock.Timer(d)
		defer alarm.Stop()
		select {
		case <-r.job.signal.Woken():
		case <-alarm.C:
		case <-ctx.Done():
		}
	}
	if ctx.Err() != nil {
		r.loop.Fail(context.Cause(ctx))
	}
}

func (r *run) handleEvents(events []message.Event) {
	for _, event := range events {
		if r.loop.Over() {
			break
		}
		if task, ok := r.tasks.Receive(event); ok {
			r.handle(task, event)
			r.publisher.note(event)
		}
	}
	r.publisher.publishIfBehind()
}

func (r *run) handle(task int, event message.Event) {
	switch body := event.Body.(type) {
	case message.Ack:
		r.checkpoints.Ack(task, body)
	case message.Decline:
		r.checkpoints.Decline(body)
	case message.Full:
		r.checkpoints.PauseSources(body)
	case message.Progress:
		if r.sources.Progress(event.Task, body) {
			r.checkpoints.Request()
		}
	case message.Finished:
		r.sources.TaskFinished(event.Task)
	case message.LoopActive:
		r.loops.Active(task)
	case message.Probed:
		r.loops.Probed(r.job.spec.Clock.Now(), task, body)
	case message.Failed:
		r.restart(r.tasks.LostWith(task, body.Err), body.Err)
	}
}

// step does what is due, and returns the time until more is.
func (r *run) step(now time.Time) time.Duration {
	r.pollWorkers()
	if r.loop.Over() {
		return 0
	}
	next := eventloop.Earliest(now.Add(time.Hour), r.workersSettleAt(now), r.checkStuck(now))
	if r.graph.Job.Staged {
		r.stepStaged(now)
	} else {
		r.stepStreaming(now)
	}
	next = eventloop.Earliest(next, r.publisher.step(now))
	// No split is dealt out until all tasks run.
	if !r.checkpoints.Started() {
		return next.Sub(now)
	}
	next = eventloop.Earliest(next, r.stepLoops(now), r.stepSources(now), r.checkpoints.PauseForSlowCommit(now))
	if deadline, ok := r.checkpoints.Deadline(); ok && deadline.Before(next) {
		next = deadline
	}
	return next.Sub(now)
}

// stepStreaming takes checkpoints from the time that all tasks run.
func (r *run) stepStreaming(now time.Time) {
	stopping := r.job.guard.Stopping()
	if !r.checkpoints.Started() {
		if !r.tasks.AllAre(execution.Running, execution.Finished) {
			if stopping {
				r.loop.End(execution.Stopped) // Nothing has been read, so there is nothing to save.
			}
			return
		}
		r.checkpoints.Start()
		r.publisher.publish()
		r.job.markRunning()
		r.job.rescales.Answer()
	}
	if stopping {
		r.job.status.enter(execution.Stopping)
	}
	if stopping || r.tasks.AllAre(execution.Finished) {
		r.checkpoints.RequestLast()
	} else {
		r.rescaleIfDue(now)
	}
	if r.loop.Over() {
		return
	}
	r.stepCheckpoints(now)
	if r.failover.Step() {
		r.stepCheckpoints(now)
	}
}

func (r *run) stepCheckpoints(now time.Time) {
	if !r.failover.UnderWay() {
		r.checkpoints.PursueRequests()
	}
	if r.checkpoints.Idle() && r.sources.AwaitsCheckpoint() {
		r.checkpoints.Request()
	}
	r.checkpoints.Step(now)
}

// stepStaged starts tasks as their turns come, and takes the only checkpoint when all have ended.
func (r *run) stepStaged(now time.Time) {
	if !r.checkpoints.Started() {
		r.checkpoints.Start()
		r.checkpoints.Suspend(nil)
		r.job.markRunning()
	}
	r.failover.Step()
	switch {
	case r.checkpoints.Ending():
	case !r.failover.UnderWay() && r.tasks.AllRetired():
		r.checkpoints.Resume(r.first)
		r.checkpoints.RequestLast()
	case r.job.guard.Stopping():
		r.loop.End(execution.Stopped) // There is nothing to save.
	case !r.failover.UnderWay() && r.tasks.MayStart():
		r.startTasks()
	}
	r.checkpoints.Step(now)
}

// startTasks starts the tasks whose turn it is, and brings each attempt together with what the
// scheduler keeps for it.
func (r *run) startTasks() {
	started, stalled := r.tasks.Start(r.first, r.publisher.publish)
	if stalled && r.members != nil {
		r.loop.End(execution.Starting) // Workers have been lost, and the next run takes a graph that fits.
	}
	for _, task := range started {
		r.sources.TaskStarted(r.graph.ID(task))
		r.loops.TaskStarted(r.job.spec.Clock.Now(), task)
	}
}

// checkStuck gives up on stuck attempts where no checkpoint can time out on them: before they run,
// and at any time in a staged job. A restore that moves may take any time. It returns when to look
// again, or zero.
func (r *run) checkStuck(now time.Time) (next time.Time) {
	staged := r.graph.Job.Staged
	if !staged && r.checkpoints.Started() && !r.failover.Deployed() {
		return time.Time{}
	}
	timeout := r.job.spec.Checkpoints.Timeout
	for _, stuck := range r.job.status.stuck() {
		if stuck.Since.Before(r.deployed) || now.Sub(stuck.Since) < timeout {
			continue
		}
		err := fmt.Errorf("a call to %v has taken more than %v", stuck, timeout)
		if !staged {
			err = fmt.Errorf("tasks do not start: %w", err)
		}
		r.loop.Fail(err)
	}
	return now.Add(r.job.spec.Watchdog.Timeout)
}

// stepLoops also drains the job once its loops have been idle for their timeouts.
func (r *run) stepLoops(now time.Time) (next time.Time) {
	if r.loops.TimedOut() && !r.sources.Draining() && !r.checkpoints.Ending() {
		r.job.spec.Logger.Info("a loop has been idle for its timeout; draining the job")
		r.sources.Drain()
	}
	return r.loops.Step(now, r.tasks)
}

func (r *run) stepSources(now time.Time) (next time.Time) {
	next, moved := r.sources.Step(now)
	if moved {
		r.job.monitor.PublishSources(r.sources.Times())
	}
	return next
}
