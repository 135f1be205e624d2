package checkpoint

import (
	"slices"
	"time"
)

// historySize bounds [Stats.History].
const historySize = 100

// Stats describe the checkpoints of one run of a job, across its restarts.
type Stats struct {
	Completed, Failed int
	// Latest is the newest complete checkpoint; its ID is zero if there is none.
	Latest Record
	// History holds the last 100 that have ended, oldest first.
	History []Record
}

// A Record describes one checkpoint that has ended.
type Record struct {
	ID      ID
	Started time.Time
	// Acknowledged is the time until all tasks had stored their parts; zero if
	// they did not.
	Acknowledged time.Duration
	// Duration is the time until it was complete, or failed.
	Duration time.Duration
	// Size is the number of bytes of keyed state and queued records, and Uploaded
	// how many of them no earlier checkpoint had.
	Size, Uploaded int64
	// InFlight is the number of queued records that its barriers overtook.
	InFlight int
	// Transactions is the number that sinks commit with it.
	Transactions int
	// Err is why it failed, or nil.
	Err error
}

// With returns the statistics with one more checkpoint. s is not changed.
func (s Stats) With(r Record) Stats {
	if r.Err != nil {
		s.Failed++
	} else {
		s.Completed++
		s.Latest = r
	}
	s.History = slices.Concat(s.History[max(0, len(s.History)-historySize+1):], []Record{r})
	return s
}
