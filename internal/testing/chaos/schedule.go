// Package chaos runs a job to its end, in a [testing/synctest] bubble, through a
// schedule of faults. It is behind weirtest.Chaos and the project's own suite.
package chaos

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/internal/base/threshold"
	"github.com/weir/weir/internal/task/fault"
)

// A Point is something that happens again and again while a job runs.
type Point string

// The points besides the steps of tasks and of the scheduler.
const (
	Storage       Point = "storage operation"
	MetadataWrite Point = "write of metadata"
	Upload        Point = "upload of state"
	DiskChange    Point = "change to the disk" // a step within a storage operation
	StoreCall     Point = "call to a state backend"
	StoreSnapshot Point = "snapshot of a state backend"
	Flush         Point = "step of a flush"
	// These two are reached by the job's own code, through [Trial.Strike].
	Codec   Point = "call to a codec"
	Publish Point = "commit of one transaction"
	Element Point = "element in a channel"
	Trigger Point = "trigger"
	Abort   Point = "abort"
	Ack     Point = "acknowledgement"
	Report  Point = "decline or count"
	Command Point = "ordered command"
	Event   Point = "ordered event"
)

// At returns the point of a step.
func At(step fault.Step) Point { return Point("step " + step) }

// An Action is what a fault does.
type Action string

// The actions.
const (
	Fail       Action = "fail"
	FailAfter  Action = "succeed but report failure"
	Panic      Action = "panic"
	Exit       Action = "call runtime.Goexit"
	Crash      Action = "crash the process"
	Delay      Action = "delay" // which lets others overtake an expendable message
	Drop       Action = "drop"
	Repeat     Action = "repeat"
	Echo       Action = "repeat in later checkpoints or attempts"
	Break      Action = "break the connection"
	Checkpoint Action = "ask for a checkpoint"
	Rescale    Action = "rescale"
	Stop       Action = "stop and start again"
	Relocate   Action = "stop with a savepoint, and restore it into a new folder"
	Fence      Action = "let another instance claim the folder"
	// What is lost stays out of sight until the process has ended. At a step of a task,
	// the task also fails, so that the job looks for a checkpoint.
	LoseFolder Action = "lose the checkpoint folder"
	LoseNewest Action = "lose the newest metadata"
)

// A Kind is an action at a point.
type Kind struct {
	At Point
	Do Action
}

// A Fault strikes the Nth time that its point is reached, counted from 1 over all
// tasks and processes.
type Fault struct {
	Kind
	N int
	// Follows counts from when the fault before it in the schedule has struck.
	Follows     bool
	Wait        time.Duration // of Delay and Repeat
	Parallelism int           // of Rescale
}

func (f Fault) String() string {
	s := fmt.Sprintf("at %s #%d: %s", f.At, f.N, f.Do)
	if f.Follows {
		s = "after the fault before it, " + s
	}
	switch f.Do {
	case Delay, Repeat:
		s += fmt.Sprintf(" (%v)", f.Wait)
	case Rescale:
		s += fmt.Sprintf(" to %d", f.Parallelism)
	}
	return s
}

// A Backend names a state backend.
type Backend string

// The backends.
const (
	// OwnBackend is the job's own, or the memory backend if that is one of the next two.
	OwnBackend Backend = ""
	Hashstore  Backend = "hashstore"
	Pebble     Backend = "pebble"
	// Journal takes the engine's paths for a backend on disk, at a fraction of Pebble's cost.
	Journal Backend = "journal"
)

// A Start holds the settings of one process.
type Start struct {
	Parallelism, MaxParallelism int
	Unchained                   bool
	Backend                     Backend
	StateMemory                 int64 // for a backend on disk
	Alignment                   checkpoint.Alignment
	Batch                       int
	// QueueWait is zero for channels that are bounded in records alone.
	QueueWait time.Duration
	// Workers share the tasks. In a staged job each has only so many Slots.
	Workers, Slots int
	// Survives is the percentage of unsynced data that outlasts the process: 100
	// for a kill, and less for a power cut.
	Survives int
}

func (s Start) String() string {
	backend, chained := "memory", "chained"
	if s.Backend != OwnBackend {
		backend = fmt.Sprintf("%s in %d bytes", s.Backend, s.StateMemory)
	}
	if s.Unchained {
		chained = "unchained"
	}
	return fmt.Sprintf("parallelism %d of %d, %s, %s, %v, batches of %d that wait %v, %d workers of %d slots; %d%% of unsynced data outlasts it",
		s.Parallelism, s.MaxParallelism, chained, backend, s.Alignment, s.Batch, s.QueueWait, s.Workers, s.Slots, s.Survives)
}

// A Schedule is all that is done to one run of a job. The zero value does nothing,
// and leaves the job its own settings.
type Schedule struct {
	// Seed picks the slow tasks, and the unsynced data that a power cut spares.
	Seed uint64
	// Starts are used in turn, over and over.
	Starts      []Start
	Checkpoints checkpoint.Config
	// Pace is about how long a slow task takes for a run of records. Without it the
	// bubble's clock would stand still, and no checkpoint fall due, while data flows.
	Pace time.Duration
	// Latency is about how long an upload, or a store's snapshot, takes to begin. The
	// task changes its state meanwhile.
	Latency time.Duration
	// Remote puts the checkpoints into an object store, which has no local files.
	Remote bool
	// Thresholds may be nil, for the defaults.
	Thresholds *threshold.Set
	Faults     []Fault
}

func (s Schedule) has(do Action) bool {
	return slices.ContainsFunc(s.Faults, func(f Fault) bool { return f.Do == do })
}

// Describe prints the schedule, and how far a run has got through it.
func (s Schedule) Describe(o Outcome) string {
	var b strings.Builder
	fmt.Fprintf(&b, "a checkpoint every %v, with a timeout of %v\n", s.Checkpoints.Interval, s.Checkpoints.Timeout)
	fmt.Fprintf(&b, "remote storage: %t; latency: %v; thresholds: %+v\n", s.Remote, s.Latency, s.Thresholds)
	for i, start := range o.Starts {
		fmt.Fprintf(&b, "process %d: %v\n", i+1, start)
	}
	fired := map[Fault]bool{}
	for _, f := range o.Fired {
		fired[f.Fault] = true
		fmt.Fprintf(&b, "fired in process %d, %v in: %v [%s]\n", f.Process, f.When, f.Fault, f.Where)
	}
	for _, f := range s.Faults {
		if !fired[f] {
			fmt.Fprintf(&b, "did not fire: %v\n", f)
		}
	}
	return b.String()
}
