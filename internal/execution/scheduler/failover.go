package scheduler

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/weir/weir/execution"
	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/internal/task/message"
	"github.com/weir/weir/internal/task/shuffle"
)

// A failover restarts some regions while the others go on. It takes the steps of
// any start, so for a sink it is one: a new epoch records the restore point, and
// only then are transactions settled. No checkpoint is taken meanwhile.
type failover struct {
	restartAt time.Time
	busy      int  // pieces of work in the background
	deployed  bool // the new attempts have been started
}

// taskFailed restarts the task's region, or everything if there is no gain in less.
func (e *era) taskFailed(failed int, err error) { e.lose(e.lostWith(failed, err), err) }

// lose restarts whole regions, given in order.
func (e *era) lose(lost []int, err error) {
	spared := len(e.tasksWhere(func(i int) bool { _, ok := slices.BinarySearch(lost, i); return !ok && e.tasks[i].live() }))
	// Regions that fail before the first is back have most likely done so for one cause.
	joins := e.failover != nil && !e.failover.deployed
	if spared == 0 || e.coordinator == nil || e.coordinator.Ending() || e.stopping.Err() != nil || permanent(err) {
		e.fail(err)
		return
	}
	if joins {
		e.Logger.Warn("another region has failed", "error", err)
	} else {
		restartAt, err := e.incident(err, len(lost))
		if err != nil {
			e.fail(err)
			return
		}
		e.failover = &failover{restartAt: restartAt}
	}
	e.coordinator.Suspend(e.Clock.Now(), err)
	e.stages.lose(lost)
	for _, i := range lost {
		if src := e.sourceAt(e.tasks[i].id.Vertex); src != nil {
			src.lose(e.tasks[i].id.Subtask)
		}
	}
	f, wait := e.failover, e.cancel(lost)
	f.busy++
	e.background(func(context.Context) func() {
		wait()
		// A stop needs the region back for its last checkpoint.
		ctx, cancel := context.WithCancel(e.ctx)
		defer cancel()
		defer context.AfterFunc(e.stopping, cancel)()
		e.sleep(ctx, e.Clock.Until(f.restartAt))
		return func() { f.busy-- }
	})
}

// lostWith returns, in order, the tasks that a failure takes with it.
func (e *era) lostWith(failed int, err error) []int {
	roots := []int{failed}
	if lost, ok := errors.AsType[*shuffle.Lost](err); ok {
		id := lost.Partition
		roots = append(roots, e.graph.first[e.Graph.DataSets[id.DataSet].Producer]+id.Producer)
	}
	return e.stages.rerun(roots...)
}

// driveFailover takes the next step, and reports whether checkpoints can go on.
func (e *era) driveFailover() (over bool) {
	f := e.failover
	switch {
	case f == nil || f.busy > 0 || e.retiring > 0 || e.outcome != "":
	case !f.deployed && e.coordinator.Idle() && !e.unsettled(e.Clock.Now()):
		e.recoverRegions(f)
	case f.deployed && e.allTasksAre(execution.Running, execution.Finished):
		e.failover = nil
		e.coordinator.Resume(e.first.ID)
		e.publishTasks()
		e.running()
		e.signal.Wake() // workers may have come meanwhile
		return true
	}
	return false
}

func (e *era) recoverRegions(f *failover) {
	gone := func(i int) bool { return e.tasks[i].gone }
	lost := e.tasksWhere(gone)
	lineage := e.first.Lineage
	latest := e.latest
	ids := make([]message.TaskID, len(lost))
	for i, task := range lost {
		ids[i] = e.tasks[task].id
	}
	f.busy++
	e.background(func(ctx context.Context) func() {
		first, err := e.begin(ctx, lineage)
		if err == nil && first.Origin == latest {
			err = e.recoverSinks(ctx, first, ids)
		}
		return func() {
			f.busy--
			switch {
			case err != nil:
				e.failover = nil // its restart has been used up
				e.fail(err)
			case first.Origin != latest:
				// A checkpoint that seemed to fail exists. Only a start of all tasks commits it.
				e.outcome = execution.Starting
			case len(e.tasksWhere(gone)) == len(lost): // or else more have failed, and it is done again
				f.deployed = true
				e.redeploy(first, lost)
			}
		}
	})
}

// redeploy starts the lost tasks again, or in a staged job lets them wait for their turn.
func (e *era) redeploy(first *snapshot.Metadata, tasks []int) {
	e.first, e.deployed = first, e.Clock.Now()
	e.releaseOutput(tasks)
	e.stages.reset(tasks)
	if e.staged {
		e.requeue(tasks)
	} else {
		e.startTasks()
	}
}
