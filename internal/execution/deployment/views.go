package deployment

import (
	"github.com/weir/weir/execution"
	"github.com/weir/weir/internal/execution/diagnosis"
	"github.com/weir/weir/internal/execution/queries"
)

// Attempts describes the tasks for the job's status.
func (d *Tasks) Attempts() []execution.Attempt {
	attempts := make([]execution.Attempt, len(d.tasks))
	for i, t := range d.tasks {
		attempts[i] = execution.Attempt{Vertex: d.cfg.Graph.JobVertex(i).Name, Subtask: t.id.Subtask, Number: t.attempt, State: t.state}
		if t.slot != nil {
			attempts[i].Worker = d.slots.Workers()[t.slot.Worker].Name
			attempts[i].Slot = t.slot.Number
		}
	}
	return attempts
}

// Addresses says where each task can be queried.
func (d *Tasks) Addresses() []queries.Address {
	addresses := make([]queries.Address, len(d.tasks))
	for i, t := range d.tasks {
		switch {
		case t.cancelled:
		case t.state == execution.Finished && d.cfg.Graph.Job.Staged:
			addresses[i].Over = true
		case t.state == execution.Running || t.state == execution.Finished:
			addresses[i] = queries.Address{Worker: d.runners[t.slot.Worker], Attempt: t.attempt}
		}
	}
	return addresses
}

// Monitored says where each task can be sampled.
func (d *Tasks) Monitored() []diagnosis.Task {
	tasks := make([]diagnosis.Task, len(d.tasks))
	for i, t := range d.tasks {
		tasks[i].Attempt = t.attempt
		if t.slot != nil {
			tasks[i].Worker = d.runners[t.slot.Worker]
		}
	}
	return tasks
}
