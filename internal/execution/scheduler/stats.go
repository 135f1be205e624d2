package scheduler

import (
	"maps"
	"slices"
	"time"

	"github.com/weir/weir/checkpoint"
)

// historySize bounds [checkpoint.Stats.History].
const historySize = 100

// withCommit returns the statistics with the commit time of the latest checkpoint.
func withCommit(s checkpoint.Stats, d time.Duration) checkpoint.Stats {
	s.Latest.Commit = d
	s.History = slices.Clone(s.History)
	if i := slices.IndexFunc(s.History, func(r checkpoint.Report) bool { return r.ID == s.Latest.ID }); i >= 0 {
		s.History[i].Commit = d
	}
	return s
}

// withReport returns the statistics with one more checkpoint. s is not changed.
func withReport(s checkpoint.Stats, r checkpoint.Report) checkpoint.Stats {
	if r.Err != nil {
		by := map[checkpoint.Reason]int{}
		maps.Copy(by, s.FailedBy)
		by[r.Reason()]++
		s.FailedBy = by
		s.Failed++
	} else {
		s.Completed++
		s.Latest = r
	}
	s.History = appendBounded(s.History, r, historySize)
	return s
}

// appendBounded returns a new slice with item at its end, and without the oldest beyond limit.
func appendBounded[T any](history []T, item T, limit int) []T {
	return slices.Concat(history[max(0, len(history)-limit+1):], []T{item})
}
