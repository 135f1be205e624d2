package weir

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/codec"
	"github.com/weir/weir/execution"
	"github.com/weir/weir/graph"
	"github.com/weir/weir/internal/checkpoint/restore"
	"github.com/weir/weir/restart"
	"github.com/weir/weir/statebackend"
	"github.com/weir/weir/statebackend/memory"
	"github.com/weir/weir/storage"
)

// Config holds the settings of a job. The zero value of each is a good default.
type Config struct {
	// ID tells this job from others of its name, in plans, status and logs.
	ID string
	// Parameters are settings that operators read with [Scope.Parameter]. They are not
	// stored, and plans show only their names.
	Parameters map[string]string

	// CheckpointDir is the folder for the job's checkpoints. A job resumes the
	// newest one there. Without a folder or Storage, it still restarts after
	// failures and commits its output, but cannot outlive its process.
	CheckpointDir string
	// Storage takes the place of CheckpointDir.
	Storage     storage.Storage
	Checkpoints checkpoint.Config
	// Restore starts the job from somewhere else than its newest checkpoint.
	Restore Restore
	// SavepointDir is where [Handle.Savepoint] writes. Without it, it refuses.
	SavepointDir string
	// Schemes let CheckpointDir, SavepointDir and Restore.Path, and the paths of file
	// sources and sinks, be URLs, such as
	// s3://bucket/prefix with that of package storage/s3. Any other URL is refused.
	Schemes []storage.Scheme

	// Parallelism is the number of subtasks of each operator. The default is 1.
	Parallelism int
	// MaxParallelism is the number of key groups, among which keyed subtasks
	// divide the keys. The default is 128, or more if Parallelism is above 85.
	MaxParallelism int
	// DisableChaining gives every operator tasks of its own, but for those between a source and its EventTime.
	DisableChaining bool
	// BufferTimeout is the longest that a busy task keeps a record in a batch
	// that is not full. The default is 5ms.
	BufferTimeout time.Duration

	// Workers divide the process into several, with so many slots. The default is one
	// that has as many as the job can use.
	Workers []graph.Worker
	// SlotTimeout is how long a job that does not fit them waits before it fails. The
	// default is 10s.
	SlotTimeout time.Duration
	// Schedule says when subtasks start. With a lazy schedule or a blocking edge the job
	// is staged: its input must end, and its only checkpoint is its last.
	Schedule graph.ScheduleMode
	// Shuffle, if [graph.Blocking], is [Stream.Blocking] for all edges between tasks
	// that are not in a loop.
	Shuffle graph.ShuffleMode

	// Backend keeps keyed state. The default is the memory backend.
	Backend statebackend.Backend
	// RestoreBackends can read checkpoints that were written by another backend
	// on disk than Backend.
	RestoreBackends []statebackend.Backend
	// StateMemory is the number of bytes that a backend on disk may use for all
	// caches and write buffers of the job. The default is 256 MiB.
	StateMemory int64
	// ScratchDir is where a backend on disk, blocking edges and artifacts get a working
	// folder. The default is a local CheckpointDir, or else the system's folder for temporary files.
	ScratchDir string
	// Codecs store types that package codec cannot store by itself.
	Codecs []codec.Custom

	// Time says what timestamps, windows and timers go by.
	Time TimeMode
	// Restart says how often the job restarts after failures, and how soon. The
	// default is [restart.Default], except that a job that has been running waits
	// out failing storage, a full disk or a [restart.Outage] for as long as it takes.
	Restart restart.Strategy
	// StopGrace is how long a stop waits for its last checkpoint. The default is
	// 25s, which leaves a little of the 30s that Kubernetes grants.
	StopGrace time.Duration
	// StuckAfter is how long a function, source or sink may take over one call before
	// status and log name it as stuck. A restart or a stop waits this long and StopGrace
	// for such a call, and then leaves it behind and fails the job. The default is 10s.
	StuckAfter time.Duration
	// Standby makes the job wait while another instance has its checkpoints, and take
	// over when that one ends or dies. Otherwise it is refused, or fences the other.
	Standby bool

	// Clock is where the job takes the time from: for checkpoints, restarts, processing time, async
	// calls and heartbeats. The default is the system's. Connectors and storage keep to the system's
	// clock, as the servers and files that they deal with do.
	Clock clock.Clock
	// Logger defaults to [slog.Default].
	Logger    *slog.Logger
	Listeners []execution.Listener
}

// A TimeMode says where a job's time comes from.
type TimeMode uint8

const (
	// EventTime goes by the records: see [Stream.EventTime]. Results can then be
	// the same on every run.
	EventTime TimeMode = iota
	// IngestionTime stamps each record with the wall clock when it is read.
	IngestionTime
	// ProcessingTime lets each keyed operator go by the wall clock as it runs.
	ProcessingTime
)

func (c Config) validate() error {
	errs := []error{c.Checkpoints.Validate(), c.Restore.Validate()}
	check := func(ok bool, format string, args ...any) {
		if !ok {
			errs = append(errs, fmt.Errorf(format, args...))
		}
	}
	check(c.CheckpointDir == "" || c.Storage == nil, "Config has both a CheckpointDir and a Storage")
	checkPlace := func(name, pathOrURL string) {
		_, err := storage.Open(pathOrURL, c.Schemes...)
		check(err == nil, "the %s: %w", name, err)
	}
	checkPlace("savepoint folder", c.SavepointDir)
	if _, own := restore.Own(c.Storage, c.Restore.Path); !own {
		checkPlace("path to restore", c.Restore.Path)
	}
	check(c.StateMemory >= 0, "the state memory is %d; it cannot be negative", c.StateMemory)
	check(c.StateMemory == 0 || c.Backend != nil && c.Backend.OnDisk(),
		"a state memory budget needs a backend on disk, such as hashstore or pebble; the memory backend keeps all state in memory")
	check(c.StopGrace >= 0, "Config.StopGrace is %v; it cannot be negative", c.StopGrace)
	check(c.StuckAfter >= 0, "Config.StuckAfter is %v; it cannot be negative", c.StuckAfter)
	check(!c.Standby || c.CheckpointDir != "" || c.Storage != nil, "a standby needs a checkpoint folder to take over")
	check(c.SlotTimeout >= 0, "Config.SlotTimeout is %v; it cannot be negative", c.SlotTimeout)
	for i, w := range c.Workers {
		errs = append(errs, w.Validate())
		check(!slices.ContainsFunc(c.Workers[:i], func(other graph.Worker) bool { return other.Name == w.Name }), "two workers are named %q", w.Name)
	}
	check(c.Time <= ProcessingTime, "Config.Time is %d, which is no TimeMode", c.Time)
	return errors.Join(append(errs, validateStrategy(c.Restart))...)
}

func validateStrategy(s restart.Strategy) error {
	if v, ok := s.(interface{ Validate() error }); ok {
		return v.Validate()
	}
	return nil
}

func (c Config) withDefaults() Config {
	c.Checkpoints = c.Checkpoints.WithDefaults()
	c.Parallelism = cmp.Or(c.Parallelism, 1)
	c.BufferTimeout = cmp.Or(c.BufferTimeout, 5*time.Millisecond)
	c.StateMemory = cmp.Or(c.StateMemory, 256<<20)
	c.StopGrace = cmp.Or(c.StopGrace, 25*time.Second)
	c.StuckAfter = cmp.Or(c.StuckAfter, 10*time.Second)
	c.SlotTimeout = cmp.Or(c.SlotTimeout, 10*time.Second)
	c.Parameters, c.Workers = maps.Clone(c.Parameters), slices.Clone(c.Workers)
	c.Schemes = slices.Clone(c.Schemes)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	if c.Clock == nil {
		c.Clock = clock.New()
	}
	if c.Backend == nil {
		c.Backend = memory.New()
	}
	return c
}

// openStorage sets Storage from CheckpointDir.
func (c *Config) openStorage() (err error) {
	if c.CheckpointDir == "" {
		return nil
	}
	c.Storage, err = storage.Open(c.CheckpointDir, c.Schemes...)
	if err != nil {
		return fmt.Errorf("the checkpoint folder: %w", err)
	}
	return nil
}
