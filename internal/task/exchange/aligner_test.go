package exchange

import (
	"testing"

	"github.com/weir/weir/internal/checkpoint/snapshot"
)

func TestAligner(t *testing.T) {
	type event struct {
		do   func(*Aligner, snapshot.ID) Step
		seq  uint64
		want Step
	}
	barrier, abort := (*Aligner).Barrier, (*Aligner).Abort
	none, block, release := Step{}, Step{Block: true}, Step{Release: true}
	take, switchOver := Step{Release: true, Snapshot: true}, Step{Release: true, Block: true}
	for name, c := range map[string]struct {
		channels int
		events   []event
	}{
		"one channel never waits":  {1, []event{{barrier, 1, take}, {barrier, 2, take}}},
		"waits for all channels":   {3, []event{{barrier, 1, block}, {barrier, 1, block}, {barrier, 1, take}, {barrier, 2, block}}},
		"abort before barriers":    {2, []event{{abort, 1, none}, {barrier, 1, none}, {barrier, 1, none}, {barrier, 2, block}}},
		"abort among barriers":     {2, []event{{barrier, 1, block}, {abort, 1, release}, {barrier, 1, none}, {barrier, 2, block}, {barrier, 2, take}}},
		"abort after barriers":     {1, []event{{barrier, 1, take}, {abort, 1, none}, {barrier, 2, take}}},
		"abort of an older one":    {2, []event{{barrier, 2, block}, {abort, 1, none}, {barrier, 2, take}}},
		"abort of a newer one":     {2, []event{{barrier, 1, block}, {abort, 2, release}, {barrier, 1, none}, {barrier, 2, none}}},
		"aborts out of order":      {1, []event{{abort, 2, none}, {abort, 1, none}, {barrier, 2, none}}},
		"newer barrier takes over": {2, []event{{barrier, 1, block}, {barrier, 2, switchOver}, {barrier, 2, take}}},
		"older barrier is dropped": {2, []event{{barrier, 2, block}, {barrier, 1, none}, {barrier, 2, take}}},
	} {
		t.Run(name, func(t *testing.T) {
			a := NewAligner(c.channels)
			for i, e := range c.events {
				if got := e.do(a, snapshot.ID{Epoch: 1, Seq: e.seq}); got != e.want {
					t.Fatalf("event %d: got %+v, want %+v", i, got, e.want)
				}
			}
		})
	}
}
