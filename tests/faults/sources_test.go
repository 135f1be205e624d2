package faults

import (
	"fmt"
	"io"
	"slices"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/execution"
)

func TestCheckpointsGoOnWhenSpareReadersHaveFinished(t *testing.T) {
	simulate(t, func(r *rig) {
		r.cfg.Parallelism, r.in = 8, newFeed(r.hooks, 2, length, 200)
		h := r.startAt(100)
		finished := slices.DeleteFunc(slices.Clone(h.Status().Attempts), func(a execution.Attempt) bool { return a.State != execution.Finished })
		equal(r, "finished tasks", len(finished), 6)
		r.checkpoint(h)
		equal(r, "rows copied", len(r.copies.visible()), 2*100)
		r.complete(h)
	})
}

func TestSourceThatEndsAroundABarrierIsNotReadAgain(t *testing.T) {
	for _, when := range []string{"before", "during", "after"} {
		t.Run(when+" alignment", func(t *testing.T) {
			simulate(t, func(r *rig) {
				short := newFeed(new(hooks), 2, 20, 200)
				short.limit.Store(10)
				endShortIf := func(now string) {
					if now == when {
						short.limit.Store(20)
					}
					settle()
				}
				job := func() *weir.Job {
					job := weir.NewJob("two sources", r.cfg)
					r.build(r.events(job, "in", r.in).Union(r.events(job, "short", short)))
					return job
				}
				r.in.limit.Store(100)
				h := r.start(job())
				endShortIf("before")

				// A task that is stuck in its reader sends no barrier.
				reading, release := r.hold("read")
				r.in.limit.Store(200)
				<-reading
				taken := make(chan error)
				go func() {
					_, err := h.Checkpoint(r.Context())
					taken <- err
				}()
				settle()
				endShortIf("during")
				release()
				r.must(<-taken)
				endShortIf("after")
				// The second of these no longer hears of the finished splits from their tasks.
				r.checkpoint(h)
				r.checkpoint(h)
				r.crash(h)

				r.cfg.Parallelism = 5
				r.in.limit.Store(length)
				r.must(job().Run(r.Context()))
				equal(r, "records read from the short source", short.read.Load(), 2*20)
				r.wantRows(model(slices.Concat(slices.Concat(r.in.splits, short.splits)...)))
			})
		})
	}
}

// Listings, assignments, ends of splits and barriers all fall on the same ticks,
// and the job crashes right after each checkpoint in turn.
func TestEverySplitIsInEveryCheckpointOnce(t *testing.T) {
	for n, crashed := 2, true; crashed && !t.Failed(); n++ {
		simulate(t, func(r *rig) {
			r.in = newFeed(r.hooks, 10, 6, 5)
			r.in.burst, r.in.listEvery = 1, time.Millisecond
			for _, split := range r.in.splits {
				for i := range split {
					split[i].Time = time.UnixMilli(0) // a split that is found late must not be late
				}
			}
			r.cfg.Checkpoints.Interval = time.Millisecond
			r.on("created checkpoints", nth(n, func() error {
				r.dead.Store(true)
				return errCrash
			}))
			_, _ = r.run() // it fails, unless it has fewer checkpoints
			crashed = r.dead.Swap(false)
			if !crashed && n < len(r.in.splits) {
				r.Errorf("the job takes only %d checkpoints", n)
			}
			r.heal()
			r.cfg.Parallelism = 1 + n%4
			equal(r, "records read", r.finish().Operators[0].Read, 10*6)
		})
	}
}

func TestErrorThatWrapsEOFDoesNotEndASplit(t *testing.T) {
	simulate(t, func(r *rig) {
		r.on("read", nth(100, func() error { return fmt.Errorf("connection dropped: %w", io.EOF) }))
		equal(r, "restarts", r.finish().Restarts, 1)
	})
}
