package scheduler

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/execution"
	"github.com/weir/weir/graph"
	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/internal/task/fault"
	"github.com/weir/weir/internal/task/message"
)

// pendingCheckpoint is what goes with the coordinator's current checkpoint.
type pendingCheckpoint struct {
	id         checkpoint.ID
	started    time.Time
	open       bool                             // it has neither completed nor failed
	terminal   bool                             // all tasks had finished before it
	aligned    bool                             // by the job's settings, not since it must be
	parts      []map[graph.NodeID]snapshot.Part // by task
	timings    []message.Timing                 // likewise
	committing time.Time                        // since when, while it does
	bulky      []graph.NodeID                   // sinks with much in it, until the sources wait for its commit
	metadata   *snapshot.Metadata
	early      []*earlyCommit  // by node
	outcome    execution.State // if it is the last, and that is not Stopped
	waiters    []*request      // for this one
}

// driveCheckpoints carries out the coordinator's commands.
func (e *era) driveCheckpoints(now time.Time) {
	p := &e.pending
	// Until a checkpoint can start, a caller that gives up can still withdraw its request.
	if e.coordinator.Idle() && e.failover == nil {
		e.requests.offer(e.pursue)
	}
	e.coordinator.Tick(now)
	for _, c := range e.coordinator.Ready() {
		switch c.Action {
		case checkpoint.Trigger:
			e.trigger(c)
		case checkpoint.Write:
			e.write()
		case checkpoint.Commit:
			e.commit(c.Checkpoint)
		case checkpoint.Abort:
			e.abort(c.Checkpoint)
		case checkpoint.Fail:
			e.refuseAligned(c.Checkpoint.Err)
			e.fail(fmt.Errorf("too many checkpoints have failed in a row, the last with: %w", c.Checkpoint.Err))
		case checkpoint.End:
			e.outcome = cmp.Or(p.outcome, execution.Stopped)
		}
	}
}

func (e *era) trigger(c checkpoint.Command) {
	e.pending = pendingCheckpoint{
		id:       c.Checkpoint.ID,
		started:  c.Checkpoint.Started,
		open:     true,
		terminal: c.Last && e.allTasksAre(execution.Finished),
		parts:    make([]map[graph.NodeID]snapshot.Part, len(e.tasks)),
		timings:  make([]message.Timing, len(e.tasks)),
	}
	e.pending.waiters = e.requests.take(func(r *request) bool { return r.rides(c.Last, e.pending.terminal) })
	if e.staged {
		e.acknowledgeAll()
	} else {
		b := e.barrier(c)
		e.pending.aligned = b.MayPass == message.Time
		e.tellSources(message.Trigger{Barrier: b})
	}
	e.publishView()
}

// timerPatience is how long an aligned checkpoint waits for a task that has no
// record ahead of the barriers, but is blocked or firing timers.
const timerPatience = 100 * time.Millisecond

func (e *era) barrier(c checkpoint.Command) message.Barrier {
	b := message.Barrier{ID: c.Checkpoint.ID, Completed: c.Completed, Last: c.Last}
	switch alignment := e.Checkpoints.Alignment; {
	case c.Last || slices.ContainsFunc(e.pending.waiters, func(r *request) bool { return r.savepoint }):
	case alignment.StoresRecords():
		b.MayPass, b.After = message.Records, c.Checkpoint.Started.Add(e.Checkpoints.AlignmentTimeout).UnixMilli()
	default:
		b.MayPass, b.After = message.Time, c.Checkpoint.Started.Add(timerPatience).UnixMilli()
		b.Loose = alignment == checkpoint.AtLeastOnce
	}
	return b
}

func (e *era) write() {
	m := e.assemble()
	early := e.commitEarly(m)
	e.pending.metadata = m
	e.pending.early = early
	e.background(func(ctx context.Context) func() {
		ctx, cancel := e.Clock.WithTimeout(ctx, e.Checkpoints.Timeout)
		defer cancel()
		err := e.between(ctx, fault.Write, fault.Written, func() error {
			return e.guard(ctx, moving{}, func() error { return e.store.Write(ctx, m) })
		})
		if err != nil {
			callOff(early, err)
		}
		return func() {
			if permanent(err) {
				e.fail(err)
			} else {
				e.coordinator.Written(e.Clock.Now(), err)
			}
		}
	})
}

func (e *era) commit(r checkpoint.Report) {
	m := e.pending.metadata
	for f := range m.Files() {
		r.Size += f.Size
	}
	for i, op := range m.Operators {
		e.lastCommits[i] = op.Latest
		for edge := range op.Edges {
			r.InFlight += op.Queued(edge)
		}
	}
	e.latest = r.ID
	e.checkpointed = true
	e.outageDelay = 0
	for task, parts := range e.pending.parts {
		e.tasks[task].save(parts)
		for _, part := range parts {
			r.Uploaded = r.Uploaded + part.Uploaded
			r.Transactions = r.Transactions + len(part.Txns)
		}
	}
	for _, src := range e.sources {
		src.completed(m.Operators[src.node].Splits)
	}
	began := e.Clock.Now()
	waiters := e.pending.waiters
	early := e.pending.early
	e.pending.committing, e.pending.bulky = began, e.bulkySinks(m)
	e.record(r)
	e.background(func(ctx context.Context) func() {
		swept := make(chan error, 1)
		sweep := func() { swept <- e.sweep(ctx, r.ID) }
		sweepsEarly := slices.ContainsFunc(early, func(c *earlyCommit) bool { return c != nil })
		if sweepsEarly {
			e.helpers.Go(sweep) // the next checkpoint need not wait for that after a long commit
		}
		err := e.publishOutput(ctx, m, early)
		committed, took := err == nil, e.Clock.Since(began)
		results := e.export(ctx, m, committed, waiters)
		if committed {
			if !sweepsEarly {
				sweep()
			}
			err = <-swept
		}
		return func() {
			e.pending.committing, e.status.Checkpoints = time.Time{}, withCommit(e.status.Checkpoints, took)
			e.publishView()
			e.publish()
			e.answer(results, err)
			e.settled(err)
		}
	})
}

// publishOutput tells sinks and sources of a complete checkpoint.
func (e *era) publishOutput(ctx context.Context, m *snapshot.Metadata, early []*earlyCommit) error {
	ctx, cancel := e.Clock.WithTimeout(ctx, e.Checkpoints.Timeout)
	defer cancel()
	err := e.commitSinks(ctx, m, early)
	for _, src := range e.sources {
		if err == nil {
			err = e.call(ctx, src.name, func() error { return src.Checkpointed(ctx, m.Operators[src.node].Splits) })
		}
	}
	return err
}

func (e *era) abort(r checkpoint.Report) {
	e.Logger.Warn("checkpoint failed", "checkpoint", r.ID, "error", r.Err)
	for _, t := range e.tasks {
		e.send(t.id, message.Abort{ID: r.ID})
	}
	e.record(r)
	e.background(func(ctx context.Context) func() {
		var err error
		if !e.staged { // whose next try needs the same files
			err = e.sweep(ctx, r.ID)
		}
		return func() {
			// A request that ends the era cannot be taken back, so it waits for the retry.
			p := &e.pending
			for _, waiter := range p.waiters {
				if waiter.then == carryOn && !errors.Is(r.Err, checkpoint.ErrAbandoned) {
					waiter.answer <- result{id: r.ID, err: r.Err}
				} else {
					e.requests.put(waiter)
				}
			}
			p.waiters = nil
			e.settled(err)
		}
	})
}

func (e *era) record(r checkpoint.Report) {
	for i, t := range e.pending.timings {
		if !t.Stored.IsZero() {
			r.Tasks = append(r.Tasks, checkpoint.TaskReport{
				Vertex: e.graph.jobVertex(i).Name, Subtask: e.tasks[i].id.Subtask,
				Delay: max(0, t.Barrier.Sub(r.Started)), Alignment: t.Snapshot.Sub(t.Barrier), Snapshot: t.Taken.Sub(t.Snapshot), Upload: t.Stored.Sub(t.Taken),
			})
		}
	}
	e.pending.open = false
	e.status.Checkpoints = withReport(e.status.Checkpoints, r)
	e.publishTasks()
	e.announce()
}

// settled lets the next checkpoint start, after the work that follows one.
func (e *era) settled(err error) {
	if err != nil {
		e.fail(err)
	} else {
		e.coordinator.Settled(e.Clock.Now())
	}
}

// sweep cleans up. Most errors are only logged: the files can wait for the next.
func (s *Scheduler) sweep(ctx context.Context, through checkpoint.ID) error {
	ctx, cancel := s.Clock.WithTimeout(ctx, s.Checkpoints.Timeout)
	defer cancel()
	err := s.Faults.Scheduler(ctx, fault.Sweep)
	if err == nil {
		err = s.guard(ctx, moving{}, func() error { return s.store.Sweep(ctx, through) })
	}
	if permanent(err) {
		return err
	}
	if err != nil && ctx.Err() == nil {
		s.Logger.Warn("could not remove old checkpoint files", "error", err)
	}
	return nil
}

// abandonCheckpoint leaves those who wait for a checkpoint to the next era.
func (e *era) abandonCheckpoint() {
	p := &e.pending
	if p.open {
		e.record(checkpoint.Report{ID: p.id, Started: p.started, Duration: e.Clock.Since(p.started), Err: fmt.Errorf("%w: %w", checkpoint.ErrAbandoned, e.err)})
	}
	e.requests.put(p.waiters...)
}
