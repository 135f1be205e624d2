// Package chaos runs a job to its end, in a [testing/synctest] bubble, through a
// schedule of faults. It is behind weirtest.Chaos and the project's own suite.
package chaos

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/internal/fault"
)

// A Point is something that happens again and again while a job runs.
type Point string

// The points besides the steps of tasks and of the scheduler.
const (
	Storage       Point = "storage operation"
	MetadataWrite Point = "write of metadata"
	Upload        Point = "upload of state"
	DiskChange    Point = "change to the disk" // a step within a storage operation
	Element       Point = "element in a channel"
	Trigger       Point = "trigger"
	Abort         Point = "abort"
	Ack           Point = "acknowledgement"
	Report        Point = "decline or count"
	Command       Point = "ordered command"
	Event         Point = "ordered event"
)

// At returns the point of a step.
func At(step fault.Step) Point { return Point("step " + step) }

// An Action is what a fault does.
type Action string

// The actions.
const (
	Fail       Action = "fail"
	FailAfter  Action = "succeed but report failure"
	Crash      Action = "crash the process"
	Delay      Action = "delay" // which lets others overtake an expendable message
	Drop       Action = "drop"
	Repeat     Action = "repeat"
	Echo       Action = "repeat in later checkpoints or attempts"
	Break      Action = "break the connection"
	Checkpoint Action = "ask for a checkpoint"
	Rescale    Action = "rescale"
	Stop       Action = "stop and start again"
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
	N           int
	Wait        time.Duration // of Delay and Repeat
	Parallelism int           // of Rescale
}

func (f Fault) String() string {
	s := fmt.Sprintf("at %s #%d: %s", f.At, f.N, f.Do)
	switch f.Do {
	case Delay, Repeat:
		s += fmt.Sprintf(" (%v)", f.Wait)
	case Rescale:
		s += fmt.Sprintf(" to %d", f.Parallelism)
	}
	return s
}

// A Start holds the settings of one process.
type Start struct {
	Parallelism, MaxParallelism int
	Unchained, Pebble           bool
	Alignment                   checkpoint.Alignment
	Batch                       int
	// Workers share the tasks. In a staged job each has only so many Slots.
	Workers, Slots int
	// Survives is the percentage of unsynced data that outlasts the process: 100
	// for a kill, and less for a power cut.
	Survives int
}

func (s Start) String() string {
	backend, chained := "memory", "chained"
	if s.Pebble {
		backend = "pebble"
	}
	if s.Unchained {
		chained = "unchained"
	}
	return fmt.Sprintf("parallelism %d of %d, %s, %s, %v, batches of %d, %d workers of %d slots; %d%% of unsynced data outlasts it",
		s.Parallelism, s.MaxParallelism, chained, backend, s.Alignment, s.Batch, s.Workers, s.Slots, s.Survives)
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
	Pace   time.Duration
	Faults []Fault
}

// A target is a point that schedules aim at.
type target struct {
	at Point
	// reach is about how often a small job gets there.
	reach, weight int
	actions       []Action
}

var (
	stepActions    = []Action{Fail, Fail, Crash, Delay}
	storageActions = []Action{Fail, FailAfter, Crash, Delay}
	lossyActions   = []Action{Drop, Delay, Repeat, Echo}
	orderedActions = []Action{Delay, Break, Echo}
)

var targets = []target{
	{At(fault.Open), 30, 1, stepActions},
	{At(fault.Opened), 30, 1, stepActions},
	{At(fault.Process), 600, 8, stepActions},
	{At(fault.Process), 600, 3, []Action{Checkpoint, Rescale, Stop}},
	{At(fault.Snapshot), 100, 2, stepActions},
	{At(fault.Prepared), 100, 2, stepActions},
	{At(fault.Fetch), 12, 5, []Action{Fail, Fail, Fail, Delay}},
	{At(fault.Close), 20, 1, stepActions},
	{At(fault.Begin), 5, 1, stepActions},
	{At(fault.Recover), 8, 1, stepActions},
	{At(fault.Recovered), 8, 1, stepActions},
	{At(fault.Write), 7, 2, stepActions},
	{At(fault.Written), 7, 2, stepActions},
	{At(fault.Commit), 7, 1, stepActions},
	{At(fault.Committed), 7, 1, stepActions},
	{At(fault.Sweep), 10, 1, stepActions},
	{Storage, 200, 2, storageActions},
	{MetadataWrite, 12, 2, storageActions},
	{Upload, 40, 2, storageActions},
	{DiskChange, 300, 2, []Action{Fail, Crash}},
	{Element, 600, 4, []Action{Delay}},
	{Trigger, 25, 2, lossyActions},
	{Abort, 12, 2, lossyActions},
	{Ack, 60, 4, lossyActions},
	{Report, 15, 2, lossyActions},
	{Command, 25, 2, orderedActions},
	{Event, 80, 2, orderedActions},
}

// Kinds returns every kind of fault that [Plan] can choose.
func Kinds() map[Kind]bool {
	kinds := map[Kind]bool{}
	for _, t := range targets {
		for _, do := range t.actions {
			kinds[Kind{t.at, do}] = true
		}
	}
	return kinds
}

// Plan returns the schedule of a seed.
func Plan(seed uint64) Schedule {
	r := rand.New(rand.NewPCG(seed, 0))
	s := Schedule{Seed: seed, Pace: time.Millisecond, Checkpoints: checkpoint.Config{
		Interval:          time.Duration(2+r.IntN(10)) * time.Millisecond,
		Timeout:           time.Duration(20+r.IntN(50)) * time.Millisecond,
		TolerableFailures: oneOf(r, checkpoint.NoFailures, 3, 3, 100),
		Retain:            1 + r.IntN(3),
	}}
	s.Starts = []Start{randomStart(r)}
	for i := range 5 {
		// A restore with the same layout takes other paths: it adopts the backend's files.
		s.Starts = append(s.Starts, oneOf(r, s.Starts[i], randomStart(r), randomStart(r)))
	}
	var weighted []target
	for _, t := range targets {
		for range t.weight {
			weighted = append(weighted, t)
		}
	}
	for range 6 + r.IntN(16) {
		t := oneOf(r, weighted...)
		f := Fault{
			Kind:        Kind{t.at, oneOf(r, t.actions...)},
			N:           1 + r.IntN(1+r.IntN(2*t.reach)),
			Wait:        time.Duration(1+r.IntN(oneOf(r, 10, 30, 100))) * time.Millisecond,
			Parallelism: 1 + r.IntN(7),
		}
		if !slices.ContainsFunc(s.Faults, func(o Fault) bool { return o.At == f.At && o.N == f.N }) {
			s.Faults = append(s.Faults, f)
		}
	}
	return s
}

func randomStart(r *rand.Rand) Start {
	s := Start{
		Parallelism:    oneOf(r, 1, 2, 2, 3, 3, 4, 1+r.IntN(7)),
		MaxParallelism: oneOf(r, 7, 8, 12, 31, 128),
		Unchained:      r.IntN(5) == 0,
		Pebble:         r.IntN(6) == 0,
		Alignment:      oneOf(r, checkpoint.Aligned, checkpoint.Unaligned, checkpoint.Auto),
		Batch:          1 + r.IntN(oneOf(r, 4, 16)),
		Workers:        oneOf(r, 1, 1, 2, 3),
		Slots:          oneOf(r, 1, 1, 2, 4),
		Survives:       oneOf(r, 0, 0, 50, 100),
	}
	if s.Pebble {
		s.Parallelism = min(s.Parallelism, 1+r.IntN(3)) // each subtask opens a database
	}
	return s
}

func oneOf[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

// Describe prints the schedule, and how far a run has got through it.
func (s Schedule) Describe(o Outcome) string {
	var b strings.Builder
	fmt.Fprintf(&b, "a checkpoint every %v, with a timeout of %v\n", s.Checkpoints.Interval, s.Checkpoints.Timeout)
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
