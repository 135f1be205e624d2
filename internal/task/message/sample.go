package message

import (
	"time"

	"github.com/weir/weir/internal/checkpoint/snapshot"
)

// An Activity is what a task spends its time on.
type Activity uint8

// The activities.
const (
	Busy    Activity = iota // also while it waits for its own async calls
	Idle                    // it has no input
	Blocked                 // by what comes after it
)

// A Sample is what an attempt at a task has measured. Workers give one when asked, so a
// task that is stuck has one too.
type Sample struct {
	Total [3]time.Duration // by Activity
	// Recent are shares of the last few seconds, in which Rate records came each second.
	Recent    [3]float64
	Rate      float64
	Operators []OperatorSample // in the order of the vertex

	// The rest is about the checkpoint that was asked for. Awaited is the sender with the most
	// elements Queued, of those whose barrier has not had its turn.
	Timing  Timing
	Awaited *TaskID
	Queued  int
}

// An OperatorSample is one operator's part of a [Sample].
type OperatorSample struct {
	In, Out   int64
	Counts    snapshot.Counts
	Watermark int64
	// Share is that of the task's recent busy time.
	Share float64
	Gauges
	Readings []Reading
}

// Gauges are the figures that take some work to get.
type Gauges struct {
	StateMemory, StateStored int64
	CacheHits, CacheMisses   int64
	// Unread is the number of records that a source has yet to read, if that is known.
	Unread      int64
	KnowsUnread bool
}

// A Reading is that of one of a user's metrics.
type Reading struct {
	Name, Kind string
	Value      float64 // of a histogram, the sum
	Bounds     []float64
	Counts     []uint64 // one more than Bounds
}

// Timing says when a task reached the steps of a checkpoint; zero if it has not.
type Timing struct {
	Barrier  time.Time // the first had its turn
	Snapshot time.Time // began
	Taken    time.Time
	Stored   time.Time
}
