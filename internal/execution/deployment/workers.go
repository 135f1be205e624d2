package deployment

import "github.com/weir/weir/internal/execution/launch"

// AddWorker takes in a worker that has joined the cluster.
func (d *Tasks) AddWorker(member launch.Member) {
	d.runners = append(d.runners, member)
	d.slots.AddWorker(member.Offer())
	d.mayStart = true
}

// CloseWorker gives no more tasks to a worker that is leaving or lost.
func (d *Tasks) CloseWorker(worker int) {
	d.slots.Close(worker)
	d.mayStart = true // The next try finds out if the waiting tasks are now stalled.
}

// UsesClosedWorker reports whether any task has a slot in such a worker.
func (d *Tasks) UsesClosedWorker() bool { return d.slots.UsesClosedWorker() }

// LoseWorker frees the slots of a worker that is gone. It returns, in order, the tasks that must
// restart: those that ran there or left a partition there, and all that depend on them.
func (d *Tasks) LoseWorker(worker int) (lost []int) {
	d.slots.Evict(worker)
	var roots []int
	for task := range d.tasks {
		t := &d.tasks[task]
		if t.live() && t.slot.Worker == worker && (!t.retired || d.slots.Holds(task)) {
			roots = append(roots, task)
		}
	}
	return d.slots.Rerun(roots...)
}
