package execution

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/graph"
	"github.com/weir/weir/internal/message"
	"github.com/weir/weir/internal/snapshot"
)

// pendingCheckpoint is what goes with the coordinator's current checkpoint.
type pendingCheckpoint struct {
	id       checkpoint.ID
	started  time.Time
	open     bool                             // it has neither completed nor failed
	terminal bool                             // all tasks had finished before it
	parts    []map[graph.NodeID]snapshot.Part // by task
	metadata *snapshot.Metadata
	outcome  State      // if it is the last, and that is not Stopped
	waiters  []*request // for this one
	next     []*request // for a later one
}

// driveCheckpoints carries out the coordinator's commands.
func (e *epoch) driveCheckpoints(now time.Time) {
	p := &e.pending
	p.next = append(p.next, e.requests.Take()...)
	for _, r := range p.next {
		e.pursue(r)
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
			e.fail(fmt.Errorf("too many checkpoints have failed in a row, the last with: %w", c.Checkpoint.Err))
		case checkpoint.End:
			e.outcome = cmp.Or(p.outcome, Stopped)
		}
	}
}

func (e *epoch) trigger(c checkpoint.Command) {
	requests := e.pending.next
	e.pending = pendingCheckpoint{
		id:       c.Checkpoint.ID,
		started:  c.Checkpoint.Started,
		open:     true,
		terminal: c.Last && e.finished == len(e.index),
		parts:    make([]map[graph.NodeID]snapshot.Part, len(e.index)),
	}
	for _, r := range requests {
		if p := &e.pending; r.rides(c.Last, p.terminal) {
			p.waiters = append(p.waiters, r)
		} else {
			p.next = append(p.next, r)
		}
	}
	e.tellSources(message.Trigger{Barrier: message.Barrier{ID: c.Checkpoint.ID, Completed: c.Completed, Last: c.Last}})
}

func (e *epoch) write() {
	m := e.assemble()
	e.pending.metadata = m
	e.background(func(ctx context.Context) func() {
		ctx, cancel := e.Clock.WithTimeout(ctx, e.Checkpoints.Timeout)
		defer cancel()
		err := e.store.Write(ctx, m)
		return func() {
			if errors.Is(err, checkpoint.ErrFenced) {
				e.fail(err)
			} else {
				e.coordinator.Written(e.Clock.Now(), err)
			}
		}
	})
}

// assemble joins the tasks' parts.
func (e *epoch) assemble() *snapshot.Metadata {
	p, m := &e.pending, *e.first
	m.ID, m.Origin, m.Created, m.Terminal, m.Pinned = p.id, p.id, e.Clock.Now(), p.terminal, e.Pinned
	m.Drained = e.draining
	m.Operators = make([]snapshot.Operator, len(e.Program.Nodes))
	for i, node := range e.Program.Nodes {
		m.Operators[i] = snapshot.Operator{Signature: node.Signature, Counts: e.first.Operator(node.Signature.Name).Counts}
	}
	for _, parts := range p.parts { // in the order of the subtasks
		for node, part := range parts {
			op := &m.Operators[node]
			if part.Keyed != nil {
				op.Keyed = append(op.Keyed, *part.Keyed)
			}
			if part.Lists != nil {
				op.Lists = append(op.Lists, part.Lists)
			}
			op.Splits, op.Txns, op.Counts = append(op.Splits, part.Splits...), append(op.Txns, part.Txns...), op.Counts.Plus(part.Counts)
		}
	}
	for i := range m.Operators {
		slices.SortStableFunc(m.Operators[i].Txns, func(a, b snapshot.Txn) int { return a.Checkpoint.Compare(b.Checkpoint) })
	}
	for _, src := range e.sources {
		op := &m.Operators[src.node]
		op.Splits, op.Exhausted = src.snapshot(op.Splits)
	}
	return &m
}

func (e *epoch) commit(r checkpoint.Record) {
	m := e.pending.metadata
	for f := range m.Files() {
		r.Size += f.Size
	}
	for _, parts := range e.pending.parts {
		for _, part := range parts {
			r.Uploaded, r.Transactions = r.Uploaded+part.Uploaded, r.Transactions+len(part.Txns)
		}
	}
	for _, src := range e.sources {
		src.completed(m.Operators[src.node].Splits)
	}
	e.record(r)
	waiters := e.pending.waiters
	e.background(func(ctx context.Context) func() {
		err := e.publishOutput(ctx, m)
		committed := err == nil
		results := e.export(ctx, m, committed, waiters)
		if committed {
			err = e.sweepSoon(ctx, r.ID)
		}
		return func() {
			e.answer(results, err)
			e.settled(err)
		}
	})
}

// publishOutput tells sinks and sources of a complete checkpoint.
func (e *epoch) publishOutput(ctx context.Context, m *snapshot.Metadata) error {
	ctx, cancel := e.Clock.WithTimeout(ctx, e.Checkpoints.Timeout)
	defer cancel()
	err := e.commitSinks(ctx, m)
	for _, src := range e.sources {
		if err == nil {
			err = call(src.name, func() error { return src.Checkpointed(ctx, m.Operators[src.node].Splits) })
		}
	}
	return err
}

func (e *epoch) abort(r checkpoint.Record) {
	e.Logger.Warn("checkpoint failed", "checkpoint", r.ID, "error", r.Err)
	for task := range e.index {
		e.send(task, message.Abort{ID: r.ID})
	}
	e.record(r)
	e.background(func(ctx context.Context) func() {
		err := e.sweepSoon(ctx, r.ID)
		return func() {
			// A request that ends the epoch cannot be taken back, so it waits for the retry.
			p := &e.pending
			for _, waiter := range p.waiters {
				if waiter.then == carryOn {
					waiter.answer <- result{id: r.ID, err: r.Err}
				} else {
					p.next = append(p.next, waiter)
				}
			}
			p.waiters = nil
			e.settled(err)
		}
	})
}

func (e *epoch) record(r checkpoint.Record) {
	e.pending.open = false
	e.status.Checkpoints = e.status.Checkpoints.With(r)
	e.announce()
}

// settled lets the next checkpoint start, after the work that follows one.
func (e *epoch) settled(err error) {
	if err != nil {
		e.fail(err)
	} else {
		e.coordinator.Settled(e.Clock.Now())
	}
}

func (s *Scheduler) sweepSoon(ctx context.Context, through checkpoint.ID) error {
	ctx, cancel := s.Clock.WithTimeout(ctx, s.Checkpoints.Timeout)
	defer cancel()
	return s.sweep(ctx, through)
}

// sweep cleans up. Only being fenced is an error: the rest can wait for the next.
func (s *Scheduler) sweep(ctx context.Context, through checkpoint.ID) error {
	err := s.store.Sweep(ctx, through)
	if errors.Is(err, checkpoint.ErrFenced) {
		return err
	}
	if err != nil && ctx.Err() == nil {
		s.Logger.Warn("could not remove old checkpoint files", "error", err)
	}
	return nil
}

// abandonCheckpoint leaves those who wait for a checkpoint to the next epoch.
func (e *epoch) abandonCheckpoint() {
	p := &e.pending
	if p.open {
		e.record(checkpoint.Record{ID: p.id, Started: p.started, Duration: e.Clock.Since(p.started), Err: fmt.Errorf("abandoned: %w", e.err)})
	}
	for _, waiter := range slices.Concat(p.waiters, p.next) {
		e.requests.Put(waiter)
	}
}
