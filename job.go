package weir

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/execution"
	"github.com/weir/weir/graph"
	"github.com/weir/weir/internal/base/location"
	"github.com/weir/weir/internal/base/safe"
	"github.com/weir/weir/internal/base/watchdog"
	"github.com/weir/weir/internal/execution/launch"
	"github.com/weir/weir/internal/execution/scheduler"
	"github.com/weir/weir/internal/execution/slots"
	"github.com/weir/weir/internal/task/worker"
	"github.com/weir/weir/statebackend"
)

// A Job is a program of streams, built by one goroutine and then run. Building
// never fails on the current: [Job.Run] reports all mistakes together.
type Job struct {
	name      string
	cfg       Config
	nodes     []*node
	pinned    map[string]string
	mistakes  []error
	artifacts []graph.Artifact
	loops     []graph.Loop
	// paced says that the user has set up checkpoints that a staged job does not take.
	paced bool
	// onStart hooks are told of each run.
	onStart []func(*Handle)
	// ceiling is the parallelism that the user has set, if any.
	ceiling      int
	distribution *launch.Distribution // nil unless the job is part of a cluster
}

// NewJob returns a job without operators.
func NewJob(name string, cfg Config) *Job {
	paced := cfg.Checkpoints.Interval != 0 || cfg.Checkpoints.MinPause != 0 || cfg.Checkpoints.Alignment != checkpoint.Aligned
	j := &Job{name: name, cfg: cfg.withDefaults(), paced: paced, ceiling: cfg.Parallelism, pinned: map[string]string{}}
	j.mistakes = []error{safe.Call(cfg.validate), safe.Call(j.cfg.openStorage)}
	return j
}

// Pin records a setting that gives the job's state its meaning, such as the
// column that it is keyed by. The job refuses to resume a checkpoint that has
// another value under this name.
func (j *Job) Pin(name, value string) {
	if !utf8.ValidString(name + value) {
		name, value = strconv.Quote(name), strconv.Quote(value)
	}
	j.pinned[name] = value
}

// Artifact registers a file or a folder, which operators find with [Scope.Artifact].
//
// The job copies it into its checkpoints, and a job that resumes has the same bytes
// whatever has become of path. Only a restore from a savepoint reads path again.
func (j *Job) Artifact(name, path string) {
	j.artifacts = append(j.artifacts, graph.Artifact{Name: name, Path: path})
}

// Placement returns where each subtask will run, in the order of the execution graph.
func (j *Job) Placement() ([]execution.Placement, error) {
	plan, err := j.Plan()
	if err != nil {
		return nil, err
	}
	memory := j.cfg.StateMemory
	if !j.cfg.Backend.OnDisk() {
		memory = 0
	}
	return slots.Place(plan, j.cfg.Workers, memory)
}

// Plan returns the job's graph, or all the mistakes in its definition.
func (j *Job) Plan() (*graph.JobGraph, error) { return j.planAt(j.cfg.Parallelism) }

func (j *Job) planAt(parallelism int) (*graph.JobGraph, error) {
	plan, _, err := j.compile(parallelism)
	return plan, err
}

// Run runs the job, resuming its newest checkpoint if it has one.
//
// It returns nil when all input has been read and all output is committed. When
// ctx ends first, the job takes a last checkpoint, fires no windows, and Run
// returns the context's error. Either way, nothing of the job is left running,
// but for calls that ignore their cancellation: see [Config.StuckAfter].
func (j *Job) Run(ctx context.Context) error {
	h, err := j.Start(ctx)
	if err != nil {
		return err
	}
	if err := h.Wait(); err != nil || h.Status().State == execution.Finished {
		return err
	}
	return ctx.Err()
}

// Start is like [Job.Run], but returns once the job has its checkpoint folder, or
// stands by for it. A job can be started again after it has ended.
func (j *Job) Start(ctx context.Context) (*Handle, error) {
	spec, err := j.spec()
	if err != nil {
		return nil, err
	}
	warnOfDeadEnds(spec.Graph.Stream, spec.Logger)
	h := &Handle{job: j}
	h.scheduler, err = scheduler.Start(ctx, spec, j.cfg.Listeners)
	if err != nil {
		return nil, err
	}
	for _, started := range j.onStart {
		started(h)
	}
	return h, nil
}

func (j *Job) spec() (launch.Spec, error) {
	c := j.cfg
	plan, program, err := j.compile(c.Parallelism)
	logger := safe.Logger(c.Logger, c.Clock, c.StuckAfter).With("job", j.name)
	if c.ID != "" {
		logger = logger.With("id", c.ID)
	}
	if location.IsURL(c.CheckpointDir) {
		c.CheckpointDir = ""
	}
	return launch.Spec{
		Config: worker.Config{
			Program:     program,
			Storage:     c.Storage,
			Backend:     c.Backend,
			Backends:    slices.Concat([]statebackend.Backend{c.Backend}, c.RestoreBackends),
			StateMemory: c.StateMemory,
			ScratchDir:  c.ScratchDir,
			Logger:      logger,
			Clock:       c.Clock,
			Watchdog:    &watchdog.Watchdog{Timeout: c.StuckAfter, Clock: c.Clock, Logger: logger},
		},
		Graph:         plan,
		Workers:       c.Workers,
		SlotTimeout:   c.SlotTimeout,
		Standby:       c.Standby,
		CheckpointDir: c.CheckpointDir,
		Checkpoints:   c.Checkpoints,
		Restore:       c.Restore,
		SavepointDir:  c.SavepointDir,
		Schemes:       c.Schemes,
		Pinned:        maps.Clone(j.pinned),
		Restart:       c.Restart,
		Grace:         c.StopGrace,
		Random:        rand.NewPCG(rand.Uint64(), rand.Uint64()),
		Distribution:  *cmp.Or(j.distribution, new(launch.Distribution)),
		Plan:          j.planAt,
		Ceiling:       j.ceiling,
	}, err
}

func (j *Job) mistake(format string, args ...any) {
	j.mistakes = append(j.mistakes, fmt.Errorf(format, args...))
}
