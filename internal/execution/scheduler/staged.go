package scheduler

import (
	"context"
	"fmt"
	"time"

	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/execution"
	"github.com/weir/weir/internal/task/message"
)

// The tasks of a staged job come and go, so no barrier could pass them all. Each hands in
// its part of the last checkpoint when it finishes, and then makes room for others.

var errStaged = fmt.Errorf("%w: the job is staged, so its only checkpoint is its last", execution.ErrRefused)

// stepStaged is [era.step] for a staged job.
func (e *era) stepStaged(now time.Time, stopping bool) (next time.Time) {
	if e.coordinator == nil {
		e.coordinator = checkpoint.NewCoordinator(e.Checkpoints, e.first.ID, len(e.tasks), now)
		e.coordinator.Suspend(now, nil)
		e.running()
	}
	e.driveFailover()
	switch {
	case e.coordinator.Ending():
	case e.failover == nil && e.stages.over():
		e.coordinator.Resume(e.first.ID)
		e.coordinator.RequestLast()
	case stopping:
		e.outcome = execution.Stopped // there is nothing to save
	case e.failover == nil && e.restage:
		e.restage = false
		e.startTasks()
	}
	e.driveCheckpoints(now)
	return e.checkDeployment(now)
}

// finishStaged takes a task's part of the last checkpoint.
func (e *era) finishStaged(i int, body message.Finished) {
	t := &e.tasks[i]
	t.result, e.restage = body, true
	t.report(countsOf(body.Parts))
	region := e.stages.finish(i)
	for p, reader := range e.stages.outputs(i) {
		if e.stages.progress[reader] == started {
			e.send(e.tasks[reader].id, message.Readable{Partitions: []message.Partition{e.locate(p)}})
		}
	}
	if region == nil {
		return
	}
	for _, i := range region {
		e.tasks[i].retired = true
	}
	wait := e.end(region)
	e.retiring++
	e.background(func(context.Context) func() {
		wait()
		return func() {
			e.retiring--
			if !t.gone {
				e.restage = true
				e.releasePartitions(e.stages.retire(region))
			}
		}
	})
}

// tellReadable tells a new task of the partitions that are there already.
func (e *era) tellReadable(task int) {
	var news message.Readable
	for p := range e.stages.inputs(task) {
		if e.stages.held[p] {
			news.Partitions = append(news.Partitions, e.locate(p))
		}
	}
	if len(news.Partitions) > 0 {
		e.send(e.tasks[task].id, news)
	}
}

func (e *era) locate(p partition) message.Partition {
	t := &e.tasks[p.task]
	id := message.PartitionID{DataSet: p.dataSet, Producer: t.id.Subtask, Attempt: t.attempt}
	return message.Partition{PartitionID: id, Worker: e.stages.workers[t.slot.worker].Name}
}

func (e *era) releasePartitions(partitions []partition) {
	for _, p := range partitions {
		if s := e.tasks[p.task].slot; s != nil {
			e.workers[s.worker].Release(e.locate(p).PartitionID)
		}
	}
}

// releaseOutput deletes what tasks that have ended wrote, also if they never said so.
func (e *era) releaseOutput(tasks []int) {
	for _, task := range tasks {
		for _, w := range e.stages.blocking(e.graph.Vertices[task].Outputs) {
			e.releasePartitions([]partition{{w.DataSet, task}})
		}
	}
}

// requeue ends a failover.
func (e *era) requeue(tasks []int) {
	for _, i := range tasks {
		t := &e.tasks[i]
		t.state = execution.Waiting
		t.gone = false
		t.retired = false
		t.rewind()
		if src := e.sourceAt(t.id.Vertex); src != nil {
			// Its splits must not hold time back for others while it waits.
			src.replace(t.id.Subtask)
			src.lose(t.id.Subtask)
		}
	}
	e.failover, e.restage = nil, true
	e.publishTasks()
	e.running()
}

// acknowledgeAll stands in for the tasks, when the last checkpoint is triggered.
func (e *era) acknowledgeAll() {
	for i := range e.tasks {
		e.pending.parts[i], e.pending.timings[i] = e.tasks[i].result.Parts, e.tasks[i].result.Timing
		e.coordinator.Ack(e.Clock.Now(), e.pending.id, i)
	}
	e.signal.Wake()
}
