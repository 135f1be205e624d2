package scheduler

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/weir/weir/internal/base/safe"
	"github.com/weir/weir/internal/base/watchdog"
	"github.com/weir/weir/internal/execution/launch"
)

// moving stands for work of any length on the job's storage, whose single calls are
// watched instead.
type moving struct{}

func (moving) Where() (string, int) { return launch.StorageName, -1 }
func (moving) Moved() bool          { return true }

func callOf(name string) watchdog.Subject { return watchdog.Call{Operator: name, Subtask: -1} }

// guarded runs code that is not weir's, which may panic, end its goroutine or hang. ctx is the
// context that the code should heed. If it goes on for too long after that has ended, it is
// left behind and the job ends, because no later call may overlap it.
func guarded[T any](ctx context.Context, s *Scheduler, subject watchdog.Subject, f func() (T, error)) (T, error) {
	var result, none T
	watch, done := make(chan *watchdog.Watch, 1), make(chan error, 1)
	safe.Go(func() (err error) {
		w := s.Watchdog.Watch(subject)
		defer w.End()
		watch <- w
		result, err = f()
		return err
	}, func(err error) { done <- err })

	select {
	case err := <-done:
		return result, err
	case <-ctx.Done():
	case <-s.graceOver:
	}
	grace := s.Clock.Timer(s.Grace)
	defer grace.Stop()
	select {
	case err := <-done:
		return result, err
	case <-grace.C:
	case <-s.graceOver:
	}
	grace.Reset(s.Watchdog.Timeout)
	select {
	case err := <-done:
		return result, err
	case <-grace.C:
		return none, s.leaveBehind(s.Watchdog.LeftBehind(<-watch))
	}
}

func (s *Scheduler) guard(ctx context.Context, subject watchdog.Subject, f func() error) error {
	_, err := guarded(ctx, s, subject, func() (struct{}, error) { return struct{}{}, f() })
	return err
}

// call is guard for a connector's code, and names the operator in its error.
func (s *Scheduler) call(ctx context.Context, name string, f func() error) error {
	if err := s.guard(ctx, callOf(name), f); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

// callBriefly is call for a plug-in that takes no context, and has no reason to wait.
func (s *Scheduler) callBriefly(name string, f func() error) error {
	ctx, cancel := s.Clock.WithTimeout(context.Background(), s.Checkpoints.Timeout)
	defer cancel()
	return s.call(ctx, name, f)
}

// moveState is guard for work on the storage that may take any time. Its context ends once a
// single call of the storage has been stuck for the checkpoint timeout.
func moveState[T any](ctx context.Context, s *Scheduler, work func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithCancel(ctx)
	var watching sync.WaitGroup
	defer watching.Wait()
	defer cancel()
	watching.Go(func() {
		defer cancel()
		for s.sleep(ctx, s.Watchdog.Timeout) && !slices.ContainsFunc(s.Watchdog.Stuck(), s.storageHangs) {
		}
	})
	return guarded(ctx, s, moving{}, func() (T, error) { return work(ctx) })
}

func (s *Scheduler) storageHangs(call watchdog.Stuck) bool {
	return call.Operator == launch.StorageName && s.Clock.Since(call.Since) >= s.Checkpoints.Timeout
}

// patience returns how long a task that is cancelled now may take to end. A restart grants it
// as much as a stop does, whose grace period has begun already.
func (s *Scheduler) patience() time.Duration {
	if s.stopping.Err() != nil {
		return s.Watchdog.Timeout
	}
	return s.Grace + s.Watchdog.Timeout
}

// leaveBehind ends the job for calls that do not return, and returns the error that names
// them. It may be called from any goroutine.
func (s *Scheduler) leaveBehind(err error) error {
	s.leftBehind.CompareAndSwap(nil, &err)
	s.abandon(err)
	return err
}
