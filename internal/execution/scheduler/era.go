package scheduler

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/execution"
	"github.com/weir/weir/internal/base/mailbox"
	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/internal/task/fault"
	"github.com/weir/weir/internal/task/message"
)

// An era lasts from one start of all tasks until they have all ended. It is one
// epoch, and one more for each failover of only some regions. A single goroutine
// takes all its decisions; whatever may block runs in the background and reports
// back.
type era struct {
	*Scheduler
	first  *snapshot.Metadata // of the current epoch
	latest snapshot.ID        // the origin of the newest complete checkpoint
	base   []snapshot.Counts  // by node, as the era found them
	// lastCommits name, by node, the last commit that the newest complete checkpoint has led to.
	lastCommits []snapshot.CommitID
	sources     []*source
	tasks       []task                 // as in graph.Vertices
	index       map[message.TaskID]int // into tasks
	stages      *stages
	loops       []*loop
	crew        crew
	// unshown counts the events that the status does not reflect yet, but will by showAt.
	unshown int
	showAt  time.Time
	// In a staged job: more tasks may be able to start; regions that are ending.
	restage  bool
	retiring int

	coordinator *checkpoint.Coordinator // nil until all tasks run
	pending     pendingCheckpoint
	deployed    time.Time // the latest attempts
	failover    *failover // nil unless one is under way

	ctx     context.Context // of the tasks and of the work in the background
	helpers sync.WaitGroup
	results *mailbox.Box[func()]

	draining bool
	// outcome is set when the era is over; to Starting if another is to follow.
	outcome execution.State
	err     error
}

func (s *Scheduler) runEra(ctx context.Context) (execution.State, error) {
	if s.nextGraph != nil {
		s.Graph, s.graph, s.nextGraph = s.nextGraph, newTopology(s.nextGraph), nil
		s.Ceiling = s.Graph.Stream.Parallelism
	}
	e := &era{Scheduler: s, results: mailbox.New[func()](s.signal)}
	// Until the tasks run, a stop has nothing to wait for.
	err := e.prepare(s.stopping)
	switch {
	case err != nil && s.stopping.Err() != nil && errors.Is(err, s.stopping.Err()):
		return execution.Stopped, errStopped
	case err != nil:
		e.outcome, e.err = execution.Failed, err
	case e.first.Terminal:
		return execution.Finished, nil
	default:
		e.run(ctx)
	}
	if cause := e.err; errors.Is(cause, snapshot.ErrDamaged) && s.begun && s.leftBehind.Load() == nil {
		start, bad := s.Start(s.store, ""), s.store.Newest()
		_, e.err = moveState(ctx, s, func(ctx context.Context) (struct{}, error) {
			return struct{}{}, start.SuggestOlder(ctx, cause, bad)
		})
	}
	return e.outcome, e.err
}

// prepare settles what earlier eras have left.
func (e *era) prepare(ctx context.Context) error {
	first, err := e.begin(ctx, e.newName())
	if err != nil {
		return err
	}
	e.first = first
	e.begun = true
	// The job has its own copy now, so no restart depends on what is at that path.
	e.Restore.Path, e.Restore.Rewind = "", false
	e.latest = e.first.Origin
	e.status.Resumed = e.first.Origin
	e.draining = e.first.Drained
	for _, node := range e.Program.Nodes {
		op := e.first.Operator(node.Signature.Name)
		e.base = append(e.base, op.Counts)
		e.lastCommits = append(e.lastCommits, op.Latest)
	}
	e.publishCounts()
	if err := e.recoverSinks(ctx, e.first, nil); err != nil {
		return err
	}
	// A restart leaves this to its first checkpoint, unless the last did and had none.
	if !e.underWay || !e.checkpointed || e.first.Terminal {
		if err := e.sweep(ctx, e.first.ID); err != nil {
			return err
		}
	}
	e.checkpointed = false
	if e.Cluster != nil && !e.first.Terminal {
		if err := e.awaitWorkers(ctx); err != nil {
			return err
		}
	}
	return e.openSources(ctx)
}

// begin starts an epoch, and returns its first checkpoint.
func (s *Scheduler) begin(ctx context.Context, lineage string) (*snapshot.Metadata, error) {
	if err := s.Faults.Scheduler(ctx, fault.Begin); err != nil {
		return nil, err
	}
	start := s.Start(s.store, lineage)
	start.Restart = s.begun
	return moveState(ctx, s, func(ctx context.Context) (*snapshot.Metadata, error) {
		first, _, err := start.Begin(ctx)
		return first, err
	})
}

func (e *era) run(ctx context.Context) {
	var cancel context.CancelFunc
	e.ctx, cancel = context.WithCancel(ctx)
	e.makeTasks()
	e.startTasks()
	e.loop()

	cancel()
	e.cancel(e.allTasks())()
	// No write of this era is under way when the next chooses its restore point.
	e.helpers.Wait()
	e.releaseOutput(e.allTasks())
	e.abandonCheckpoint()
	e.publishTasks()
	if e.err == nil {
		e.err = e.sweep(ctx, e.pending.id) // uploads that came too late for the last one
	}
}

func (e *era) loop() {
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
func (e *era) step(now time.Time) time.Duration {
	stepTasks := e.stepStreaming
	if e.staged {
		stepTasks = e.stepStaged
	}
	settled := e.watchWorkers(now)
	if e.outcome != "" {
		return 0
	}
	next := stepTasks(now, e.stopping.Err() != nil)
	next = earliest(next, settled, e.show(now))
	if e.coordinator == nil {
		return next.Sub(now)
	}
	next = e.driveLoops(now, next)
	e.relist(now)
	next = earliest(next, e.deal(now), e.awaitCommit(now))
	if deadline, ok := e.coordinator.Deadline(); ok && deadline.Before(next) {
		next = deadline
	}
	return next.Sub(now)
}

// earliest ignores times that are zero.
func earliest(times ...time.Time) (first time.Time) {
	for _, t := range times {
		if first.IsZero() || !t.IsZero() && t.Before(first) {
			first = t
		}
	}
	return first
}

// stepStreaming starts checkpoints once all tasks run. It returns when to look again.
func (e *era) stepStreaming(now time.Time, stopping bool) (next time.Time) {
	next = now.Add(time.Hour)
	if e.coordinator == nil || e.failover != nil && e.failover.deployed {
		next = e.checkDeployment(now)
	}
	if e.coordinator == nil {
		if !e.allTasksAre(execution.Running, execution.Finished) {
			if stopping {
				e.outcome = execution.Stopped // no split has been dealt out
			}
			return next
		}
		e.coordinator = checkpoint.NewCoordinator(e.Checkpoints, e.first.ID, len(e.tasks), now)
		e.publishTasks()
		e.running()
		answer(e.rescaled, result{})
		e.rescaled = nil
	}
	if stopping {
		e.enter(execution.Stopping)
	}
	if stopping || e.allTasksAre(execution.Finished) {
		e.coordinator.RequestLast()
	} else if e.makeWay(now); e.outcome != "" {
		return next
	}
	for e.driveCheckpoints(now); e.driveFailover(); {
		e.driveCheckpoints(now)
	}
	return next
}

// fail ends the era. The first failure is the cause; the others follow from it.
func (e *era) fail(err error) {
	if f := e.failover; f != nil && !f.deployed {
		err = countedFailure{err, f.restartAt}
	}
	if e.outcome == "" {
		// Work that the grace period cuts off must not pass for a clean cancellation.
		e.outcome, e.err = execution.Failed, cmp.Or(context.Cause(e.ctx), err)
	}
}

// background runs work on another goroutine, and then what it returns on the
// era's own, unless the era is over.
func (e *era) background(work func(context.Context) func()) {
	e.helpers.Go(func() { e.results.Put(work(e.ctx)) })
}
