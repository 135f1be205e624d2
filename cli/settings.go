package cli

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/pflag"

	"github.com/weir/weir"
	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/statebackend"
	"github.com/weir/weir/statebackend/hashstore"
	"github.com/weir/weir/statebackend/memory"
	"github.com/weir/weir/statebackend/pebble"
	"github.com/weir/weir/storage/s3"
)

// settings are the flags that every job has, and what they have been set to.
type settings struct {
	// planFlags shape the graph. A plan has no use for runFlags.
	planFlags, runFlags *pflag.FlagSet
	own                 *pflag.FlagSet // own holds the job's own flags.

	dryRun   bool
	listener listener
	cfg      weir.Config
	backend  string
	backends map[string]statebackend.Backend
}

func newSettings(defaults weir.Config, own *pflag.FlagSet) *settings {
	s := &settings{planFlags: newFlagSet(), runFlags: newFlagSet(), own: own, cfg: defaults, backends: map[string]statebackend.Backend{}}
	cfg, f := &s.cfg, s.planFlags
	if cfg.Backend == nil {
		cfg.Backend = memory.New()
	}
	// The program's own backends come last, and so replace those of the same name.
	for _, b := range slices.Concat([]statebackend.Backend{memory.New(), hashstore.New(), pebble.New()}, cfg.RestoreBackends, []statebackend.Backend{cfg.Backend}) {
		s.backends[b.Name()] = b
	}
	s.backend = cfg.Backend.Name()

	f.Var(&parsed[int]{&cfg.Parallelism, parseCount, "N", strconv.Itoa(cmp.Or(cfg.Parallelism, 1))},
		"parallelism", "subtasks of each operator")
	f.Var(&parsed[int]{&cfg.MaxParallelism, parseCount, "N", strconv.Itoa(cfg.MaxParallelism)},
		"max-parallelism", "key groups, which bound the parallelism; 128 or more unless set")

	f.StringVar(&cfg.ID, "job-id", cfg.ID, "an `ID` that tells this job from others of its name")
	f.Var(parameters{&cfg.Parameters}, "param", "a parameter that operators can read; may be repeated")
	f.Var(oneOf(&s.backend, slices.Sorted(maps.Keys(s.backends))...),
		"backend", "where keyed state lives; it may change between runs")
	f.Var(&parsed[int64]{&cfg.StateMemory, parseMemory, "SIZE", humanize.IBytes(uint64(cmp.Or(cfg.StateMemory, 256<<20)))},
		"state-memory", "memory for the caches of a backend on disk")

	f = s.runFlags
	f.StringVar(&cfg.CheckpointDir, "checkpoint-dir", cfg.CheckpointDir,
		"keep checkpoints in `DIR`, and resume the newest one there")
	f.Var(&parsed[time.Duration]{&cfg.Checkpoints.Interval, parseInterval, "DURATION", cfg.Checkpoints.WithDefaults().Interval.String()},
		"checkpoint-interval", "how often to take a checkpoint and commit output")
	f.Var(&parsed[checkpoint.Alignment]{&cfg.Checkpoints.Alignment, parseAlignment, "aligned|unaligned|auto|at-least-once", cfg.Checkpoints.Alignment.String()},
		"alignment", "whether checkpoints wait for queued records, or store them")
	f.Var(&parsed[time.Duration]{&cfg.Checkpoints.AlignmentTimeout, parseInterval, "DURATION", autoTimeout(cfg.Checkpoints).String()},
		"alignment-timeout", "how long --alignment auto stays aligned")
	f.BoolVar(&cfg.Standby, "standby", cfg.Standby, "wait while another instance has the checkpoints, and then take over")
	f.BoolVar(&cfg.Restore.AllowNonRestoredState, "allow-non-restored-state", cfg.Restore.AllowNonRestoredState,
		"drop stored state that the job no longer declares")
	f.BoolVar(&s.dryRun, "dry-run", false, "only print what a start would keep, migrate or drop")
	f.StringVar(&cfg.SavepointDir, "savepoint-dir", cfg.SavepointDir, "write the savepoints that the control API is asked for into `DIR`")
	s.listener.declare(f)
	return s
}

func (s *settings) declareRewind(f *pflag.FlagSet) {
	f.BoolVar(&s.cfg.Restore.Rewind, "rewind", s.cfg.Restore.Rewind, "go back in spite of newer checkpoints, and repeat the output since")
}

func (s *settings) config() (weir.Config, error) {
	cfg := s.cfg
	cfg.Backend = s.backends[s.backend]
	cfg.Schemes = append(slices.Clip(cfg.Schemes), s3.New(s3.Options{})) // The program's own schemes take precedence.
	cfg.RestoreBackends = slices.Collect(maps.Values(s.backends))
	if !cfg.Backend.OnDisk() {
		if s.planFlags.Changed("state-memory") {
			return cfg, fmt.Errorf("--state-memory needs a backend on disk, such as --backend hashstore or pebble; the %s backend keeps all state in memory", s.backend)
		}
		cfg.StateMemory = 0 // The program's default was meant for another backend.
	}
	if cfg.Checkpoints.Alignment != checkpoint.Auto && !s.runFlags.Changed("alignment-timeout") {
		cfg.Checkpoints.AlignmentTimeout = 0 // The program's default was meant for another alignment.
	}
	if s.runFlags.Changed("checkpoint-dir") {
		cfg.Storage = nil
	}
	return cfg, nil
}

func autoTimeout(c checkpoint.Config) time.Duration {
	c.Alignment = checkpoint.Auto
	return c.WithDefaults().AlignmentTimeout
}

func parseAlignment(s string) (a checkpoint.Alignment, err error) {
	err = a.UnmarshalText([]byte(s))
	return a, err
}

// The parsers refuse zero, which a weir.Config would take to mean its default.

func parseCount(s string) (int, error) {
	n, err := strconv.Atoi(s)
	if err != nil || n < 1 {
		return 0, errors.New("it must be a whole number, at least 1")
	}
	return n, nil
}

func parseInterval(s string) (time.Duration, error) {
	d, err := time.ParseDuration(s)
	if err != nil || d <= 0 {
		return 0, errors.New("it must be a duration above zero, such as 500ms or 1m")
	}
	return d, nil
}

func parseMemory(s string) (int64, error) {
	const least = 64 << 10 // A smaller size most likely lacks its unit.
	n, err := humanize.ParseBytes(s)
	if err != nil || n < least || n > math.MaxInt64 {
		return 0, errors.New("it must be a size such as 128MiB or 2GB, at least 64KiB")
	}
	return int64(n), nil
}
