package faults

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"

	"github.com/weir/weir"
)

// An earlySink counts the calls that have begun, and those that were called off.
type earlySink[X any] struct {
	weir.Sink[row, X]
	begun, calledOff atomic.Int32
}

func early[X any](sink weir.Sink[row, X]) *earlySink[X] { return &earlySink[X]{Sink: sink} }

func (s *earlySink[X]) CommitEarly(ctx context.Context, txns []weir.Txn[X], complete func() error) error {
	s.begun.Add(1)
	if err := errors.Join(complete(), complete()); err != nil {
		s.calledOff.Add(1)
		return err
	}
	return s.Commit(ctx, txns)
}

func TestEarlyCommitPublishesOnlyACompleteCheckpoint(t *testing.T) {
	simulate(t, func(r *rig) {
		sink, job := early(r.copies), weir.NewJob("rig", r.cfg)
		weir.To(weir.Map(r.events(job, "in", r.in), copyOf), "copies", sink)
		r.advance(0)
		h := r.start(job)

		r.advance(50)
		writing, release := r.hold("create checkpoints")
		go func() { _, _ = h.Checkpoint(r.Context()) }()
		<-writing
		settle()
		equal(r, "calls begun during the write", sink.begun.Load(), 1)
		r.wantRows(nil)
		release()
		settle()
		equal(r, "rows", len(r.output()), 3*50)

		// After the second, the checkpoint exists although its write has failed.
		for i, point := range []string{"create checkpoints", "created checkpoints"} {
			r.on(point, nth(1, fail))
			r.advance(60 + i)
			_, err := h.Checkpoint(r.Context())
			r.wantError(err, errInjected)
			equal(r, "calls that were called off", int(sink.calledOff.Load()), i+1)
			equal(r, "rows", len(r.output()), 3*50)
		}

		r.on("commit", nth(1, fail))
		r.advance(length)
		if err := h.Wait(); err != nil {
			r.Fatal(err)
		}
		equal(r, "restarts", h.Status().Restarts, 1)
		var want []row
		for _, e := range r.in.all() {
			want = append(want, copyOf(e))
		}
		r.wantRows(want)
	})
}
