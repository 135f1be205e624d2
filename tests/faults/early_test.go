package faults

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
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

// A hoard keeps its rows in the checkpoint, as text.
type hoard struct {
	rows, committed []byte
}

func (h *hoard) Open(context.Context, weir.Start, int) (weir.Writer[row, []byte], error) {
	h.rows = nil
	return h, nil
}

func (h *hoard) Write(v row) error { h.rows = fmt.Appendln(h.rows, v); return nil }
func (h *hoard) Full() bool        { return len(h.rows) > 0 }
func (h *hoard) Close() error      { return nil }

func (h *hoard) Prepare(weir.TxnID, bool) ([]byte, bool, error) {
	rows := h.rows
	h.rows = h.rows[:0]
	return rows, len(rows) > 0, nil
}

func (h *hoard) Recover(context.Context, weir.Start, []weir.Txn[[]byte]) error { return nil }

func (h *hoard) Commit(_ context.Context, txns []weir.Txn[[]byte]) error {
	for _, txn := range txns {
		h.committed = append(h.committed, txn.Value...)
	}
	return nil
}

func TestMemoryOfATransactionIsReusedOnlyAfterItsCommit(t *testing.T) {
	simulate(t, func(r *rig) {
		sink, job := new(hoard), weir.NewJob("rig", r.cfg)
		weir.To(weir.Map(r.events(job, "in", r.in), copyOf), "copies", sink).Parallelism(1)
		r.advance(0)
		h := r.start(job)
		for i := 1; i <= 6; i++ {
			if i%2 == 0 {
				r.on("create checkpoints", nth(1, fail))
			}
			r.advance(10 * i)
		}
		r.must(h.Stop())
		lines := slices.Sorted(strings.Lines(string(sink.committed)))
		equal(r, "rows", len(lines), 3*60)
		equal(r, "different rows", len(slices.Compact(lines)), 3*60)
	})
}
