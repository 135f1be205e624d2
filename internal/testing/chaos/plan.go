package chaos

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/internal/base/threshold"
	"github.com/weir/weir/internal/task/fault"
)

// A Focus is what a schedule is made for.
type Focus int

const (
	// AnyJob has only faults that a user's job must get over by itself.
	AnyJob Focus = iota
	// Engine adds those after which a job may end with an error, or starts a new lineage.
	Engine
	// State has few key groups and mostly backends on disk. Its faults bring about many
	// restores, and many checkpoints that fail.
	State
	// Commits has mostly checkpoints that fail, or seem to, and tasks that fail right after.
	Commits
)

// A target is a point that schedules aim at.
type target struct {
	at Point
	// reach is about how often a small job gets there.
	reach   int
	weights weights
	actions []Action
}

// weights say how often a target is chosen, by [Focus].
type weights [4]int

var (
	stepActions    = []Action{Fail, Fail, Crash, Delay}
	storageActions = []Action{Fail, FailAfter, Crash, Delay}
	lossyActions   = []Action{Drop, Delay, Repeat, Echo}
	orderedActions = []Action{Delay, Break, Echo}
	abruptActions  = []Action{Panic, Exit}
)

var targets = []target{
	{At(fault.Open), 30, weights{1, 1, 0, 0}, stepActions},
	{At(fault.Opened), 30, weights{1, 1, 0, 0}, stepActions},
	{At(fault.Process), 600, weights{8, 8, 0, 0}, stepActions},
	{At(fault.Process), 600, weights{3, 3, 3, 0}, []Action{Checkpoint, Rescale, Stop}},
	{At(fault.Process), 300, weights{0, 1, 2, 0}, []Action{Relocate}},
	{At(fault.Process), 300, weights{0, 1, 0, 0}, []Action{LoseFolder, LoseNewest}},
	{At(fault.Process), 300, weights{0, 1, 0, 0}, abruptActions},
	{At(fault.Snapshot), 100, weights{2, 2, 1, 0}, stepActions},
	{At(fault.Prepared), 100, weights{2, 2, 1, 1}, stepActions},
	{At(fault.Fetch), 12, weights{5, 6, 0, 0}, []Action{Fail, Fail, Fail, Delay}},
	{At(fault.Close), 20, weights{1, 1, 0, 0}, stepActions},
	{At(fault.Begin), 5, weights{1, 1, 0, 1}, stepActions},
	{At(fault.Recover), 8, weights{1, 1, 0, 1}, stepActions},
	{At(fault.Recovered), 8, weights{1, 1, 0, 1}, stepActions},
	{At(fault.Write), 7, weights{2, 2, 1, 1}, stepActions},
	{At(fault.Write), 7, weights{0, 1, 0, 0}, []Action{Fence}},
	{At(fault.Written), 7, weights{2, 2, 1, 0}, stepActions},
	{At(fault.Commit), 7, weights{1, 1, 0, 1}, stepActions},
	{At(fault.Committed), 7, weights{1, 1, 0, 0}, stepActions},
	{At(fault.Committed), 7, weights{0, 1, 0, 0}, []Action{LoseFolder, LoseNewest}},
	{At(fault.Committed), 20, weights{0, 0, 12, 0}, []Action{Fail, Crash, Crash}},
	{At(fault.Process), 200, weights{0, 0, 0, 8}, []Action{Fail}},
	{At(fault.Written), 12, weights{0, 0, 0, 4}, []Action{Fail}},
	{At(fault.Sweep), 10, weights{1, 1, 0, 1}, stepActions},
	{Storage, 200, weights{2, 2, 1, 1}, storageActions},
	{Storage, 200, weights{0, 1, 1, 0}, abruptActions},
	{MetadataWrite, 12, weights{2, 2, 3, 3}, storageActions},
	{Upload, 40, weights{2, 2, 3, 0}, storageActions},
	{DiskChange, 300, weights{2, 2, 0, 0}, []Action{Fail, Crash}},
	{StoreCall, 500, weights{1, 1, 2, 0}, []Action{Fail}},
	{StoreCall, 500, weights{0, 0, 1, 0}, abruptActions},
	{StoreSnapshot, 20, weights{1, 1, 2, 0}, []Action{Fail, Delay}},
	{StoreSnapshot, 20, weights{0, 0, 1, 0}, abruptActions},
	{Flush, 10, weights{0, 0, 2, 0}, []Action{Panic, Exit, Delay}},
	{Codec, 200, weights{0, 0, 2, 0}, []Action{Fail, Panic, Exit}},
	{Publish, 12, weights{0, 2, 1, 1}, []Action{Fail, Crash, Panic, Exit}},
	{Element, 600, weights{4, 4, 0, 0}, []Action{Delay}},
	{Trigger, 25, weights{2, 2, 0, 0}, lossyActions},
	{Abort, 12, weights{2, 3, 0, 0}, lossyActions},
	{Ack, 60, weights{4, 4, 2, 1}, lossyActions},
	{Report, 15, weights{2, 2, 0, 0}, lossyActions},
	{Command, 25, weights{2, 2, 0, 0}, orderedActions},
	{Event, 80, weights{2, 2, 0, 0}, orderedActions},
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
func Plan(seed uint64, focus Focus) Schedule {
	r := rand.New(rand.NewPCG(seed, 0))
	s := Schedule{
		Seed: seed,
		Checkpoints: checkpoint.Config{
			Interval:          time.Duration(2+r.IntN(10)) * time.Millisecond,
			Timeout:           time.Duration(20+r.IntN(50)) * time.Millisecond,
			TolerableFailures: oneOf(r, checkpoint.NoFailures, 3, 3, 100),
			Retain:            1 + r.IntN(3),
		},
		Pace:       time.Millisecond,
		Latency:    oneOf(r, 0, 0, 300*time.Microsecond, time.Millisecond),
		Remote:     r.IntN(2) == 0,
		Thresholds: randomThresholds(r),
		Starts:     []Start{randomStart(r, focus)},
		Faults:     randomFaults(r, focus),
	}
	for i := range 5 {
		s.Starts = append(s.Starts, nextStart(r, s.Starts[i], focus))
	}
	if focus == State {
		s.Checkpoints.Interval = time.Duration(3+r.IntN(5)) * time.Millisecond
		s.Checkpoints.TolerableFailures = 100
		s.Latency = oneOf(r, 500*time.Microsecond, 2*time.Millisecond, 3*time.Millisecond)
		if r.IntN(3) > 0 {
			s.Thresholds.SmallOverlay, s.Thresholds.MaxRepeat = 0, 1 // nearly every checkpoint flushes
		}
	}
	if focus == Commits {
		s.Checkpoints.Interval = time.Duration(2+r.IntN(4)) * time.Millisecond
		s.Checkpoints.TolerableFailures = 100
	}
	return s
}

func randomFaults(r *rand.Rand, focus Focus) (faults []Fault) {
	var weighted []target
	for _, t := range targets {
		for range t.weights[focus] {
			weighted = append(weighted, t)
		}
	}
	for range 5 + r.IntN(13) {
		t := oneOf(r, weighted...)
		f := t.randomFault(r, 2*t.reach)
		if slices.ContainsFunc(faults, func(o Fault) bool { return o.At == f.At && o.N == f.N }) {
			continue
		}
		faults = append(faults, f)
		// By chance alone, a fault would seldom strike while the job gets over another.
		if r.IntN(4) == 0 || focus == Commits && r.IntN(2) == 0 {
			t = oneOf(r, weighted...)
			f = t.randomFault(r, 1+t.reach/20)
			f.Follows = true
			faults = append(faults, f)
		}
	}
	return faults
}

// randomFault returns one that strikes the nth time at the latest, and more likely early.
func (t target) randomFault(r *rand.Rand, n int) Fault {
	return Fault{
		Kind:        Kind{t.at, oneOf(r, t.actions...)},
		N:           1 + r.IntN(1+r.IntN(n)),
		Wait:        time.Duration(1+r.IntN(oneOf(r, 10, 30, 100))) * time.Millisecond,
		Parallelism: 1 + r.IntN(7),
	}
}

func randomStart(r *rand.Rand, focus Focus) Start {
	s := Start{
		Parallelism:    oneOf(r, 1, 2, 2, 3, 3, 4, 1+r.IntN(7)),
		MaxParallelism: oneOf(r, 7, 8, 12, 31, 128),
		Unchained:      r.IntN(5) == 0,
		Backend:        randomBackend(r, 8, 2, 3, 1),
		// With the least, all state is on disk. With the most, only checkpoints write there.
		StateMemory: oneOf[int64](r, 1, 4<<10, 32<<10, 128<<10, 16<<20),
		Alignment:   oneOf(r, checkpoint.Aligned, checkpoint.Unaligned, checkpoint.Auto),
		Batch:       1 + r.IntN(oneOf(r, 4, 16)),
		QueueWait:   oneOf(r, 0, time.Millisecond, 10*time.Millisecond, fault.None{}.QueueWait()),
		Workers:     oneOf(r, 1, 1, 2, 3),
		Slots:       oneOf(r, 1, 1, 2, 4),
		Survives:    oneOf(r, 0, 0, 50, 100),
	}
	if focus == State {
		s.Parallelism = oneOf(r, 1, 1, 2, 2, 3)
		s.MaxParallelism = oneOf(r, s.Parallelism, 3, 4, 7)
		s.Backend = randomBackend(r, 4, 5, 6, 1)
		s.StateMemory = oneOf[int64](r, 1, 16<<10, 64<<10, 128<<10, 256<<10, 16<<20)
		s.Batch = 4 + r.IntN(12)
	}
	if focus == Commits {
		s.Backend = randomBackend(r, 6, 1, 1, 0)
		s.Batch = 1 + r.IntN(4)
	}
	if s.Backend == Pebble {
		s.Parallelism = min(s.Parallelism, 1+r.IntN(3)) // each subtask opens a database
	}
	return s
}

// nextStart often stays close to the last one. A restore with the same layout adopts the
// backend's files, and one with nearly the same must not.
func nextStart(r *rand.Rand, last Start, focus Focus) Start {
	s := last
	switch r.IntN(8) {
	case 0, 1:
	case 2:
		s.MaxParallelism++
	case 3:
		// The first subtask keeps the numbers of its key groups, but not their keys.
		if s.Parallelism <= 2 {
			s.Parallelism = 2 * s.Parallelism
			s.MaxParallelism = 2 * s.MaxParallelism
		}
	case 4:
		s.Parallelism = min(1+r.IntN(3), s.MaxParallelism)
	default:
		s = randomStart(r, focus)
	}
	return s
}

// randomBackend chooses by the given weights.
func randomBackend(r *rand.Rand, own, journal, hashstore, pebble int) Backend {
	switch n := r.IntN(own + journal + hashstore + pebble); {
	case n < own:
		return OwnBackend
	case n < own+journal:
		return Journal
	case n < own+journal+hashstore:
		return Hashstore
	default:
		return Pebble
	}
}

// randomThresholds lowers most thresholds, each by itself, so that one crossing does
// not always hide what would happen without it.
func randomThresholds(r *rand.Rand) *threshold.Set {
	s := threshold.Default()
	lower(r, &s.MinRewrite, 0, 0, 16, 64)
	lower(r, &s.MaxChain, 2, 5, 20)
	lower(r, &s.JoinPage, 1, 2, 3)
	lower(r, &s.ChunkBits, 1, 2, 3)
	lower(r, &s.MinDead, 1, 2, 3)
	lower(r, &s.WarmFrom, 0, 0, 1<<10)
	lower(r, &s.TrimPeriod, 1, 3, 8)
	lower(r, &s.Overdraft, 0, 0, 5)
	lower(r, &s.SpareMisses, 2, 4, 8)
	lower(r, &s.TimerPage, 1, 2, 5)
	lower(r, &s.HeapSlack, 0, 0, 4)
	lower(r, &s.MapPage, 1, 2, 3)
	lower(r, &s.SmallOverlay, 0, 0, 0, 512)
	lower(r, &s.MaxRepeat, 1, 1, 2)
	lower(r, &s.WriteChunk, 32, 128, 512)
	lower(r, &s.FileBlock, 1, 64, 512)
	lower(r, &s.SpillBlock, 1, 32, 128)
	lower(r, &s.BulkyTxns, 1, 16, 64)
	lower(r, &s.Hashstore.Bucket, 1, 32, 128)
	lower(r, &s.Hashstore.MaxRuns, 2, 3, 6)
	lower(r, &s.Hashstore.SmallRun, 64, 256, 1<<10)
	lower(r, &s.Hashstore.Segment, s.Hashstore.SmallRun, 4*s.Hashstore.SmallRun)
	lower(r, &s.Hashstore.SmallSegments, 2, 4)
	lower(r, &s.Hashstore.Block, 16, 64, 512)
	lower(r, &s.Hashstore.Mapped, true, false)
	lower(r, &s.Pebble.MaxMemTable, 8<<10, 16<<10, 32<<10)
	lower(r, &s.Pebble.Block, 64, 256, 1<<10)
	lower(r, &s.Pebble.Table, 8<<10, 32<<10, 64<<10)
	lower(r, &s.Pebble.L0Compaction, 2, 4, 8)
	lower(r, &s.Pebble.MaxSublevels, 1, 2, 3)
	lower(r, &s.WalkedSlices, 1, 2)
	lower(r, &s.InlineWindows, 1, 1, 2)
	lower(r, &s.DeferredKeys, 1, 2, 8)
	s.PartialKeys = min(s.PartialKeys, s.DeferredKeys)
	return &s
}

// lower sets a threshold to one of some values, or now and then leaves it.
func lower[T any](r *rand.Rand, threshold *T, values ...T) {
	*threshold = oneOf(r, slices.Concat(values, values, []T{*threshold})...)
}

func oneOf[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }
