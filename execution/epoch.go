package execution

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/graph"
	"github.com/weir/weir/internal/mailbox"
	"github.com/weir/weir/internal/message"
	"github.com/weir/weir/internal/snapshot"
	"github.com/weir/weir/internal/worker"
)

// An epoch is one start of a job, and one attempt at each of its tasks. A single
// goroutine takes all its decisions; whatever may block runs in the background
// and reports back.
type epoch struct {
	*Scheduler
	attempt int
	first   *snapshot.Metadata
	sources []*source
	worker  *worker.Worker
	events  *mailbox.Box[message.Event]

	index             map[message.TaskID]int // into graph.Vertices
	counts            []map[graph.NodeID]snapshot.Counts
	running, finished int

	coordinator *checkpoint.Coordinator // nil until all tasks run
	pending     pendingCheckpoint

	ctx     context.Context // of the work in the background
	helpers sync.WaitGroup
	results *mailbox.Box[func()]

	draining bool
	// outcome is set when the epoch is over; to Starting if another is to follow.
	outcome State
	err     error
}

func (s *Scheduler) runEpoch(ctx context.Context) (State, error) {
	s.attempts++
	if s.nextGraph != nil {
		s.Graph, s.graph, s.nextGraph = s.nextGraph, NewGraph(s.nextGraph), nil
	}
	e := &epoch{
		Scheduler: s,
		attempt:   s.attempts,
		events:    mailbox.New[message.Event](s.signal),
		results:   mailbox.New[func()](s.signal),
	}
	// Until the tasks run, a stop has nothing to wait for.
	if err := e.prepare(s.stopping); err != nil {
		if s.stopping.Err() != nil && errors.Is(err, s.stopping.Err()) {
			return Stopped, errStopped
		}
		return Failed, err
	}
	if e.first.Terminal {
		return Finished, nil
	}
	e.run(ctx)
	if errors.Is(e.err, snapshot.ErrDamaged) {
		e.err = s.Start(s.store, "").SuggestOlder(ctx, e.err, e.first.ID)
	}
	return e.outcome, e.err
}

// prepare settles what earlier epochs have left.
func (e *epoch) prepare(ctx context.Context) (err error) {
	if e.first, _, err = e.Start(e.store, e.newName()).Begin(ctx); err != nil {
		return err
	}
	// The job has its own copy now, so no restart depends on what is at that path.
	e.Restore.Path, e.Restore.Rewind = "", false
	bounded, cancel := e.Clock.WithTimeout(ctx, e.Checkpoints.Timeout)
	defer cancel()
	e.status.Resumed = e.first.Origin
	e.publishCounts()
	if err := e.recoverSinks(bounded); err != nil {
		return err
	}
	if err := e.sweep(bounded, e.first.ID); err != nil {
		return err
	}
	return e.openSources(ctx)
}

func (e *epoch) run(ctx context.Context) {
	var cancel context.CancelFunc
	e.ctx, cancel = context.WithCancel(ctx)
	e.deploy()
	e.loop()

	cancel()
	e.worker.Stop()
	// No write of this epoch is under way when the next chooses its restore point.
	e.helpers.Wait()
	e.abandonCheckpoint()
	e.status.Attempts = slices.Clone(e.status.Attempts)
	for i := range e.status.Attempts {
		if a := &e.status.Attempts[i]; a.State == Starting || a.State == Running {
			a.State = Stopped
		}
	}
	e.publish()
	if e.err == nil {
		e.err = e.sweepSoon(ctx, e.pending.id) // uploads that came too late for the last one
	}
}

func (e *epoch) deploy() {
	d := message.Deployment{Attempt: e.attempt, Restore: e.first}
	e.index, e.status.Attempts = map[message.TaskID]int{}, nil
	for i, v := range e.graph.Vertices {
		id := message.TaskID{Vertex: v.JobVertex, Subtask: v.Subtask}
		d.Tasks, e.index[id] = append(d.Tasks, id), i
		e.status.Attempts = append(e.status.Attempts, Attempt{e.Graph.Vertices[v.JobVertex].Name, v.Subtask, e.attempt, Starting})
	}
	e.counts = make([]map[graph.NodeID]snapshot.Counts, len(d.Tasks))
	e.publish()
	cfg := e.Config
	cfg.Seed = e.random.Uint64()
	e.worker = worker.Deploy(e.ctx, cfg, d, e.events.Put)
}

func (e *epoch) loop() {
	alarm := e.Clock.Timer(time.Hour)
	defer alarm.Stop()
	for {
		e.handleEvents(e.events.Take())
		for _, result := range e.results.Take() {
			result()
		}
		if e.outcome == "" {
			alarm.Reset(e.step(e.Clock.Now()))
		}
		if e.outcome != "" {
			return
		}
		select {
		case <-e.signal.Woken():
		case <-alarm.C:
		case <-e.ctx.Done():
			e.fail(context.Cause(e.ctx))
		}
	}
}

// step does what is due, and returns the time until more is.
func (e *epoch) step(now time.Time) time.Duration {
	next := now.Add(time.Hour)
	stopping := e.stopping.Err() != nil
	if e.running < len(e.index) {
		if stopping {
			e.outcome = Stopped // no split has been dealt out
		}
		return next.Sub(now)
	}
	if e.coordinator == nil {
		e.coordinator = checkpoint.NewCoordinator(e.Checkpoints, e.first.ID, len(e.index), now)
		if e.first.Drained {
			e.drain()
		}
		e.enter(Running)
		answer(e.rescaled, result{})
		e.rescaled = nil
	}
	if stopping {
		e.enter(Stopping)
	}
	e.relist(now)
	for _, src := range e.sources {
		src.deal(func(subtask int, news message.Splits) {
			e.send(message.TaskID{Vertex: src.vertex, Subtask: subtask}, news)
		})
		if !src.listAt.IsZero() && src.listAt.Before(next) {
			next = src.listAt
		}
	}
	if stopping || e.finished == len(e.index) {
		e.coordinator.RequestLast()
	}
	e.driveCheckpoints(now)
	if deadline, ok := e.coordinator.Deadline(); ok && deadline.Before(next) {
		next = deadline
	}
	return next.Sub(now)
}

func (e *epoch) handleEvents(events []message.Event) {
	if len(events) == 0 {
		return
	}
	attempts, counted := e.status.Attempts, false
	setState := func(task int, state State) {
		if &attempts[0] == &e.status.Attempts[0] {
			attempts = slices.Clone(attempts)
		}
		attempts[task].State = state
	}
	for _, event := range events {
		if event.Attempt != e.attempt {
			continue
		}
		task, src := e.index[event.Task], e.sourceAt(event.Task.Vertex)
		switch body := event.Body.(type) {
		case message.Running:
			e.running++
			setState(task, Running)
		case message.Finished:
			e.finished++
			setState(task, Finished)
			if src != nil {
				src.finish(event.Task.Subtask)
			}
		case message.Failed:
			setState(task, Failed)
			e.fail(body.Err)
		case message.Progress:
			// What a source lists next may depend on a checkpoint of the splits so far.
			if src.progress(event.Task.Subtask, body) {
				e.coordinator.Request()
			}
		case message.Counted:
			e.counts[task], counted = body.Counts, true
		case message.Ack:
			if e.coordinator.Ack(e.Clock.Now(), body.ID, task) {
				e.pending.parts[task] = body.Parts
				e.counts[task], counted = countsOf(body.Parts), true
			}
		case message.Decline:
			e.coordinator.Decline(e.Clock.Now(), body.ID, body.Err)
		}
	}
	if e.status.Attempts = attempts; counted {
		e.publishCounts()
	} else {
		e.publish()
	}
}

func (e *epoch) send(task message.TaskID, body message.CommandBody) {
	e.worker.Send(message.Command{Attempt: e.attempt, Task: task, Body: body})
}

// fail ends the epoch. The first failure is the cause; the others follow from it.
func (e *epoch) fail(err error) {
	if e.outcome == "" {
		// Work that the grace period cuts off must not pass for a clean cancellation.
		e.outcome, e.err = Failed, cmp.Or(context.Cause(e.ctx), err)
	}
}

// background runs work on another goroutine, and then what it returns on the
// epoch's own, unless the epoch is over.
func (e *epoch) background(work func(context.Context) func()) {
	e.helpers.Go(func() { e.results.Put(work(e.ctx)) })
}
