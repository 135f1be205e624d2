package chaos

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/execution"
	"github.com/weir/weir/graph"
	"github.com/weir/weir/internal/base/threshold"
	"github.com/weir/weir/restart"
	"github.com/weir/weir/statebackend"
	"github.com/weir/weir/statebackend/hashstore"
	"github.com/weir/weir/statebackend/memory"
	"github.com/weir/weir/statebackend/pebble"
)

const plentyOfSlots = 1 << 16

// build defines the job for the next process. If the job does not allow what the
// schedule wants, it keeps its own alignment, or its own layout, or both.
func (p *process) build() (job *weir.Job, start Start, err error) {
	t, cfg := p.Trial, p.Config
	cfg.CheckpointDir = ""
	cfg.Storage = p.storage()
	cfg.ScratchDir = t.scratch
	if t.Schedule.has(Relocate) {
		cfg.Schemes = append(slices.Clip(cfg.Schemes), &t.savepoints)
		cfg.SavepointDir = savepointDir
		cfg.Restore.Path = t.restore
	}
	cfg.Logger = cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))
	define := func(cfg weir.Config) {
		job = weir.NewJob("chaos", cfg)
		t.Build(job)
		_, err = job.Placement()
	}
	starts := t.Schedule.Starts
	define(cfg)
	if len(starts) == 0 || err != nil {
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
		start = wanted
		if own.alignment {
			start.Alignment = cfg.Checkpoints.Alignment
		}
		if own.layout {
			start.Parallelism = cfg.Parallelism
			start.MaxParallelism = cfg.MaxParallelism
			start.Unchained = false
		}
		define(p.apply(start, cfg, plan.Staged))
		if errors.Is(err, execution.ErrNoSlots) {
			start.Slots = plentyOfSlots
			define(p.apply(start, cfg, plan.Staged))
		}
		if err == nil {
			break
		}
	}
	return job, start, err
}

func (p *process) apply(s Start, cfg weir.Config, staged bool) weir.Config {
	cfg.Parallelism = s.Parallelism
	cfg.MaxParallelism = s.MaxParallelism
	cfg.DisableChaining = cfg.DisableChaining || s.Unchained
	cfg.Restart = restart.FixedDelay{Attempts: 100, Delay: time.Millisecond}

	cfg.Checkpoints = p.checkpoints()
	cfg.Checkpoints.Alignment = s.Alignment
	if s.Alignment == checkpoint.Auto {
		cfg.Checkpoints.AlignmentTimeout = cfg.Checkpoints.Interval / 4
	}
	if staged {
		cfg.Checkpoints.Interval = 0
	}
	for i := 0; len(p.Config.Workers) == 0 && i < s.Workers; i++ {
		cfg.Workers = append(cfg.Workers, graph.Worker{Name: fmt.Sprint("worker-", i), Slots: s.Slots})
	}

	own := cfg.Backend
	if own == nil || own.Name() == string(Hashstore) || own.Name() == string(Pebble) {
		own, cfg.StateMemory = memory.New(), 0
	}
	backends := map[Backend]statebackend.Backend{
		OwnBackend: p.faulty(own),
		Hashstore:  p.faulty(hashstore.New().(tunable).With(p.Thresholds())),
		Pebble:     p.faulty(pebble.New().(tunable).With(p.Thresholds())),
		Journal:    p.faulty(journal{}),
	}
	cfg.Backend = backends[s.Backend]
	cfg.RestoreBackends = slices.AppendSeq(slices.Clip(cfg.RestoreBackends), maps.Values(backends))
	if s.Backend != OwnBackend {
		cfg.StateMemory = s.StateMemory
	}
	return cfg
}

// A tunable backend takes other thresholds than the default.
type tunable interface {
	With(*threshold.Set) statebackend.Backend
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
