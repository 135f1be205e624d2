package deployment

import (
	"context"

	"github.com/weir/weir/internal/execution/slots"
	"github.com/weir/weir/internal/task/message"
)

// The tasks of a staged job come and go, so no barrier could pass them all. Each hands in its part
// of the last checkpoint when it finishes. Its region then retires, which makes room for others.

// MayStart reports whether more tasks of a staged job may be able to start.
func (d *Tasks) MayStart() bool { return d.mayStart }

// Retiring reports whether a finished region has yet to end.
func (d *Tasks) Retiring() bool { return d.retiring > 0 }

// AllRetired reports whether all tasks of a staged job have finished and ended.
func (d *Tasks) AllRetired() bool { return d.slots.Over() }

// Result returns what a task of a staged job has handed in.
func (d *Tasks) Result(task int) message.Finished { return d.tasks[task].result }

func (d *Tasks) finishStaged(task int, result message.Finished) {
	d.tasks[task].result = result
	d.tasks[task].counts.report(countsOf(result.Parts))
	d.mayStart = true
	region := d.slots.Finish(task)
	for p, reader := range d.slots.Readers(task) {
		d.Send(reader, message.Readable{Partitions: []message.Partition{d.locate(p)}})
	}
	if region != nil {
		d.retire(region)
	}
}

func (d *Tasks) retire(region []int) {
	for _, task := range region {
		d.tasks[task].retired = true
	}
	wait := d.end(region)
	d.retiring++
	d.cfg.Loop.Background(func(context.Context) func() {
		wait()
		return func() {
			d.retiring--
			// A failover may have taken the region back meanwhile.
			if !d.tasks[region[0]].cancelled {
				d.mayStart = true
				d.release(d.slots.Retire(region))
			}
		}
	})
}

// tellReadable tells a new attempt of the partitions that are there already.
func (d *Tasks) tellReadable(task int) {
	var news message.Readable
	for _, p := range d.slots.Readable(task) {
		news.Partitions = append(news.Partitions, d.locate(p))
	}
	if len(news.Partitions) > 0 {
		d.Send(task, news)
	}
}

func (d *Tasks) locate(p slots.Partition) message.Partition {
	t := &d.tasks[p.Task]
	id := message.PartitionID{DataSet: p.DataSet, Producer: t.id.Subtask, Attempt: t.attempt}
	return message.Partition{PartitionID: id, Worker: d.slots.Workers()[t.slot.Worker].Name}
}

func (d *Tasks) release(partitions []slots.Partition) {
	for _, p := range partitions {
		if slot := d.tasks[p.Task].slot; slot != nil {
			d.runners[slot.Worker].Release(d.locate(p).PartitionID)
		}
	}
}

// ReleaseOutput deletes the partitions of tasks that have ended, also if they never finished them.
func (d *Tasks) ReleaseOutput(tasks []int) {
	for _, task := range tasks {
		d.release(d.slots.Output(task))
	}
}
