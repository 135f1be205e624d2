package failover

import (
	"context"
	"errors"
	"time"

	"github.com/weir/weir/execution"
	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/internal/execution/eventloop"
	"github.com/weir/weir/internal/execution/guard"
)

// ErrRestartAll is returned by [Job.Recover] if only a start of all tasks can go on.
var ErrRestartAll = errors.New("all tasks must restart")

// A Job is what a regional failover does to the running job, in the order of its steps.
type Job interface {
	// GrantRestart returns when to restart so many tasks, or the error that the job ends with.
	GrantRestart(cause error, tasks int) (time.Time, error)
	// Cancel suspends checkpoints and gives up attempts. wait blocks until they have ended.
	Cancel(tasks []int, cause error) (wait func())
	// Cancelled returns the tasks that have been given up, and not deployed again.
	Cancelled() []int
	// Settled reports whether nothing is under way that a new epoch would have to wait for.
	Settled() bool
	// Recover begins an epoch, and settles the transactions of the tasks. It is called in the
	// background, and returns the epoch's first checkpoint.
	Recover(ctx context.Context, tasks []int) (*snapshot.Metadata, error)
	// Redeploy starts new attempts from that checkpoint.
	Redeploy(first *snapshot.Metadata, tasks []int)
	// Resume lets checkpoints go on and returns true, if the new attempts are running.
	Resume() bool
}

// Regional restarts some regions while the others go on. It takes the steps of any start, so for a
// sink it is one: a new epoch records the restore point, and only then are transactions settled.
// No checkpoint is taken meanwhile.
type Regional struct {
	job   Job
	loop  *eventloop.Loop
	guard *guard.Guard
	// current is nil unless a failover is under way.
	current *incident
}

// An incident is one failover. It covers all the regions that fail before it deploys.
type incident struct {
	restartAt time.Time
	// busy counts its pieces of work in the background.
	busy     int
	deployed bool
}

// NewRegional returns the failover of one run.
func NewRegional(job Job, loop *eventloop.Loop, g *guard.Guard) *Regional {
	return &Regional{job: job, loop: loop, guard: g}
}

// UnderWay reports whether some regions have failed, and are not running again yet.
func (r *Regional) UnderWay() bool { return r.current != nil }

// Deployed reports whether a failover waits only for its new attempts to run.
func (r *Regional) Deployed() bool { return r.current != nil && r.current.deployed }

// Granted returns the time of a restart that has been granted and not yet made. Any further failure
// most likely has the same cause, and so shares that restart.
func (r *Regional) Granted() (restartAt time.Time, ok bool) {
	if r.current == nil || r.current.deployed {
		return time.Time{}, false
	}
	return r.current.restartAt, true
}

// Restart cancels whole regions, and has [Regional.Step] start them again after the restart delay.
func (r *Regional) Restart(tasks []int, cause error) {
	if _, granted := r.Granted(); !granted {
		restartAt, err := r.job.GrantRestart(cause, len(tasks))
		if err != nil {
			r.loop.Fail(err)
			return
		}
		r.current = &incident{restartAt: restartAt}
	}
	in := r.current
	in.busy++
	wait := r.job.Cancel(tasks, cause)
	r.loop.Background(func(ctx context.Context) func() {
		wait()
		// A stop cuts the delay short, since it needs the regions back for its last checkpoint.
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(r.guard.StopContext(), cancel)()
		r.guard.Sleep(ctx, r.guard.Clock.Until(in.restartAt))
		return func() { in.busy-- }
	})
}

// Step takes the next step, and reports whether that has ended the failover.
func (r *Regional) Step() (ended bool) {
	in := r.current
	switch {
	case in == nil || in.busy > 0 || r.loop.Over():
	case !in.deployed && r.job.Settled():
		r.recover(in)
	case in.deployed && r.job.Resume():
		r.current = nil
		return true
	}
	return false
}

func (r *Regional) recover(in *incident) {
	tasks := r.job.Cancelled()
	in.busy++
	r.loop.Background(func(ctx context.Context) func() {
		first, err := r.job.Recover(ctx, tasks)
		return func() {
			in.busy--
			switch {
			case r.loop.Over():
			case errors.Is(err, ErrRestartAll):
				r.loop.End(execution.Starting)
			case err != nil:
				r.current = nil // Its restart has been used up.
				r.loop.Fail(err)
			case len(r.job.Cancelled()) > len(tasks):
				// More regions have failed meanwhile, so a later step recovers them all.
			default:
				in.deployed = true
				r.job.Redeploy(first, tasks)
			}
		}
	})
}
