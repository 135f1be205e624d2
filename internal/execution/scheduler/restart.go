package scheduler

import (
	"context"
	"time"

	"github.com/weir/weir/execution"
	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/internal/execution/failover"
	"github.com/weir/weir/internal/task/message"
)

// restart decides what follows the loss of whole regions, given in order. They restart by themselves
// if other tasks can go on meanwhile. Otherwise the run fails, and [Scheduler.runToEnd] restarts all
// tasks. Either way [failover.Policy.Decide] says whether the job may restart at all, and when.
func (r *run) restart(lost []int, cause error) {
	running := r.checkpoints.Started() && !r.checkpoints.Ending() && !r.job.guard.Stopping()
	if !running || !r.tasks.SparesAny(lost) || failover.IsPermanent(cause) {
		r.loop.Fail(cause)
		return
	}
	if _, granted := r.failover.Granted(); granted {
		r.job.spec.Logger.Warn("another region has failed", "error", cause)
	}
	r.failover.Restart(lost, cause)
}

// regionalSteps implements [failover.Job] with the parts of a run.
type regionalSteps struct{ *run }

func (r regionalSteps) GrantRestart(cause error, tasks int) (time.Time, error) {
	return r.job.grantRestart(cause, tasks)
}

func (r regionalSteps) Cancel(tasks []int, cause error) (wait func()) {
	r.checkpoints.Suspend(cause)
	for _, task := range tasks {
		r.sources.TaskLost(r.graph.ID(task))
	}
	return r.tasks.Cancel(tasks)
}

func (r regionalSteps) Cancelled() []int { return r.tasks.Cancelled() }

func (r regionalSteps) Settled() bool {
	return r.checkpoints.Idle() && !r.tasks.Retiring() && r.workersSettleAt(r.job.spec.Clock.Now()).IsZero()
}

// Recover runs in the background. What it reads of the run cannot change before Redeploy, since
// checkpoints are suspended.
func (r regionalSteps) Recover(ctx context.Context, tasks []int) (*snapshot.Metadata, error) {
	first, err := r.job.folder.BeginEpoch(ctx, r.first.Lineage)
	if err != nil {
		return nil, err
	}
	if first.Origin != r.checkpoints.Latest() {
		// A checkpoint that seemed to fail exists, and only a start of all tasks commits it.
		return nil, failover.ErrRestartAll
	}
	ids := make([]message.TaskID, len(tasks))
	for i, task := range tasks {
		ids[i] = r.graph.ID(task)
	}
	return first, r.job.sinks.Recover(ctx, r.graph.Job, first, ids)
}

func (r regionalSteps) Redeploy(first *snapshot.Metadata, tasks []int) {
	r.first = first
	r.deployed = r.job.spec.Clock.Now()
	r.tasks.Reset(tasks)
	if !r.graph.Job.Staged {
		r.startTasks()
		return
	}
	for _, task := range tasks {
		r.sources.TaskQueued(r.graph.ID(task))
	}
}

func (r regionalSteps) Resume() bool {
	// The tasks of a staged job wait for their turns, and it takes no checkpoint until its end.
	if !r.graph.Job.Staged {
		if !r.tasks.AllAre(execution.Running, execution.Finished) {
			return false
		}
		r.checkpoints.Resume(r.first)
	}
	r.publisher.publish()
	r.job.markRunning()
	r.job.signal.Wake() // Workers may have come meanwhile.
	return true
}
