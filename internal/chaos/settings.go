package chaos

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/execution"
	"github.com/weir/weir/graph"
	"github.com/weir/weir/restart"
	"github.com/weir/weir/statebackend/pebble"
	"github.com/weir/weir/storage"
)

// stateMemory is so little that most state is on disk.
const stateMemory = 4 << 10

const plentyOfSlots = 1 << 16

// build defines the job for the next process. If the job does not allow what the
// schedule wants, it keeps its own alignment, or its own layout, or both.
func (t *Trial) build(objects storage.Storage) (job *weir.Job, start Start, err error) {
	cfg := t.Config
	cfg.CheckpointDir, cfg.Storage, cfg.ScratchDir = "", objects, t.scratch
	cfg.Logger = cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))
	define := func(cfg weir.Config) {
		job = weir.NewJob("chaos", cfg)
		t.Build(job)
		_, err = job.Placement()
	}
	starts := t.Schedule.Starts
	if define(cfg); len(starts) == 0 || err != nil {
		return job, start, err
	}
	plan, _ := job.Plan()

	wanted := starts[len(t.outcome.Starts)%len(starts)]
	if own := cfg.Checkpoints.Alignment; own == checkpoint.AtLeastOnce {
		wanted.Alignment = own
	}
	if plan.Staged {
		wanted.Alignment = checkpoint.Aligned
	} else {
		wanted.Slots = plentyOfSlots
	}
	for _, own := range []struct{ alignment, layout bool }{{}, {alignment: true}, {layout: true}, {true, true}} {
		if start = wanted; own.alignment {
			start.Alignment = cfg.Checkpoints.Alignment
		}
		if own.layout {
			start.Parallelism, start.MaxParallelism, start.Unchained = cfg.Parallelism, cfg.MaxParallelism, false
		}
		if define(t.apply(start, cfg, plan.Staged)); errors.Is(err, execution.ErrNoSlots) {
			start.Slots = plentyOfSlots
			define(t.apply(start, cfg, plan.Staged))
		}
		if err == nil {
			break
		}
	}
	return job, start, err
}

func (t *Trial) apply(s Start, cfg weir.Config, staged bool) weir.Config {
	cfg.Parallelism, cfg.MaxParallelism = s.Parallelism, s.MaxParallelism
	cfg.DisableChaining = cfg.DisableChaining || s.Unchained
	cfg.Restart = restart.FixedDelay{Attempts: 100, Delay: time.Millisecond}

	cfg.Checkpoints = t.checkpoints()
	if cfg.Checkpoints.Alignment = s.Alignment; s.Alignment == checkpoint.Auto {
		cfg.Checkpoints.AlignmentTimeout = cfg.Checkpoints.Interval / 4
	}
	if staged {
		cfg.Checkpoints.Interval = 0
	}
	for i := 0; len(t.Config.Workers) == 0 && i < s.Workers; i++ {
		cfg.Workers = append(cfg.Workers, graph.Worker{Name: fmt.Sprint("worker-", i), Slots: s.Slots})
	}

	if s.Pebble || slices.ContainsFunc(t.outcome.Starts, func(s Start) bool { return s.Pebble }) {
		cfg.RestoreBackends = append(slices.Clip(cfg.RestoreBackends), pebble.New())
	}
	if cfg.Backend != nil {
		cfg.RestoreBackends = append(slices.Clip(cfg.RestoreBackends), cfg.Backend)
	}
	switch {
	case s.Pebble:
		cfg.Backend, cfg.StateMemory = pebble.New(), stateMemory
	case cfg.Backend != nil && cfg.Backend.Name() == pebble.New().Name():
		cfg.Backend, cfg.StateMemory = nil, 0
	}
	return cfg
}

func (t *Trial) checkpoints() checkpoint.Config {
	if len(t.Schedule.Starts) == 0 {
		return t.Config.Checkpoints.WithDefaults()
	}
	c := t.Schedule.Checkpoints
	c.Interval += t.Takes / 10
	c.Timeout += 10 * t.Takes
	return c.WithDefaults()
}
