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
	s.Latest.Commit, s.History = d, slices.Clone(s.History)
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
		s.Failed, s.FailedBy = s.Failed+1, by
	} else {
		s.Completed++
		s.Latest = r
	}
	s.History = slices.Concat(s.History[max(0, len(s.History)-historySize+1):], []checkpoint.Report{r})
	return s
}
