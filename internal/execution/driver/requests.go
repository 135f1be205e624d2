package driver

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/execution"
	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/internal/execution/requests"
	"github.com/weir/weir/restart"
)

// PursueRequests brings about the checkpoints that callers wait for. It does nothing while one is
// under way, so that until then a caller that gives up can still withdraw its request.
func (d *Driver) PursueRequests() {
	if d.coordinator.Idle() {
		d.Requests.Offer(d.pursue)
	}
}

// pursue reports whether it has set the job on a course that cannot be taken back.
func (d *Driver) pursue(r *requests.Request) (accepted bool) {
	switch {
	case r.Then == requests.CarryOn:
		d.coordinator.Request()
	case r.Then != requests.Drain:
		accepted = !d.coordinator.Ending()
		d.coordinator.RequestLast()
	case !d.Sources.Draining():
		accepted = true
		d.Sources.Drain()
	}
	return accepted
}

// RequestRestart has the run end after a checkpoint, so that the next can use other workers. A last
// checkpoint would repeat no record. But it is aligned, and more workers come just when there is
// back-pressure, so a job with unaligned checkpoints waits for an ordinary one.
func (d *Driver) RequestRestart() {
	switch {
	case !d.Checkpoints.Alignment.StoresRecords():
		d.coordinator.RequestLast()
	case d.restartAfter == nil:
		d.restartAfter = new(cmp.Or(d.pending.id, d.latest)) // This run may have taken none.
	}
}

// PursueRestart reports whether the checkpoint that RequestRestart waits for has been committed.
func (d *Driver) PursueRestart() (due bool) {
	if d.restartAfter == nil || d.coordinator.Ending() {
		return false
	}
	if d.latest.Compare(*d.restartAfter) <= 0 {
		d.coordinator.Request()
		return false
	}
	return d.coordinator.Idle()
}

// export writes the savepoints that were asked of a complete checkpoint, and returns the result of
// each request. It runs in the background.
func (d *Driver) export(ctx context.Context, m *snapshot.Metadata, committed bool, waiters []*requests.Request) []requests.Result {
	if committed {
		m = m.Committed() // A job that is restored from it has nothing to commit, wherever its sinks write.
	}
	results := make([]requests.Result, len(waiters))
	for i, r := range waiters {
		results[i].ID = m.ID
		if r.Savepoint {
			results[i].Path, results[i].Err = d.Folder.Export(ctx, m, i)
		}
	}
	return results
}

// answer tells the waiters of a complete checkpoint how it went, and decides what follows if it was
// the last. failure is that of its commit, which ends the run.
func (d *Driver) answer(results []requests.Result, failure error) {
	p := &d.pending
	var unanswered, rescales []*requests.Request
	stopped := d.Guard.Stopping()
	for i, r := range p.waiters {
		result := results[i]
		switch {
		case failure != nil && result.Path == "":
			unanswered = append(unanswered, r) // The next run tries again.
		case r.Then == requests.Rescale:
			rescales = append(rescales, r)
		default:
			stopped = stopped || r.Then != requests.CarryOn && result.Path != ""
			result.Err = errors.Join(result.Err, failure)
			r.Answer(result)
		}
	}
	p.waiters = unanswered
	switch {
	case failure != nil && stopped:
		d.Loop.Fail(restart.Permanent(failure)) // The caller has been told that the job is over.
	case p.terminal:
		p.outcome = execution.Finished
	case !stopped:
		// If this was the last, it was for a rescale, or for a stop whose savepoint has failed.
		p.outcome = execution.Starting
		for _, r := range rescales {
			d.Rescales.Add(r)
		}
	}
}

// disappoint tells the waiters of a checkpoint that it has failed. A request that ends the run
// cannot be taken back, so it waits for the next try. So do all if tasks were lost.
func (d *Driver) disappoint(failed checkpoint.Report) {
	for _, r := range d.pending.waiters {
		if r.Then == requests.CarryOn && !errors.Is(failed.Err, checkpoint.ErrAbandoned) {
			r.Answer(requests.Result{ID: failed.ID, Err: failed.Err})
		} else {
			d.Requests.Put(r)
		}
	}
	d.pending.waiters = nil
}

// refuseAligned answers the stops and rescales whose checkpoints keep timing out. They
// are aligned, and after the restart would again keep the job from taking any other.
func (d *Driver) refuseAligned(cause error) {
	if !errors.Is(cause, checkpoint.ErrTimeout) {
		return
	}
	aligned := func(r *requests.Request) bool { return r.Then == requests.Stop || r.Then == requests.Rescale }
	for _, r := range d.Requests.Take(aligned) {
		r.Answer(requests.Result{Err: fmt.Errorf("its aligned checkpoint has failed too often, and the job restarts as it was: %w", cause)})
	}
}
