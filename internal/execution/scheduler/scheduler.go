// Package scheduler runs a job graph: it deploys its tasks, drives their checkpoints, and
// restarts them after a failure.
package scheduler

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/execution"
	"github.com/weir/weir/graph"
	"github.com/weir/weir/internal/base/mailbox"
	"github.com/weir/weir/internal/base/watchdog"
	"github.com/weir/weir/internal/checkpoint/store"
	"github.com/weir/weir/internal/execution/launch"
	"github.com/weir/weir/internal/task/fault"
	"github.com/weir/weir/internal/task/message"
	"github.com/weir/weir/restart"
	"github.com/weir/weir/storage"
)

// errStopped ends a start that has not read anything, and so has nothing to save.
var errStopped = errors.New("stopped")

// A Scheduler runs a job until it ends, through any number of restarts.
type Scheduler struct {
	launch.Spec
	restarts
	graph       *topology
	listeners   []execution.Listener
	random      *rand.Rand
	store       *store.Store
	workers     []launch.Runner // as in Workers, or one
	homes       homes
	registry    registry
	observatory observatory
	staged      bool
	begun       bool // an epoch of this run has its first checkpoint

	signal   *mailbox.Signal
	requests requestQueue
	events   *mailbox.Box[message.Event]
	stopping context.Context // ends when a stop is asked for
	stop     func()
	// abandon ends the job without a last checkpoint, and closes graceOver.
	abandon    context.CancelCauseFunc
	graceOver  <-chan struct{}
	leftBehind atomic.Pointer[error] // names the first calls that were given up on

	attempts int // deployments so far
	// nextGraph, if set, is that of the next era. rescaled are answered when the job runs again.
	nextGraph *graph.JobGraph
	rescaled  []*request

	status    execution.Status // the scheduler's own copy
	published atomic.Pointer[execution.Status]
	done      chan struct{}
	err       error
}

// Start takes the job's folders, unless it is to stand by for them, and starts
// it. The job stops when ctx ends.
func Start(ctx context.Context, spec launch.Spec, listeners []execution.Listener) (*Scheduler, error) {
	s := &Scheduler{
		Spec:      spec,
		graph:     newTopology(spec.Graph),
		listeners: listeners,
		random:    rand.New(spec.Random),
		signal:    mailbox.NewSignal(),
		status:    execution.Status{Job: spec.Graph.Name, ID: spec.Graph.Stream.ID, State: execution.Standby},
		registry:  registry{moved: make(chan struct{})},
		staged:    spec.Graph.Staged,
		done:      make(chan struct{}),
	}
	s.observatory.graph = s.graph
	s.Standby = s.Standby || s.Elect != nil
	s.Faults = fault.From(ctx)
	s.requests.signal, s.events = s.signal, mailbox.New[message.Event](s.signal)
	s.stopping, s.stop = context.WithCancel(ctx)
	// Work outlives a request to stop, for the grace period.
	work, abandon := context.WithCancelCause(context.WithoutCancel(ctx))
	s.abandon, s.graceOver = abandon, work.Done()
	release, err := s.open()
	if err != nil {
		s.disconnect()
		s.stop()
		abandon(nil)
		return nil, err
	}
	s.publish()
	go s.main(work, release)
	return s, nil
}

// open does what Start waits for. release is nil for a standby, which has no folders yet.
func (s *Scheduler) open() (release func() error, err error) {
	strategy := s.Restart
	if strategy == nil {
		strategy = restart.Default()
	}
	err = s.callBriefly(strategyName, func() error {
		s.counter = strategy.NewCounter(s.random)
		return nil
	})
	if err != nil {
		return nil, err
	}
	err = s.call(s.stopping, launch.StorageName, func() error { return s.CheckStorage(s.stopping) })
	if err != nil || s.Standby {
		return nil, err
	}
	s.status.State = execution.Starting
	return s.acquire()
}

func (s *Scheduler) disconnect() {
	if err := s.callBriefly(launch.StorageName, s.Disconnect); err != nil {
		s.Logger.Warn("could not close the storage's connections", "error", err)
	}
}

// acquire takes the job's folders, and makes what depends on them.
func (s *Scheduler) acquire() (release func() error, err error) {
	_, locks := s.Storage.(storage.Locker)
	unlock, err := guarded(s.stopping, s, callOf(launch.StorageName), s.Acquire)
	if err != nil {
		return nil, err
	}
	s.store = store.New(s.Storage, s.Checkpoints, s.newName())
	s.hire()
	return func() (err error) {
		if s.Standby && !locks {
			ctx, cancel := s.Clock.WithTimeout(context.Background(), s.Watchdog.Timeout)
			defer cancel()
			err = s.guard(ctx, moving{}, func() error { return s.store.Release(ctx) })
		}
		return errors.Join(err, s.callBriefly(launch.StorageName, unlock))
	}, nil
}

// receive takes an event from a task, on the task's goroutine.
func (s *Scheduler) receive(e message.Event) {
	if a, ok := e.Body.(message.Answer); ok {
		s.registry.answer(e.Task, a)
	} else {
		s.Faults.Event(e, s.events.Put)
	}
}

func (s *Scheduler) main(ctx context.Context, release func() error) {
	defer close(s.done)
	defer s.disconnect()
	defer s.stop()
	var helpers sync.WaitGroup
	defer helpers.Wait()
	defer s.abandon(nil)
	helpers.Go(func() { s.Watchdog.Run(ctx) })
	helpers.Go(func() {
		select {
		case <-ctx.Done():
		case <-s.stopping.Done():
			s.signal.Wake()
			if s.sleep(ctx, s.Grace) {
				s.abandon(fmt.Errorf("no last checkpoint within the grace period of %v", s.Grace))
			}
		}
	})

	s.announce()
	state, err := execution.Stopped, error(nil)
	if release == nil {
		release, err = s.standBy(func() { s.abandon(errDeposed); s.stop() })
		if err == nil {
			s.Logger.Info("taking over")
		}
	}
	if err == nil {
		s.enter(execution.Starting)
		state, err = s.run(ctx)
		if err := release(); err != nil {
			s.Logger.Warn("could not release the job's folders", "error", err)
		}
	}
	if err != nil && errors.Is(context.Cause(ctx), errDeposed) {
		err = errDeposed
	}
	if errors.Is(err, errStopped) {
		state, err = execution.Stopped, nil
	}
	if left := s.leftBehind.Load(); left != nil && !errors.Is(err, *left) {
		err = errors.Join(err, *left)
	}
	if err != nil {
		state, s.err, s.status.Err = execution.Failed, err, err
	}
	s.enter(state)
}

// newName returns a name that no other instance or lineage has.
func (s *Scheduler) newName() string { return fmt.Sprintf("%012x", s.random.Uint64()>>16) }

func (s *Scheduler) run(ctx context.Context) (execution.State, error) {
	if err := s.awaitSlots(); err != nil {
		return execution.Failed, err
	}
	for {
		s.collect()
		state, err := s.runEra(ctx)
		switch {
		case s.leftBehind.Load() != nil:
			return execution.Failed, err
		case err == nil && state == execution.Starting:
			if !s.underWay {
				s.enter(execution.Starting) // it has ended an era on purpose
			}
			continue
		case errors.Is(err, errStopped) && s.underWay:
			return execution.Failed, fmt.Errorf("stopped while restarting after: %w", s.status.Err)
		case err == nil || errors.Is(err, errStopped) || s.stopping.Err() != nil || permanent(err):
			return state, err
		}
		restartAt, final := s.incident(err, len(s.graph.Vertices))
		if final != nil {
			return execution.Failed, final
		}
		if !s.sleep(s.stopping, s.Clock.Until(restartAt)) {
			return execution.Failed, fmt.Errorf("stopped while waiting to restart after: %w", err)
		}
	}
}

// sleep reports whether d passed before ctx ended.
func (s *Scheduler) sleep(ctx context.Context, d time.Duration) bool {
	timer := s.Clock.Timer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return true
	case <-ctx.Done():
		return false
	}
}

// enter changes the job's state.
func (s *Scheduler) enter(state execution.State) {
	if state != s.status.State {
		s.status.State = state
		s.announce()
	}
}

// publish makes the status visible. Its slices are replaced, never changed.
func (s *Scheduler) publish() { s.published.Store(new(s.status)) }

func (s *Scheduler) announce() {
	s.publish()
	for i, listen := range s.listeners {
		status := s.Status()
		err := s.callBriefly("status listener", func() error {
			listen(status)
			return nil
		})
		if err != nil {
			s.Logger.Error("a status listener failed", "error", err)
		}
		if errors.Is(err, watchdog.ErrLeftBehind) {
			// Calls of a listener never overlap, so it does not hear of the job's end.
			s.listeners = slices.Concat(s.listeners[:i], s.listeners[i+1:])
			return
		}
	}
}

// Status may be called at any time, also after the end.
func (s *Scheduler) Status() execution.Status {
	status := *s.published.Load()
	for _, stuck := range s.stuck() {
		status.Stuck = append(status.Stuck, execution.Stuck(stuck))
	}
	return status
}

// Stop asks the job to take a last checkpoint and end.
func (s *Scheduler) Stop() { s.stop() }

// Done is closed when the job has ended, and nothing of it is left running but
// what is [Status.Stuck].
func (s *Scheduler) Done() <-chan struct{} { return s.done }

// Wait returns nil if the job has finished or stopped, and else why it failed.
func (s *Scheduler) Wait() error {
	<-s.done
	return s.err
}
