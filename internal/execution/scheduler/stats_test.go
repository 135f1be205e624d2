package scheduler

import (
	"testing"

	"github.com/weir/weir/checkpoint"
)

func TestStatsKeepABoundedHistoryAndNeverChange(t *testing.T) {
	var s, early checkpoint.Stats
	for seq := range uint64(2 * historySize) {
		r := checkpoint.Report{ID: checkpoint.ID{Epoch: 1, Seq: seq}}
		if seq%4 == 3 {
			r.Err = checkpoint.ErrTimeout
		}
		s = withReport(s, r)
		if seq == historySize-1 {
			early = s
		}
	}
	if s.Completed != 150 || s.Failed != 50 || s.Latest.ID.Seq != 198 {
		t.Errorf("got %d completed, %d failed and %v as the latest", s.Completed, s.Failed, s.Latest.ID)
	}
	if len(s.History) != historySize || s.History[0].ID.Seq != historySize || early.History[0].ID.Seq != 0 {
		t.Errorf("the history has %d from %v; an earlier one starts at %v", len(s.History), s.History[0].ID, early.History[0].ID)
	}
}
