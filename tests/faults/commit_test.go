package faults

import (
	"slices"
	"testing"
	"time"

	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/execution"
	"github.com/weir/weir/internal/checkpoint/snapshot"
)

// The ledger checks that commits come in order, and only once.
func TestCommitCoversAllFailedCheckpointsBeforeIt(t *testing.T) {
	for _, name := range []string{"by the next checkpoint", "by a restore"} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(r *rig) {
				h := r.startAt(0)
				for i, point := range []string{"create data", "created checkpoints", "create checkpoints"} {
					r.on(point, nth(1, fail))
					r.advance(50 * (i + 1))
					_, err := h.Checkpoint(r.Context())
					r.wantError(err, errInjected)
				}
				r.wantRows(nil)
				r.advance(200)
				if name == "by a restore" {
					r.on("commit", nth(3, fail))
				}
				r.checkpoint(h)
				equal(r, "rows copied", len(r.copies.visible()), 3*200)
				equal(r, "oldest commit", r.copies.committed[0].Checkpoint, checkpoint.ID{Epoch: 1, Seq: 1})
				equal(r, "restore had commits to make", r.copies.recovered+r.results.recovered > 0, name == "by a restore")
				r.complete(h)
			})
		})
	}
}

func TestBoundedJobSucceedsOnlyAfterItsTailIsCommitted(t *testing.T) {
	simulate(t, func(r *rig) {
		r.in = newFeed(r.hooks, 1, 10, 3)
		committing, release := r.hold("commit")
		h := r.start(r.job())
		<-committing
		time.Sleep(time.Minute)
		equal(r, "state", h.Status().State, execution.Running)
		release()
		equal(r, "state", r.complete(h).State, execution.Finished)
	})
}

func TestCrashAtEachStepOfFinishingAddsNothing(t *testing.T) {
	for step, crashed := 1, true; crashed && !t.Failed(); step++ {
		crashed = false
		simulate(t, func(r *rig) {
			r.in = newFeed(r.hooks, 1, 10, 3)
			crash := nth(step, func() error {
				r.dead.Store(true)
				return errCrash
			})
			for _, p := range killPoints {
				r.on(p.name, crash)
			}
			if _, err := r.run(); err == nil {
				r.wantExact()
			}
			crashed = r.dead.Swap(false)
			r.heal()
			r.finish()
			read := r.in.read.Load()
			r.finish()
			equal(r, "records read after the end", r.in.read.Load(), read)
			r.wantTidy()
			if !crashed && step < 50 {
				r.Errorf("the job has only %d steps", step)
			}
		})
	}
}

func TestNewInputAfterTheEndIsRefused(t *testing.T) {
	simulate(t, func(r *rig) {
		r.on("commit", func() error { return errCrash })
		_, err := r.run()
		r.wantError(err, errCrash)
		r.heal()

		old := r.in.splits
		r.in.splits = slices.Concat(old, [][]event{{{ID: -1}}})
		status, err := r.run()
		r.wantError(err, nil, "new input (3)")
		equal(r, "restarts", status.Restarts, 0)
		r.in.splits = old
		r.wantExact() // the commits were finished all the same
		r.finish()
	})
}

func TestRestartThatFindsTheJobFinishedStillCleansUp(t *testing.T) {
	simulate(t, func(r *rig) {
		r.cfg.Checkpoints.Retain = 1
		h := r.startAt(100)
		first := r.checkpoint(h)
		r.on("commit", nth(1, fail))
		equal(r, "restarts", r.complete(h).Restarts, 1)
		names, err := r.objects.List(r.Context(), snapshot.DataFolder)
		r.must(err)
		for _, name := range names {
			id, _ := snapshot.WrittenFor(name)
			equal(r, name+" is of the first checkpoint", id == first, false)
		}
	})
}
