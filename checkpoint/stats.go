package checkpoint

import (
	"context"
	"errors"
	"time"
)

// Stats describe the checkpoints of one run of a job, across its restarts.
type Stats struct {
	Completed, Failed int
	// FailedBy divides those that have failed by their reason.
	FailedBy map[Reason]int
	// Latest is the newest complete checkpoint; its ID is zero if there is none.
	Latest Report
	// History holds the last 100 that have ended, oldest first.
	History []Report
}

// A Report describes one checkpoint that has ended.
type Report struct {
	ID      ID
	Started time.Time
	// Acknowledged is the time until all tasks had stored their parts; zero if
	// they did not.
	Acknowledged time.Duration
	// Duration is the time until it was complete, or failed.
	Duration time.Duration
	// Commit is the time that the sinks then took. It is zero until they have.
	Commit time.Duration
	// Size is the number of bytes of keyed state and queued records, and Uploaded
	// how many of them no earlier checkpoint had.
	Size, Uploaded int64
	// InFlight is the number of queued records that its barriers overtook.
	InFlight int
	// Transactions is the number that sinks commit with it.
	Transactions int
	// Err is why it failed, or nil.
	Err error
	// Tasks are those that had stored their parts, in the order of the execution graph.
	Tasks []TaskReport
}

// Pause returns the longest time that a task stood still for the checkpoint, which is the
// longest [TaskReport.Snapshot].
func (r Report) Pause() time.Duration {
	var longest time.Duration
	for _, t := range r.Tasks {
		longest = max(longest, t.Snapshot)
	}
	return longest
}

// A TaskReport divides the time that one task took over a checkpoint, in this order.
type TaskReport struct {
	Vertex  string
	Subtask int
	// Delay is until the first barrier had its turn, and Alignment until all had.
	Delay, Alignment time.Duration
	// Snapshot is the task's own pause. Upload runs beside it.
	Snapshot, Upload time.Duration
}

// A Reason is a kind of failure of a checkpoint.
type Reason string

// The reasons.
const (
	TimedOut  Reason = "timeout"
	Abandoned Reason = "abandoned" // tasks ended meanwhile
	NotStored Reason = "storage"
)

// Reason returns why the checkpoint has failed, or "".
func (r Report) Reason() Reason {
	switch {
	case r.Err == nil:
		return ""
	case errors.Is(r.Err, ErrAbandoned):
		return Abandoned
	case errors.Is(r.Err, ErrTimeout) || errors.Is(r.Err, context.DeadlineExceeded):
		return TimedOut
	}
	return NotStored
}
