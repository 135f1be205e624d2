// Package guard runs, outside the tasks, code that is not weir's: connectors, storage, listeners and
// restart strategies. Such code may panic, end its goroutine or hang, and none of that may take the
// scheduler with it.
package guard

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/weir/weir/internal/base/safe"
	"github.com/weir/weir/internal/base/watchdog"
	"github.com/weir/weir/internal/execution/launch"
)

// ErrStopped ends a start that was stopped before it had read anything, and so has nothing to save.
var ErrStopped = errors.New("stopped")

// Config has what a guard goes by.
type Config struct {
	Clock    clock.Clock
	Watchdog *watchdog.Watchdog
	// Timeout is the checkpoint timeout, and Grace the grace period of a stop.
	Timeout, Grace time.Duration
}

// A Guard also holds the two ways in which a job is ended from outside: a stop, which waits for a
// last checkpoint, and being abandoned, which does not. Its methods may be called concurrently.
type Guard struct {
	Config
	stopping context.Context
	stop     context.CancelFunc
	working  context.Context
	abandon  context.CancelCauseFunc
	// leftBehind names the first calls that were given up on.
	leftBehind atomic.Pointer[error]
}

// New returns the guard of a job that is to stop when ctx ends.
func New(ctx context.Context, cfg Config) *Guard {
	g := &Guard{Config: cfg}
	g.stopping, g.stop = context.WithCancel(ctx)
	g.working, g.abandon = context.WithCancelCause(context.WithoutCancel(ctx))
	return g
}

// Stop asks the job to take a last checkpoint and end.
func (g *Guard) Stop() { g.stop() }

// StopContext ends when a stop is asked for.
func (g *Guard) StopContext() context.Context { return g.stopping }

// Stopping reports whether a stop has been asked for.
func (g *Guard) Stopping() bool { return g.stopping.Err() != nil }

// Abandon ends the job without a last checkpoint.
func (g *Guard) Abandon(cause error) { g.abandon(cause) }

// WorkContext outlives a request to stop, and ends when the job is abandoned.
func (g *Guard) WorkContext() context.Context { return g.working }

// LeaveBehind abandons the job for calls that do not return, which err names.
func (g *Guard) LeaveBehind(err error) {
	g.leftBehind.CompareAndSwap(nil, &err)
	g.abandon(err)
}

// LeftBehind returns the first error that was given to LeaveBehind, or nil.
func (g *Guard) LeftBehind() error {
	if err := g.leftBehind.Load(); err != nil {
		return *err
	}
	return nil
}

// Patience returns how long a task that is cancelled now may take to end. A restart grants it
// as much as a stop does, whose grace period has begun already.
func (g *Guard) Patience() time.Duration {
	if g.Stopping() {
		return g.Watchdog.Timeout
	}
	return g.Grace + g.Watchdog.Timeout
}

// Bound returns a context that ends after the checkpoint timeout.
func (g *Guard) Bound(ctx context.Context) (context.Context, context.CancelFunc) {
	return safe.WithTimeout(ctx, g.Clock, g.Timeout)
}

// Sleep reports whether d passed before ctx ended.
func (g *Guard) Sleep(ctx context.Context, d time.Duration) bool {
	if d <= 0 {
		return ctx.Err() == nil
	}
	timer := g.Clock.Timer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return true
	case <-ctx.Done():
		return false
	}
}

// Value runs one call to the operator or plug-in of the given name. ctx is the context that the
// call should heed. If it goes on for too long after that has ended, it is left behind and the job
// ends, because no later call may overlap it.
func Value[T any](ctx context.Context, g *Guard, name string, f func() (T, error)) (T, error) {
	return watch(ctx, g, watchdog.Call{Operator: name, Subtask: -1}, f)
}

// Call is [Value] for a call without a result, and adds the name to its error.
func (g *Guard) Call(ctx context.Context, name string, f func() error) error {
	if _, err := Value(ctx, g, name, noResult(f)); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

// CallBriefly is Call for a plug-in that takes no context, and has no reason to wait.
func (g *Guard) CallBriefly(name string, f func() error) error {
	ctx, cancel := g.Bound(context.Background())
	defer cancel()
	return g.Call(ctx, name, f)
}

// Storage runs work that makes any number of calls to the job's storage. The storage has each of
// those watched, so the work as a whole is never taken for stuck.
func (g *Guard) Storage(ctx context.Context, work func() error) error {
	_, err := watch(ctx, g, storageWork{}, noResult(work))
	return err
}

// MoveState is like [Guard.Storage], for work whose time grows with the state, and so has no bound.
// Its context ends once a single call to the storage has been stuck for the checkpoint timeout.
func MoveState[T any](ctx context.Context, g *Guard, work func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithCancel(ctx)
	var watching sync.WaitGroup
	defer watching.Wait()
	defer cancel()
	watching.Go(func() {
		for g.Sleep(ctx, g.Watchdog.Timeout) {
			if slices.ContainsFunc(g.Watchdog.Stuck(), g.storageHangs) {
				cancel()
			}
		}
	})
	return watch(ctx, g, storageWork{}, func() (T, error) { return work(ctx) })
}

func (g *Guard) storageHangs(call watchdog.Stuck) bool {
	return call.Operator == launch.StorageName && g.Clock.Since(call.Since) >= g.Timeout
}

// storageWork is a [watchdog.Subject] that always makes progress.
type storageWork struct{}

func (storageWork) Where() (string, int) { return launch.StorageName, -1 }
func (storageWork) Moved() bool          { return true }

func noResult(f func() error) func() (struct{}, error) {
	return func() (struct{}, error) { return struct{}{}, f() }
}

// watch runs f on a goroutine of its own. Once ctx has ended, it waits for the grace period and
// then for the watchdog's timeout. A job that has been abandoned waits only for the latter.
func watch[T any](ctx context.Context, g *Guard, subject watchdog.Subject, f func() (T, error)) (T, error) {
	var result, none T
	watched := make(chan *watchdog.Watch, 1)
	done := make(chan error, 1)
	safe.Go(func() (err error) {
		w := g.Watchdog.Watch(subject)
		defer w.End()
		watched <- w
		result, err = f()
		return err
	}, func(err error) { done <- err })

	select {
	case err := <-done:
		return result, err
	case <-ctx.Done():
	case <-g.working.Done():
	}
	grace := g.Clock.Timer(g.Grace)
	defer grace.Stop()
	select {
	case err := <-done:
		return result, err
	case <-grace.C:
	case <-g.working.Done():
	}
	patience := g.Clock.Timer(g.Watchdog.Timeout)
	defer patience.Stop()
	select {
	case err := <-done:
		return result, err
	case <-patience.C:
		err := g.Watchdog.LeftBehind(<-watched)
		g.LeaveBehind(err)
		return none, err
	}
}
