package scheduler

import (
	"context"
	"errors"
	"time"

	"github.com/weir/weir/execution"
	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/internal/execution/deployment"
	"github.com/weir/weir/internal/execution/driver"
	"github.com/weir/weir/internal/execution/eventloop"
	"github.com/weir/weir/internal/execution/failover"
	"github.com/weir/weir/internal/execution/guard"
	"github.com/weir/weir/internal/execution/loops"
	"github.com/weir/weir/internal/execution/membership"
	"github.com/weir/weir/internal/execution/sources"
	"github.com/weir/weir/internal/execution/topology"
	"github.com/weir/weir/internal/task/message"
)

// A runEnd is how a run has ended.
type runEnd struct {
	// state is [execution.Starting] if another run is to follow at once.
	state execution.State
	err   error
	// restartAt is set if the failure came during a failover, which has been granted its restart.
	restartAt time.Time
}

// runOnce restores the job, and runs it until all its tasks have ended.
func (s *Scheduler) runOnce() (end runEnd) {
	if next := s.rescales.TakeGraph(); next != nil {
		s.spec.Graph = next
		s.spec.Ceiling = next.Stream.Parallelism
	}
	r := &run{job: s, loop: eventloop.New(s.guard.WorkContext(), s.signal)}
	defer r.loop.Cancel()
	// Until the tasks run, a stop has nothing to wait for.
	ctx := s.guard.StopContext()
	err := r.prepare(ctx)
	switch {
	case err != nil && ctx.Err() != nil && errors.Is(err, ctx.Err()):
		return runEnd{state: execution.Stopped, err: guard.ErrStopped}
	case err != nil:
		end = runEnd{state: execution.Failed, err: err}
	case r.first.Terminal:
		return runEnd{state: execution.Finished}
	default:
		end = r.execute()
	}
	end.err = s.folder.Explain(s.guard.WorkContext(), end.err)
	return end
}

// prepare begins an epoch, settles what earlier runs have left, and makes the parts of this one.
func (r *run) prepare(ctx context.Context) error {
	s := r.job
	first, err := s.folder.BeginEpoch(ctx, s.newName())
	if err != nil {
		return err
	}
	r.first = first
	s.status.Resumed = first.Origin
	s.status.setCounts(s.spec.Graph, r.resumedCounts())
	s.status.publish()
	if err := s.sinks.Recover(ctx, s.spec.Graph, first, nil); err != nil {
		return err
	}
	// A restart is quicker if it leaves the sweep to its first checkpoint. But then files would pile
	// up under a job that keeps failing before it has one.
	if !s.restarting || !s.checkpointed || first.Terminal {
		if err := s.folder.Sweep(ctx, first.ID); err != nil {
			return err
		}
	}
	s.checkpointed = false
	if s.spec.Cluster != nil && !first.Terminal {
		if err := r.awaitWorkers(ctx); err != nil {
			return err
		}
	}
	return r.makeParts(ctx)
}

// resumedCounts returns the counts of the epoch's first checkpoint, by node.
func (r *run) resumedCounts() (counts []snapshot.Counts) {
	for _, node := range r.job.spec.Program.Nodes {
		counts = append(counts, r.first.Operator(node.Signature.Name).Counts)
	}
	return counts
}

// awaitWorkers sizes the job to its cluster.
func (r *run) awaitWorkers(ctx context.Context) (err error) {
	s := r.job
	failure := s.status.Err
	defer func() { s.status.Err = failure }()
	report := func(reason error) {
		if s.status.Err == nil || s.status.Err.Error() != reason.Error() {
			s.spec.Logger.Warn("waiting for workers", "error", reason)
			s.status.waitFor(reason)
		}
	}
	cfg := membership.Config{Cluster: s.spec.Cluster, Plan: s.spec.Plan, Ceiling: s.spec.Ceiling, Clock: s.spec.Clock, Logger: s.spec.Logger}
	r.members, err = membership.Await(ctx, cfg, s.spec.Graph, membership.Wait{Changed: s.signal.Woken(), Report: report, CheckFence: s.folder.CheckFence})
	if err != nil {
		return err
	}
	s.spec.Graph = r.members.Graph()
	s.policy.HasRun() // The network may fail at any time, so that is waited out from here on.
	return nil
}

func (r *run) makeParts(ctx context.Context) (err error) {
	s, spec := r.job, &r.job.spec
	r.graph = topology.New(spec.Graph)
	r.tasks = deployment.New(r.deploymentConfig())
	r.sources, err = sources.Open(ctx, sources.Config{
		Graph:   spec.Graph,
		Program: spec.Program,
		Guard:   s.guard,
		Loop:    r.loop,
		Logger:  spec.Logger,
		Send: func(id message.TaskID, body message.CommandBody) {
			r.tasks.Send(r.graph.Task(id.Vertex, id.Subtask), body)
		},
	}, r.first)
	if err != nil {
		return err
	}
	r.loops = loops.New(r.graph)
	r.failover = failover.NewRegional(regionalSteps{r}, r.loop, s.guard)
	r.publisher = &publisher{run: r, baseCounts: r.resumedCounts()}
	r.checkpoints = driver.New(driver.Config{
		Checkpoints: spec.Checkpoints,
		Graph:       r.graph,
		Program:     spec.Program,
		Pinned:      spec.Pinned,
		Thresholds:  spec.Faults.Thresholds(),
		Clock:       spec.Clock,
		Logger:      spec.Logger,
		Guard:       s.guard,
		Loop:        r.loop,
		Requests:    s.requests,
		Rescales:    &s.rescales,
		Tasks:       r.tasks,
		Sources:     r.sources,
		Sinks:       s.sinks,
		Folder:      s.folder,
		Observer:    r.publisher,
	}, r.first)
	return nil
}

func (r *run) deploymentConfig() deployment.Config {
	s := r.job
	cfg := deployment.Config{
		Graph:       r.graph,
		Homes:       s.homes,
		StateMemory: s.spec.StateMemory,
		NextAttempt: s.nextAttempt,
		BeforeEnd:   s.monitor.KeepSamples,
		Guard:       s.guard,
		Loop:        r.loop,
		Faults:      s.spec.Faults,
	}
	if r.members == nil {
		cfg.Runners = s.local
		cfg.Offers = s.spec.Workers
		return cfg
	}
	for _, member := range r.members.All() {
		cfg.Runners = append(cfg.Runners, member)
		cfg.Offers = append(cfg.Offers, member.Offer())
	}
	return cfg
}
