// Package scheduler runs a job until it ends, through any number of restarts. It only composes:
// each job that it has is done by a package beside this one.
//
// A [Scheduler] lasts as long as the job, and is a series of runs. A run lasts from one start of all
// tasks until they have all ended. One goroutine takes all decisions, in run.go. The methods that
// other goroutines call are in control.go and status.go.
package scheduler

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"sync"
	"time"

	"github.com/weir/weir/execution"
	"github.com/weir/weir/internal/base/mailbox"
	"github.com/weir/weir/internal/execution/commits"
	"github.com/weir/weir/internal/execution/diagnosis"
	"github.com/weir/weir/internal/execution/failover"
	"github.com/weir/weir/internal/execution/folder"
	"github.com/weir/weir/internal/execution/guard"
	"github.com/weir/weir/internal/execution/launch"
	"github.com/weir/weir/internal/execution/queries"
	"github.com/weir/weir/internal/execution/requests"
	"github.com/weir/weir/internal/execution/slots"
	"github.com/weir/weir/internal/execution/topology"
	"github.com/weir/weir/internal/task/fault"
	"github.com/weir/weir/internal/task/message"
	"github.com/weir/weir/internal/task/operator"
	"github.com/weir/weir/internal/task/shuffle"
	"github.com/weir/weir/internal/task/worker"
)

// A Scheduler runs one job.
type Scheduler struct {
	// spec has the graph of the current run.
	spec   launch.Spec
	staged bool
	random *rand.Rand

	guard    *guard.Guard
	policy   *failover.Policy
	folder   *folder.Folder
	sinks    *commits.Sinks
	status   *reporter
	monitor  *diagnosis.Monitor
	queries  *queries.Registry
	requests *requests.Queue
	rescales requests.Rescales

	// signal wakes the scheduler's goroutine for anything at all.
	signal *mailbox.Signal
	events *mailbox.Box[message.Event]
	// local are the workers of a job in one process, and homes is set for one on a cluster.
	local []launch.Runner
	homes slots.Homes
	// attempts counts the deployments so far.
	attempts int
	// restarting says that the tasks have not all run since a failure.
	restarting bool
	// checkpointed says that the current run has completed a checkpoint.
	checkpointed bool

	done chan struct{}
	err  error
}

// Start takes the job's folders, unless it is to stand by for them, and starts
// it. The job stops when ctx ends.
func Start(ctx context.Context, spec launch.Spec, listeners []execution.Listener) (*Scheduler, error) {
	spec.Standby = spec.Standby || spec.Elect != nil
	spec.Faults = fault.From(ctx)
	g := guard.New(ctx, guard.Config{Clock: spec.Clock, Watchdog: spec.Watchdog, Timeout: spec.Checkpoints.Timeout, Grace: spec.Grace})
	signal := mailbox.NewSignal()
	monitor := diagnosis.NewMonitor(spec.Clock, topology.New(spec.Graph))
	s := &Scheduler{
		spec:     spec,
		staged:   spec.Graph.Staged,
		random:   rand.New(spec.Random),
		guard:    g,
		sinks:    &commits.Sinks{Program: spec.Program, Guard: g, Faults: spec.Faults, MarkCommitting: monitor.MarkCommitting},
		status:   newReporter(&spec, g, listeners),
		monitor:  monitor,
		queries:  queries.NewRegistry(),
		requests: requests.NewQueue(signal),
		signal:   signal,
		events:   mailbox.New[message.Event](signal),
		done:     make(chan struct{}),
	}
	if err := s.open(); err != nil {
		s.disconnect()
		g.Stop()
		g.Abandon(nil)
		return nil, err
	}
	go s.main()
	return s, nil
}

// open does what Start waits for.
func (s *Scheduler) open() (err error) {
	s.policy, err = failover.NewPolicy(s.spec.Restart, s.guard, s.random)
	if err != nil {
		return err
	}
	ctx := s.guard.StopContext()
	err = s.guard.Call(ctx, launch.StorageName, func() error { return s.spec.CheckStorage(ctx) })
	if err != nil || s.spec.Standby {
		return err
	}
	s.folder, err = folder.Acquire(&s.spec, s.guard, s.newName())
	if err == nil {
		s.startWorkers()
	}
	return err
}

func (s *Scheduler) disconnect() {
	if err := s.guard.CallBriefly(launch.StorageName, s.spec.Disconnect); err != nil {
		s.spec.Logger.Warn("could not close the storage's connections", "error", err)
	}
}

// startWorkers makes the workers of one process, or lets those of a cluster join.
func (s *Scheduler) startWorkers() {
	if s.spec.Cluster != nil {
		s.homes = slots.Homes{}
		s.spec.Cluster.Open(s.receive, s.signal.Wake)
		return
	}
	s.spec.Shuffle = shuffle.Local(filepath.Join(s.spec.ScratchDir, "partitions"))
	for number := range max(1, len(s.spec.Workers)) {
		s.local = append(s.local, worker.New(s.spec.Config, number, s.receive))
	}
}

// receive takes an event from a task, on the task's goroutine.
func (s *Scheduler) receive(e message.Event) {
	if answer, ok := e.Body.(message.Answer); ok {
		s.queries.Answer(e.Task, answer)
		return
	}
	s.spec.Faults.Event(e, s.events.Put)
}

// newName returns a name that no other instance or lineage has.
func (s *Scheduler) newName() string { return fmt.Sprintf("%012x", s.random.Uint64()>>16) }

// main is the scheduler's goroutine.
func (s *Scheduler) main() {
	defer close(s.done)
	defer s.disconnect()
	defer s.guard.Stop()
	var helpers sync.WaitGroup
	defer helpers.Wait()
	defer s.guard.Abandon(nil)
	ctx := s.guard.WorkContext()
	helpers.Go(func() { s.spec.Watchdog.Run(ctx) })
	helpers.Go(func() { s.enforceGrace(ctx) })
	helpers.Go(func() { s.warnOfWaits(ctx) })

	s.status.announce()
	state, err := s.lead()
	switch {
	case err != nil && errors.Is(context.Cause(ctx), folder.ErrDeposed):
		err = folder.ErrDeposed
	case errors.Is(err, guard.ErrStopped):
		state, err = execution.Stopped, nil
	}
	if left := s.guard.LeftBehind(); left != nil && !errors.Is(err, left) {
		err = errors.Join(err, left)
	}
	if err != nil {
		state = execution.Failed
		s.err = err
		s.status.Err = err
	}
	s.status.enter(state)
}

// enforceGrace abandons a job that has not ended within the grace period of a stop.
func (s *Scheduler) enforceGrace(ctx context.Context) {
	select {
	case <-ctx.Done():
	case <-s.guard.StopContext().Done():
		s.signal.Wake()
		if s.guard.Sleep(ctx, s.spec.Grace) {
			s.guard.Abandon(fmt.Errorf("no last checkpoint within the grace period of %v", s.spec.Grace))
		}
	}
}

// lead runs the job for as long as it has its folders. A standby first waits for them.
func (s *Scheduler) lead() (state execution.State, err error) {
	if s.spec.Standby {
		s.folder, err = folder.StandBy(&s.spec, s.guard, s.newName(), s.status.waitFor)
		if err != nil {
			return execution.Failed, err
		}
		s.startWorkers()
		s.spec.Logger.Info("taking over")
		s.status.enter(execution.Starting)
	}
	defer func() {
		if err := s.folder.Release(); err != nil {
			s.spec.Logger.Warn("could not release the job's folders", "error", err)
		}
	}()
	if err := s.awaitSlots(); err != nil {
		return execution.Failed, err
	}
	for _, node := range s.spec.Program.Nodes {
		if node.KeepConnections == nil {
			continue
		}
		release, err := s.keepConnections(node)
		if err != nil {
			return execution.Failed, err
		}
		defer release()
	}
	return s.runToEnd()
}

// keepConnections has a connector keep its connections until release is called.
func (s *Scheduler) keepConnections(node operator.Node) (release func(), err error) {
	name := node.Signature.Name
	var disconnect func()
	err = s.guard.CallBriefly(name, func() error {
		disconnect = node.KeepConnections()
		return nil
	})
	return func() {
		err := s.guard.CallBriefly(name, func() error {
			disconnect()
			return nil
		})
		if err != nil {
			s.spec.Logger.Warn("could not close a connector's connections", "error", err)
		}
	}, err
}

// awaitSlots returns nil if the job fits its workers. Those of one process never change,
// so otherwise it only lets the timeout pass.
func (s *Scheduler) awaitSlots() error {
	if s.spec.Cluster != nil || len(s.spec.Workers) == 0 {
		return nil
	}
	err := s.checkRoom(s.spec.Graph)
	if err == nil {
		return nil
	}
	s.spec.Logger.Warn("waiting for slots", "error", err, "timeout", s.spec.SlotTimeout)
	s.status.waitFor(err)
	if !s.guard.Sleep(s.guard.StopContext(), s.spec.SlotTimeout) {
		return guard.ErrStopped
	}
	return fmt.Errorf("after %v, %w", s.spec.SlotTimeout, err)
}

// runToEnd has one run follow another, until the job has finished, is stopped or fails for good.
func (s *Scheduler) runToEnd() (execution.State, error) {
	for {
		end := s.runOnce()
		switch {
		case s.guard.LeftBehind() != nil:
			return execution.Failed, end.err
		case end.err == nil && end.state == execution.Starting:
			// The run has ended on purpose, as for a rescale.
			if !s.restarting {
				s.status.enter(execution.Starting)
			}
			continue
		case errors.Is(end.err, guard.ErrStopped) && s.restarting:
			return execution.Failed, fmt.Errorf("stopped while restarting after: %w", s.status.Err)
		case end.err == nil || s.guard.Stopping() || failover.IsPermanent(end.err):
			return end.state, end.err
		}
		if end.restartAt.IsZero() {
			var err error
			end.restartAt, err = s.grantRestart(end.err, len(execution.NewGraph(s.spec.Graph).Vertices))
			if err != nil {
				return execution.Failed, err
			}
		}
		if !s.guard.Sleep(s.guard.StopContext(), s.spec.Clock.Until(end.restartAt)) {
			return execution.Failed, fmt.Errorf("stopped while waiting to restart after: %w", end.err)
		}
	}
}

// grantRestart records a failure that has ended so many tasks. It returns when to restart them, or
// the error that the job ends with.
func (s *Scheduler) grantRestart(cause error, tasks int) (time.Time, error) {
	restart, err := s.policy.Decide(cause)
	if err != nil {
		return time.Time{}, err
	}
	s.restarting = true
	s.spec.Logger.Warn("job failed; restarting", "error", cause, "tasks", tasks, "delay", restart.At.Sub(restart.Failed).Round(time.Millisecond))
	s.status.restart(restart, cause, tasks)
	return restart.At, nil
}

// markRunning notes that all tasks run.
func (s *Scheduler) markRunning() {
	s.policy.HasRun()
	s.restarting = false
	if s.status.State != execution.Stopping {
		s.status.enter(execution.Running)
	}
}

func (s *Scheduler) nextAttempt() (number int, seed uint64) {
	s.attempts++
	return s.attempts, s.random.Uint64()
}
