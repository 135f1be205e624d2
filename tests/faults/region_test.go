package faults

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/execution"
	"github.com/weir/weir/restart"
)

// startLanes starts three subtasks that copy events, and so are three regions if
// their sink allows. Each event passes the point "event ID".
func (r *rig) startLanes(sink weir.Sink[row, int]) *weir.Handle {
	r.cfg.Parallelism = 3
	r.in.limit.Store(100)
	job := weir.NewJob("lanes", r.cfg)
	weir.To(weir.TryMap(r.events(job, "in", r.in), func(e event) (row, error) { return copyOf(e), r.pass(fmt.Sprint("event ", e.ID)) }), "copies", sink)
	h := r.start(job)
	settle()
	return h
}

func (r *rig) wantCopies(h *weir.Handle) execution.Status {
	r.Helper()
	r.in.limit.Store(1 << 30)
	r.must(h.Wait())
	var want []row
	for _, e := range r.in.all() {
		want = append(want, copyOf(e))
	}
	r.wantRows(want)
	equal(r, "unsettled transactions", r.copies.unsettled(), 0)
	status := h.Status()
	equal(r, "records counted", status.Operators[0].Read, int64(len(want)))
	return status
}

func restarted(s execution.Status) (n int) {
	for _, a := range s.Attempts {
		n += min(a.Number-1, 1)
	}
	return n
}

func TestOnlyTheFailedRegionRestarts(t *testing.T) {
	simulate(t, func(r *rig) {
		h := r.startLanes(divisible{r.copies})
		r.checkpoint(h)
		// A failed checkpoint leaves every subtask with a prepared transaction.
		r.advance(200)
		r.on("create checkpoints", nth(1, fail))
		_, err := h.Checkpoint(r.Context())
		r.wantError(err, errInjected)

		r.on("event 250", nth(1, func() error { panic("boom") }))
		r.advance(300)
		equal(r, "transactions spared", r.copies.unsettled(), 2)
		status := r.wantCopies(h)
		equal(r, "subtasks restarted", restarted(status), 1)
		equal(r, "events read again", r.in.read.Load()-3*length, 151)
		equal(r, "restarts", status.Restarts, 1)
		equal(r, "tasks of the failure", status.Failures[0].Tasks, 1)
		r.wantError(status.Failures[0].Err, nil, "map (subtask", "boom", "region_test.go")
	})
}

func TestSinkThatRecoversAsAWholeJoinsItsRegions(t *testing.T) {
	simulate(t, func(r *rig) {
		h := r.startLanes(r.copies)
		r.on("event 150", nth(1, fail))
		equal(r, "subtasks restarted", restarted(r.wantCopies(h)), 3)
	})
}

func TestRegionGivesBackTheSplitsThatItHasFinishedSinceTheCheckpoint(t *testing.T) {
	simulate(t, func(r *rig) {
		r.in = newFeed(r.hooks, 30, 100, 10)
		r.in.burst = 20
		var events atomic.Int64
		r.on("write", func() error {
			if n := events.Add(1); n == 1500 || n == 2500 {
				return errInjected
			}
			return nil
		})
		status := r.wantCopies(r.startLanes(divisible{r.copies}))
		equal(r, "restarts", status.Restarts, 2)
		equal(r, "tasks of the failure", status.Failures[1].Tasks, 1)
	})
}

func TestRegionsThatFailTogetherCountAsOneRestart(t *testing.T) {
	for regions := 2; regions <= 3; regions++ {
		simulate(t, func(r *rig) {
			r.cfg.Restart = restart.FixedDelay{Attempts: 1, Delay: 10 * time.Second}
			h := r.startLanes(divisible{r.copies})
			for split := range regions {
				r.on(fmt.Sprint("event ", split*length+150), nth(1, fail))
			}
			status := r.wantCopies(h)
			equal(r, "subtasks restarted", restarted(status), regions)
			equal(r, "restarts", status.Restarts, 1)
		})
	}
}

func TestCheckpointThatOnlySeemedToFailRestartsAllRegions(t *testing.T) {
	simulate(t, func(r *rig) {
		h := r.startLanes(divisible{r.copies})
		r.on("created checkpoints", nth(1, fail))
		_, err := h.Checkpoint(r.Context())
		r.wantError(err, errInjected)
		r.on("event 150", nth(1, fail))
		status := r.wantCopies(h)
		equal(r, "subtasks restarted", restarted(status), 3)
		equal(r, "restarts", status.Restarts, 1)
	})
}

func TestFailureInOnePipelineLeavesAnotherAlone(t *testing.T) {
	simulate(t, func(r *rig) {
		other, out := newFeed(new(hooks), 2, length, 5), newLedger(r.T, new(hooks))
		other.limit.Store(50)
		r.in.limit.Store(100)
		job := weir.NewJob("two", r.cfg)
		r.build(r.events(job, "in", r.in))
		weir.To(weir.Map(r.events(job, "other", other), copyOf), "out", out)
		h := r.start(job)
		settle()
		r.checkpoint(h)
		r.on("process", nth(50, fail))
		r.advance(200)
		other.limit.Store(length)

		for _, a := range r.complete(h).Attempts {
			equal(r, a.Vertex+" has restarted", a.Number > 1, !strings.HasPrefix(a.Vertex, "other"))
		}
		equal(r, "starts of the other sink", len(out.starts), 1)
		equal(r, "its rows", len(out.visible()), 2*length)
	})
}

func TestTaskAndCommitThatFailTogetherCountAsOneRestart(t *testing.T) {
	simulate(t, func(r *rig) {
		r.cfg.Restart = restart.FixedDelay{Attempts: 1, Delay: 10 * time.Second}
		r.cfg.Checkpoints.Interval = 2 * time.Second
		h := r.startLanes(divisible{r.copies})
		r.on("commit", nth(1, func() error {
			r.on("write", nth(1, fail))
			r.advance(200)
			return errInjected
		}))
		time.Sleep(time.Minute)
		equal(r, "restarts", r.wantCopies(h).Restarts, 1)
	})
}

func TestStopThatCutsARestartShortIsNoSuccess(t *testing.T) {
	simulate(t, func(r *rig) {
		r.cfg.Restart = restart.FixedDelay{Attempts: 1, Delay: 10 * time.Second}
		h := r.startLanes(divisible{r.copies})
		r.on("created checkpoints", nth(1, fail))
		_, err := h.Checkpoint(r.Context())
		r.wantError(err, errInjected)
		r.on("event 150", nth(1, fail))
		r.advance(200)
		r.wantError(h.Stop(), errInjected, "stopped while restarting")
		r.must(r.startLanes(divisible{r.copies}).Stop())
		equal(r, "rows", len(r.copies.visible()), 300)
	})
}
