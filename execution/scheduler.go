package execution

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/graph"
	"github.com/weir/weir/internal/launch"
	"github.com/weir/weir/internal/mailbox"
	"github.com/weir/weir/internal/operator"
	"github.com/weir/weir/internal/snapshot"
	"github.com/weir/weir/restart"
)

// errStopped ends a start that has not read anything, and so has nothing to save.
var errStopped = errors.New("stopped")

// A Scheduler runs a job until it ends, through any number of restarts.
type Scheduler struct {
	launch.Spec
	graph     *Graph
	listeners []Listener
	random    *rand.Rand
	store     *checkpoint.Store

	signal   *mailbox.Signal
	requests *mailbox.Box[*request]
	stopping context.Context // ends when a stop is asked for
	stop     func()

	attempts int
	// nextGraph, if set, is that of the next epoch. rescaled are answered when the job runs again.
	nextGraph *graph.JobGraph
	rescaled  []*request

	status    Status // the scheduler's own copy
	published atomic.Pointer[Status]
	done      chan struct{}
	err       error
}

// Start takes the job's folders and starts it. The job stops when ctx ends.
func Start(ctx context.Context, spec launch.Spec, listeners []Listener) (*Scheduler, error) {
	release, err := spec.Acquire()
	if err != nil {
		return nil, err
	}
	s := &Scheduler{
		Spec:      spec,
		graph:     NewGraph(spec.Graph),
		listeners: listeners,
		random:    rand.New(spec.Random),
		signal:    mailbox.NewSignal(),
		status:    Status{Job: spec.Graph.Name, State: Starting},
		done:      make(chan struct{}),
	}
	s.store = checkpoint.NewStore(s.Storage, s.Checkpoints, s.newName())
	s.requests = mailbox.New[*request](s.signal)
	s.stopping, s.stop = context.WithCancel(ctx)
	s.publish()
	go func() {
		defer close(s.done)
		defer s.stop()
		s.announce()
		state, err := s.run()
		if err := release(); err != nil {
			s.Logger.Warn("could not release the job's folders", "error", err)
		}
		if s.err = err; err != nil {
			state, s.status.Err = Failed, err
		}
		s.enter(state)
	}()
	return s, nil
}

// newName returns a name that no other instance or lineage has.
func (s *Scheduler) newName() string { return fmt.Sprintf("%012x", s.random.Uint64()>>16) }

func (s *Scheduler) run() (State, error) {
	// Work outlives a request to stop, for the grace period.
	ctx, abandon := context.WithCancelCause(context.WithoutCancel(s.stopping))
	var watchdog sync.WaitGroup
	defer watchdog.Wait()
	defer abandon(nil)
	watchdog.Go(func() {
		select {
		case <-ctx.Done():
		case <-s.stopping.Done():
			s.signal.Wake()
			if s.sleep(ctx, s.Grace) {
				abandon(fmt.Errorf("no last checkpoint within the grace period of %v", s.Grace))
			}
		}
	})

	counter := s.Restart.NewCounter(s.random)
	var restartAt time.Time
	for {
		state, err := s.runEpoch(ctx)
		switch {
		case err == nil && state == Starting:
			s.enter(Starting) // it has ended an epoch on purpose
			continue
		case err == nil:
			return state, nil
		case errors.Is(err, errStopped):
			return Stopped, nil
		case s.stopping.Err() != nil || permanent(err):
			return Failed, err
		}
		// A counter takes a failure at the instant of a restart for an echo of the
		// last one. Here it never is, even if the clock has not moved.
		now := s.Clock.Now()
		if !now.After(restartAt) {
			now = restartAt.Add(time.Nanosecond)
		}
		delay, again := counter.Fail(now)
		restartAt = now.Add(delay)
		if !again {
			if s.status.Restarts > 0 {
				err = fmt.Errorf("gave up after %d restarts: %w", s.status.Restarts, err)
			}
			return Failed, err
		}
		s.Logger.Warn("job failed; restarting", "error", err, "delay", delay.Round(time.Millisecond))
		s.status.State, s.status.Err = Restarting, err
		s.status.Restarts++
		s.announce() // also if the last restart never got as far as running
		if !s.sleep(s.stopping, delay) {
			return Failed, fmt.Errorf("stopped while waiting to restart after: %w", err)
		}
	}
}

func permanent(err error) bool {
	return restart.IsPermanent(err) || errors.Is(err, checkpoint.ErrFenced) ||
		errors.Is(err, snapshot.ErrDamaged) || errors.Is(err, snapshot.ErrVersion)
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
func (s *Scheduler) enter(state State) {
	if state != s.status.State {
		s.status.State = state
		s.announce()
	}
}

// publish makes the status visible. Its slices are replaced, never changed.
func (s *Scheduler) publish() { s.published.Store(new(s.status)) }

func (s *Scheduler) announce() {
	s.publish()
	for _, listen := range s.listeners {
		if err := operator.Protect(func() error { listen(s.status); return nil }); err != nil {
			s.Logger.Error("a status listener failed", "error", err)
		}
	}
}

// Status may be called at any time, also after the end.
func (s *Scheduler) Status() Status { return *s.published.Load() }

// Stop asks the job to take a last checkpoint and end.
func (s *Scheduler) Stop() { s.stop() }

// Done is closed when the job has ended and nothing of it is left running.
func (s *Scheduler) Done() <-chan struct{} { return s.done }

// Wait returns nil if the job has finished or stopped, and else why it failed.
func (s *Scheduler) Wait() error {
	<-s.done
	return s.err
}
