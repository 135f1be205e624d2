package faults

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/weir/weir"
	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/execution"
	"github.com/weir/weir/restart"
)

func TestLastingFaultEndsTheJobWithItsCause(t *testing.T) {
	for _, point := range []string{"list", "read", "process", "prepare", "commit", "recover", "create data", "create epochs"} {
		t.Run(point, func(t *testing.T) {
			for restarts, cause := range map[int]error{5: errInjected, 0: restart.Permanent(errInjected)} {
				simulate(t, func(r *rig) {
					r.cfg.Restart = restart.Default() // if it is named, it goes for storage too
					r.on(point, func() error { return cause })
					if point == "commit" {
						r.on("commit", func() error {
							r.on("recover", func() error { return cause })
							return cause
						})
					}
					status, err := r.run()
					r.wantError(err, errInjected)
					r.wantError(status.Err, err)
					equal(r, "state", status.State, execution.Failed)
					equal(r, "restarts", status.Restarts, restarts)
					r.wantRows(nil)
				})
			}
		})
	}
}

func TestFunctionThatExitsItsGoroutineFailsTheTask(t *testing.T) {
	simulate(t, func(r *rig) {
		r.on("process", nth(10, func() error {
			runtime.Goexit()
			return nil
		}))
		equal(r, "restarts", r.finish().Restarts, 1)
	})
}

func TestCancelTakesALastCheckpointAndFiresNoWindows(t *testing.T) {
	simulate(t, func(r *rig) {
		const position = 10 // within the first window
		r.in.limit.Store(position)
		ctx, cancel := context.WithCancel(r.Context())
		time.AfterFunc(time.Second, cancel)
		equal(r, "error", r.job().Run(ctx), context.Canceled)

		var read []event
		for _, split := range r.in.splits {
			read = append(read, split[:position]...)
		}
		r.wantRows(slices.DeleteFunc(model(read), func(x row) bool { return x.Kind == "window" }))
		r.finish()
		equal(r, "records read in both runs", r.in.read.Load(), 3*length)
	})
}

func TestStopAtAnyMomentCanBeResumed(t *testing.T) {
	simulate(t, func(r *rig) {
		r.in.burst, r.cfg.Checkpoints.Interval = 8, 3*time.Millisecond
		for wait := time.Duration(0); ; wait += time.Millisecond {
			h := r.start(r.job())
			time.Sleep(wait)
			r.must(h.Stop())
			equal(r, "rows copied", int64(len(r.copies.visible())), r.in.read.Load())
			if h.Status().State == execution.Finished {
				break
			}
		}
		r.wantExact()
	})
}

// stuckCommit is a ledger whose commits wait for their context.
type stuckCommit struct{ *ledger }

func (stuckCommit) Commit(ctx context.Context, _ []weir.Txn[int]) error {
	<-ctx.Done()
	return ctx.Err()
}

func TestStopGivesUpAfterTheGracePeriod(t *testing.T) {
	// The listener keeps the scheduler busy, so that it finds the end of the period
	// and the error of the commit that was cut off together, in either order.
	for range 20 {
		simulate(t, func(r *rig) {
			r.cfg.StopGrace = 7 * time.Second
			r.cfg.Listeners = []execution.Listener{func(s execution.Status) {
				if s.State == execution.Stopping {
					time.Sleep(r.cfg.StopGrace + time.Millisecond)
				}
			}}
			job := weir.NewJob("stuck", r.cfg)
			weir.To(weir.Map(weir.From(job, "in", r.in), copyOf), "copies", stuckCommit{r.copies})
			r.in.limit.Store(10)
			h := r.start(job)
			settle()
			go func() { _, _ = h.Checkpoint(r.Context()) }()
			settle()
			asked := time.Now()
			err := h.Stop()
			r.wantError(err, nil, "grace period of 7s")
			equal(r, "passes for a cancellation", errors.Is(err, context.Canceled), false)
			equal(r, "time to stop", time.Since(asked).Truncate(time.Second), r.cfg.StopGrace)
			equal(r, "state", h.Status().State, execution.Failed)
		})
	}
}

func TestStatusFollowsTheJob(t *testing.T) {
	simulate(t, func(r *rig) {
		var states []execution.State
		r.cfg.Listeners = []execution.Listener{
			func(execution.Status) { panic("a listener cannot fail the job") },
			func(s execution.Status) { states = append(states, s.State) },
		}
		wantAttempts := func(s execution.Status, number int, state execution.State) {
			equal(r, "attempts", len(s.Attempts), 2*4) // source, count, sum and results
			for i, a := range s.Attempts {
				equal(r, "attempt", a, execution.Attempt{Vertex: s.Attempts[i/2*2].Vertex, Subtask: i % 2, Number: number, State: state, Worker: "local", Slot: i % 2})
			}
		}
		h := r.startAt(100)
		early := h.Status()
		equal(r, "records read", early.Operators[0], execution.OperatorStatus{Name: "in", Description: "source", Read: 3 * 100})

		r.on("create data", nth(1, func() error { time.Sleep(3 * time.Second); return nil }))
		r.on("create checkpoints", nth(1, func() error { time.Sleep(time.Second); return nil }))
		started := time.Now()
		id := r.checkpoint(h)
		var size int64
		for _, name := range r.filesOf(id) {
			size += int64(len(r.content(name)))
		}
		want := checkpoint.Report{
			ID: id, Started: started, Acknowledged: 3 * time.Second, Duration: 4 * time.Second,
			Size: size, Uploaded: size, Transactions: len(r.copies.committed) + len(r.results.committed),
		}
		got := h.Status().Checkpoints.Latest
		var uploads time.Duration // which subtask's is held up is chance
		for _, task := range got.Tasks {
			uploads += task.Upload
		}
		equal(r, "time of all uploads", uploads, 3*time.Second)
		got.Tasks = nil
		if diff := cmp.Diff(want, got); diff != "" {
			r.Errorf("the latest checkpoint (-want +got):\n%s", diff)
		}

		r.on("process", nth(50, fail))
		last := r.complete(h)
		wantAttempts(early, 1, execution.Running)
		wantAttempts(last, 2, execution.Finished)
		r.wantError(last.Err, errInjected, "count (subtask")
		equal(r, "resumed", last.Resumed, id)
		equal(r, "checkpoints", len(last.Checkpoints.History), 2)
		equal(r, "records read", last.Operators[0].Read, 3*length)
		equal(r, "results written", last.Operators[len(last.Operators)-1].Written, int64(len(r.results.visible())))
		wantStates := []execution.State{"starting", "running", "running", "restarting", "running", "running", "finished"}
		if !slices.Equal(states, wantStates) {
			r.Errorf("the listener saw %v, want %v", states, wantStates)
		}
		_, err := h.Checkpoint(r.Context())
		r.wantError(err, execution.ErrEnded)
	})
}
