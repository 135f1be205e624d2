package message

import (
	"time"

	"github.com/weir/weir/internal/checkpoint/snapshot"
)

// An Activity is what a task spends its time on.
type Activity uint8

// The activities.
const (
	// Busy includes waiting for the task's own asynchronous calls.
	Busy Activity = iota
	// Idle is waiting for input.
	Idle
	// Blocked is waiting for the tasks downstream, that is, back-pressure.
	Blocked
)

// A Sample is what an attempt at a task has measured. Workers give one when asked, so a
// task that is stuck has one too.
type Sample struct {
	// Total is the time spent on each [Activity].
	Total [3]time.Duration
	// Recent is the share of each activity in the last few seconds, and Rate is the records
	// received per second in that time.
	Recent [3]float64
	Rate   float64
	// Operators are in the order of the vertex's nodes.
	Operators []OperatorSample

	// The remaining fields describe the checkpoint that was asked about. Of the senders whose
	// barrier the task has not read yet, Awaited is the one with the longest queue, and Queued is
	// the length of that queue.
	Timing  Timing
	Awaited *TaskID
	Queued  int
}

// An OperatorSample is one operator's part of a [Sample].
type OperatorSample struct {
	In, Out   int64
	Counts    snapshot.Counts
	Watermark int64
	// Share is the operator's share of the task's recent busy time.
	Share float64
	Gauges
	Readings []Reading
}

// Gauges are the figures that are too costly to update for each record.
type Gauges struct {
	StateMemory, StateStored int64
	StateDownloading         int64
	CacheHits, CacheMisses   int64
	// Unread is the number of records that a source has yet to read, if that is known.
	Unread      int64
	KnowsUnread bool
	// AwaitsWatermark says that the operator has a window or a timer that only event time can fire.
	AwaitsWatermark bool
}

// A Reading is the value of one of a user's metrics.
type Reading struct {
	Name, Kind string
	// Value is the sum of the observations for a histogram.
	Value float64
	// Bounds and Counts are a histogram's buckets. The last count is that of the values above all
	// bounds.
	Bounds []float64
	Counts []uint64
}

// Timing says when a task reached each step of a checkpoint. A step that it has not reached has the
// zero time.
type Timing struct {
	Barrier  time.Time // The task read the first barrier.
	Snapshot time.Time // The snapshot began.
	Taken    time.Time // The snapshot ended, and the upload began.
	Stored   time.Time // The upload ended.
}
