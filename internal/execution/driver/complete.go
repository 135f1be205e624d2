package driver

import (
	"context"
	"fmt"
	"time"

	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/internal/execution/commits"
	"github.com/weir/weir/internal/execution/failover"
	"github.com/weir/weir/internal/task/message"
)

// write completes the pending checkpoint, by writing its metadata in the background.
func (d *Driver) write() {
	m := d.assemble()
	early := d.Sinks.BeginEarly(d.Loop, m)
	d.pending.metadata = m
	d.pending.early = early
	d.Loop.Background(func(ctx context.Context) func() {
		err := d.Folder.Write(ctx, m)
		if err != nil {
			early.CallOff(err)
		}
		return func() {
			if failover.IsPermanent(err) {
				d.Loop.Fail(err)
				return
			}
			d.coordinator.Written(d.Clock.Now(), err)
		}
	})
}

// commit makes a complete checkpoint the restore point. In the background it then commits the
// checkpoint's output, exports its savepoints, and deletes the checkpoints that it replaces.
func (d *Driver) commit(r checkpoint.Report) {
	p := &d.pending
	m, early, waiters := p.metadata, p.early, p.waiters
	d.latest = r.ID
	for node, op := range m.Operators {
		d.lastCommits[node] = op.Latest
	}
	for task, ack := range p.acks {
		d.Tasks.Completed(task, ack.Parts)
	}
	d.Sources.Completed(m)

	began := d.Clock.Now()
	p.committing = began
	p.bulky = d.bulkySinks(m)
	d.report(withSizes(r, m, p.acks))
	d.Loop.Background(func(ctx context.Context) func() {
		sweep := func() error { return d.Folder.Sweep(ctx, r.ID) }
		if len(early) > 0 {
			// Such commits take long, and the next checkpoint need not wait for a sweep after them.
			swept := make(chan error, 1)
			d.Loop.Go(func() { swept <- d.Folder.Sweep(ctx, r.ID) })
			sweep = func() error { return <-swept }
		}
		err := d.publishOutput(ctx, m, early)
		took := d.Clock.Since(began)
		results := d.export(ctx, m, err == nil, waiters)
		if err == nil {
			err = sweep()
		}
		return func() {
			p.committing = time.Time{}
			d.Observer.CheckpointCommitted(took)
			d.answer(results, err)
			d.settle(err)
		}
	})
}

// publishOutput tells sinks and sources of a complete checkpoint.
func (d *Driver) publishOutput(ctx context.Context, m *snapshot.Metadata, early commits.Early) error {
	ctx, cancel := d.Guard.Bound(ctx)
	defer cancel()
	if err := d.Sinks.Commit(ctx, m, early); err != nil {
		return err
	}
	return d.Sources.NotifyCommitted(ctx, m)
}

// abort has the tasks drop a checkpoint that has failed, and deletes its files in the background.
func (d *Driver) abort(r checkpoint.Report) {
	d.Logger.Warn("checkpoint failed", "checkpoint", r.ID, "error", r.Err)
	d.Tasks.Broadcast(message.Abort{ID: r.ID})
	d.report(r)
	d.Loop.Background(func(ctx context.Context) func() {
		var err error
		// The next try of a staged job needs the same files.
		if !d.Graph.Job.Staged {
			err = d.Folder.Sweep(ctx, r.ID)
		}
		return func() {
			d.disappoint(r)
			d.settle(err)
		}
	})
}

// settle lets the next checkpoint start, after the work that follows one.
func (d *Driver) settle(err error) {
	if err != nil {
		d.Loop.Fail(err)
		return
	}
	d.coordinator.Settled(d.Clock.Now())
}

// Abandon is called when the run has ended, and nothing is left in the background. It leaves the
// requests that wait for a checkpoint to the next run.
func (d *Driver) Abandon(cause error) {
	p := &d.pending
	if p.open {
		d.report(checkpoint.Report{ID: p.id, Started: p.started, Duration: d.Clock.Since(p.started), Err: fmt.Errorf("%w: %w", checkpoint.ErrAbandoned, cause)})
	}
	d.Requests.Put(p.waiters...)
}

// report closes the pending checkpoint, and tells the observer how each task fared in it.
func (d *Driver) report(r checkpoint.Report) {
	for task, ack := range d.pending.acks {
		t := ack.Timing
		if t.Stored.IsZero() {
			continue
		}
		r.Tasks = append(r.Tasks, checkpoint.TaskReport{
			Vertex:    d.Graph.JobVertex(task).Name,
			Subtask:   d.Graph.Vertices[task].Subtask,
			Delay:     max(0, t.Barrier.Sub(r.Started)),
			Alignment: t.Snapshot.Sub(t.Barrier),
			Snapshot:  t.Taken.Sub(t.Snapshot),
			Upload:    t.Stored.Sub(t.Taken),
		})
	}
	d.pending.open = false
	d.Observer.CheckpointEnded(r)
}

// withSizes adds to a report what a complete checkpoint holds.
func withSizes(r checkpoint.Report, m *snapshot.Metadata, acks []message.Ack) checkpoint.Report {
	for f := range m.Files() {
		r.Size += f.Size
	}
	for _, op := range m.Operators {
		for edge := range op.Edges {
			r.InFlight += op.Queued(edge)
		}
	}
	for _, ack := range acks {
		for _, part := range ack.Parts {
			r.Uploaded += part.Uploaded
			r.Transactions += len(part.Txns)
		}
	}
	return r
}
