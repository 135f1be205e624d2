package scheduler

import (
	"time"

	"github.com/weir/weir/execution"
)

// pollWorkers takes in the workers that have joined the cluster, and restarts the work of those
// that are lost.
func (r *run) pollWorkers() {
	if r.members == nil {
		return
	}
	change := r.members.Poll()
	for _, member := range change.Joined {
		r.tasks.AddWorker(member)
	}
	for _, worker := range change.Closed {
		r.tasks.CloseWorker(worker)
	}
	for _, loss := range change.Lost {
		lost := r.tasks.LoseWorker(loss.Worker)
		if len(lost) > 0 && !r.loop.Over() {
			r.restart(lost, loss.Err)
			r.publisher.publish()
		}
	}
}

// workersSettleAt returns until when it is worth waiting for more workers to come or go, or zero.
func (r *run) workersSettleAt(now time.Time) time.Time {
	if r.members == nil || r.job.guard.Stopping() {
		return time.Time{}
	}
	return r.members.SettlesAt(now)
}

// rescaleIfDue ends a run that no longer suits its workers, after a checkpoint.
func (r *run) rescaleIfDue(now time.Time) {
	if r.members == nil || r.failover.UnderWay() {
		return
	}
	if r.members.Outgrown(r.tasks.UsesClosedWorker(), r.workersSettleAt(now).IsZero()) {
		r.checkpoints.RequestRestart()
	}
	if r.checkpoints.PursueRestart() {
		r.loop.End(execution.Starting)
	}
}
