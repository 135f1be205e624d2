package scheduler

import (
	"errors"
	"log/slog"
	"slices"
	"sync/atomic"

	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/execution"
	"github.com/weir/weir/graph"
	"github.com/weir/weir/internal/base/watchdog"
	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/internal/execution/failover"
	"github.com/weir/weir/internal/execution/guard"
	"github.com/weir/weir/internal/execution/launch"
)

// failureHistory bounds [execution.Status.Failures].
const failureHistory = 100

// A reporter keeps the job's status, and tells the listeners of it.
type reporter struct {
	// Status is the scheduler's own copy. Its slices are replaced, and never changed.
	execution.Status
	published atomic.Pointer[execution.Status]
	listeners []execution.Listener
	guard     *guard.Guard
	cluster   launch.Cluster
	logger    *slog.Logger
}

func newReporter(spec *launch.Spec, g *guard.Guard, listeners []execution.Listener) *reporter {
	r := &reporter{listeners: listeners, guard: g, cluster: spec.Cluster, logger: spec.Logger}
	r.Status = execution.Status{Job: spec.Graph.Name, ID: spec.Graph.Stream.ID, State: execution.Starting}
	if spec.Standby {
		r.State = execution.Standby
	}
	r.publish()
	return r
}

// publish makes the status visible to other goroutines.
func (r *reporter) publish() { r.published.Store(new(r.Status)) }

// announce publishes the status, and calls the listeners.
func (r *reporter) announce() {
	r.publish()
	for i, listen := range r.listeners {
		status := r.load()
		err := r.guard.CallBriefly("status listener", func() error {
			listen(status)
			return nil
		})
		if err != nil {
			r.logger.Error("a status listener failed", "error", err)
		}
		if errors.Is(err, watchdog.ErrLeftBehind) {
			// Calls of a listener never overlap, so it does not hear of the job's end.
			r.listeners = slices.Concat(r.listeners[:i], r.listeners[i+1:])
			return
		}
	}
}

// enter changes the job's state.
func (r *reporter) enter(state execution.State) {
	if state != r.State {
		r.State = state
		r.announce()
	}
}

// waitFor shows why the job cannot start yet.
func (r *reporter) waitFor(reason error) {
	r.Err = reason
	r.publish()
}

// restart announces a restart, also if the one before never got as far as running.
func (r *reporter) restart(granted failover.Restart, cause error, tasks int) {
	r.State = execution.Restarting
	r.Err = cause
	if !granted.Retry {
		r.Restarts++
		r.Failures = appendBounded(r.Failures, execution.Failure{Time: granted.Failed, Err: cause, Tasks: tasks}, failureHistory)
	}
	r.announce()
}

// setCounts takes the counts of all operators, by node.
func (r *reporter) setCounts(job *graph.JobGraph, counts []snapshot.Counts) {
	r.Operators = make([]execution.OperatorStatus, len(counts))
	for i, c := range counts {
		node := &job.Stream.Nodes[i]
		r.Operators[i] = execution.OperatorStatus{
			Name: node.Name, Description: node.Description,
			Read: c.Read, Written: c.Written, Late: c.Late, DeadLetters: c.DeadLetters, Future: c.Future,
		}
	}
}

// load returns the published status, with the calls that are stuck now. It may be called from any
// goroutine.
func (r *reporter) load() execution.Status {
	status := *r.published.Load()
	for _, stuck := range r.stuck() {
		status.Stuck = append(status.Stuck, execution.Stuck(stuck))
	}
	return status
}

// stuck returns the calls that do not return, in all processes, oldest first.
func (r *reporter) stuck() []watchdog.Stuck {
	all := r.guard.Watchdog.Stuck()
	if r.cluster != nil {
		all = append(all, r.cluster.Stuck()...)
		slices.SortStableFunc(all, func(a, b watchdog.Stuck) int { return a.Since.Compare(b.Since) })
	}
	return all
}

// Status returns where the job stands. Like the others here, it may be called at any time, also
// after the end.
func (s *Scheduler) Status() execution.Status { return s.status.load() }

// Metrics returns what the job's tasks have measured.
func (s *Scheduler) Metrics() execution.Metrics { return s.monitor.Metrics() }

// Diagnose returns what holds the job back now.
func (s *Scheduler) Diagnose() []execution.Finding {
	return s.monitor.Diagnose(s.Status(), s.spec.Cluster == nil)
}

// Latest returns the newest checkpoint that the job has completed or resumed.
func (s *Scheduler) Latest() checkpoint.ID {
	status := s.status.published.Load()
	if id := status.Checkpoints.Latest.ID; id.Compare(status.Resumed) > 0 {
		return id
	}
	return status.Resumed
}
