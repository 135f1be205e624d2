package faults

import (
	"context"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/codec"
	"github.com/weir/weir/execution"
)

// giveUp makes a request with a context that ends before the job comes to it.
func (r *rig) giveUp(request func(context.Context) error) {
	r.Helper()
	ctx, cancel := context.WithTimeout(r.Context(), time.Millisecond)
	defer cancel()
	r.wantError(request(ctx), context.DeadlineExceeded)
}

func TestRequestsThatWereGivenUpHaveNoEffect(t *testing.T) {
	for _, stall := range []string{"commit", "recover"} {
		simulate(t, func(r *rig) {
			r.cfg.SavepointDir, r.cfg.Checkpoints.Interval = r.TempDir(), time.Second
			reached, release := r.hold(stall)
			h := r.startAt(100)
			<-reached
			for _, save := range []func(context.Context) (string, error){h.Savepoint, h.StopWithSavepoint, h.Drain} {
				r.giveUp(func(ctx context.Context) error {
					_, err := save(ctx)
					return err
				})
			}
			r.giveUp(func(ctx context.Context) error { return h.Rescale(ctx, 3) })
			release()
			r.advance(200)
			r.checkpoint(h)

			savepoints, err := os.ReadDir(r.cfg.SavepointDir)
			r.must(err)
			equal(r, "savepoints", len(savepoints), 0)
			equal(r, "state", h.Status().State, execution.Running)
			equal(r, "the attempt", h.Status().Attempts[0].Number, 1)
			r.complete(h)
		})
	}
}

func TestRescaleThatHasBegunOutlivesItsCaller(t *testing.T) {
	simulate(t, func(r *rig) {
		h := r.startAt(100)
		before := len(h.Status().Attempts)
		_, release := r.hold("prepare")
		r.giveUp(func(ctx context.Context) error { return h.Rescale(ctx, 4) })
		release()
		settle()
		equal(r, "tasks", len(h.Status().Attempts), 2*before)
		r.complete(h)
	})
}

// A tally counts how often it is encoded, which a task does to answer a query.
type tally int

func TestQueriesThatWereGivenUpAreNeitherKeptNorAnswered(t *testing.T) {
	simulate(t, func(r *rig) {
		var encodings atomic.Int64
		r.cfg.Codecs = []codec.Custom{codec.Versioned("tally", 1, func(dst []byte, v tally) ([]byte, error) {
			encodings.Add(1)
			return append(dst, byte(v)), nil
		}, func(src []byte, _ int) (tally, error) { return tally(src[0]), nil })}
		r.cfg.Parallelism, r.in.endless = 1, true
		r.in.limit.Store(1)
		job := weir.NewJob("queries", r.cfg)
		byKey := weir.KeyBy(r.events(job, "in", r.in), func(event) int { return 0 })
		weir.ProcessFunc(byKey, "count", func(_ *weir.Context[int, row], n weir.Value[tally], _ event) error {
			n.Set(n.Get() + 1)
			return r.pass("process")
		}, weir.Queryable())
		_, release := r.hold("process")
		h := r.start(job)
		settle()
		query, err := weir.NewQuery[int, tally](h, "count", "value")
		r.must(err)

		const moreThanMayWait = 5000
		for range moreThanMayWait {
			r.giveUp(func(ctx context.Context) error {
				_, err := query.Get(ctx, 0)
				return err
			})
		}
		release()
		settle()
		answer, err := query.Get(r.Context(), 0)
		r.must(err)
		equal(r, "the answer", answer.Value, 3)
		equal(r, "answers", encodings.Load(), 1)
		r.must(h.Stop())
	})
}

func TestPushIntoTheFullInboxOfAStandbyWaits(t *testing.T) {
	simulate(t, func(r *rig) {
		r.cfg.Storage = r.objects
		owner := r.startAt(100)
		r.cfg.Standby = true
		job := weir.NewJob("pushes", r.cfg)
		inbox := weir.NewInbox[int](job, "in")
		standby := r.start(job)
		for n := range 1 << 16 {
			_, err := inbox.Push(r.Context(), n)
			r.must(err)
		}
		// The simulated clock would stand still for a push that spins.
		r.giveUp(func(ctx context.Context) error {
			_, err := inbox.Push(ctx, 0)
			return err
		})
		r.must(standby.Stop())
		r.complete(owner)
	})
}
