package scheduler

import (
	"errors"
	"fmt"
	"runtime"
	"runtime/metrics"
	"slices"
	"time"

	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/execution"
	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/internal/execution/launch"
	"github.com/weir/weir/restart"
)

const (
	// strategyName stands in for an operator where the restart strategy is to blame.
	strategyName = "restart strategy"
	// failureHistory bounds [Status.Failures].
	failureHistory = 100
	// The bounds of the delay between tries during an outage.
	minOutageDelay = 200 * time.Millisecond
	maxOutageDelay = 5 * time.Second
)

// restarts is what decides whether a job starts again.
type restarts struct {
	counter      restart.Counter
	restartAt    time.Time // the latest
	checkpointed bool      // since the last start
	hasRun       bool
	underWay     bool // the tasks have not all run since a failure
	// outageDelay is zero unless the last failure was an outage that is waited out.
	outageDelay time.Duration
}

// A countedFailure belongs to an incident that has been granted its restart.
type countedFailure struct {
	error
	restartAt time.Time
}

func (f countedFailure) Unwrap() error { return f.error }

func permanent(err error) bool {
	return restart.IsPermanent(err) || errors.Is(err, checkpoint.ErrFenced) ||
		errors.Is(err, snapshot.ErrDamaged) || errors.Is(err, snapshot.ErrVersion)
}

// incident records a failure that has ended so many tasks. It returns when to
// restart them, or the error that the job ends with.
func (s *Scheduler) incident(cause error, tasks int) (time.Time, error) {
	if f, ok := errors.AsType[countedFailure](cause); ok {
		return f.restartAt, nil
	}
	// A counter takes a failure at the instant of a restart for an echo of the
	// last one. Here it never is, even if the clock has not moved.
	now := s.Clock.Now()
	if !now.After(s.restartAt) {
		now = s.restartAt.Add(time.Nanosecond)
	}
	var delay time.Duration
	goesOn := false // the failure is that of the last try, again
	if s.Restart == nil && s.hasRun && launch.IsOutage(cause) {
		goesOn = s.outageDelay > 0
		s.outageDelay = min(max(2*s.outageDelay, minOutageDelay), maxOutageDelay)
		delay = s.outageDelay
	} else {
		var again bool
		s.outageDelay = 0
		err := s.callBriefly(strategyName, func() error {
			delay, again = s.counter.Fail(now)
			return nil
		})
		if err != nil {
			return now, restart.Permanent(errors.Join(cause, err))
		}
		if !again {
			if s.status.Restarts > 0 {
				cause = fmt.Errorf("gave up after %d restarts: %w", s.status.Restarts, cause)
			}
			return now, restart.Permanent(cause)
		}
	}
	s.restartAt = now.Add(delay)
	s.underWay = true
	s.Logger.Warn("job failed; restarting", "error", cause, "tasks", tasks, "delay", delay.Round(time.Millisecond))
	s.status.State = execution.Restarting
	s.status.Err = cause
	if !goesOn {
		s.status.Restarts++
		kept := s.status.Failures[max(0, len(s.status.Failures)-failureHistory+1):]
		s.status.Failures = slices.Concat(kept, []execution.Failure{{Time: now, Err: cause, Tasks: tasks}})
	}
	s.announce() // also if the last restart never got as far as running
	return s.restartAt, nil
}

// running notes that all tasks run.
func (s *Scheduler) running() {
	s.hasRun, s.underWay = true, false
	if s.status.State != execution.Stopping {
		s.enter(execution.Running)
	}
}

// collect frees the state of the last era before the next restores it, or the
// process would hold it twice, in memory that the system has to provide first. That
// is left to Go if the rest of the heap takes longer to scan than the state to read.
func (s *Scheduler) collect() {
	const small = 1 << 20
	scanned := []metrics.Sample{{Name: "/gc/scan/heap:bytes"}}
	if size := s.status.Checkpoints.Latest.Size; size > small {
		metrics.Read(scanned)
		if int64(scanned[0].Value.Uint64()) < 4*size {
			runtime.GC()
			runtime.GC() // a sync.Pool keeps its owner alive through one collection
		}
	}
}
