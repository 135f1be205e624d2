package faults

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/checkpoint"
)

// unitLength is more than one turn of a reader takes.
const unitLength = 3000

// units is a source whose splits are made of units, each of which follows the last without a gap.
type units struct {
	splits int
	// limit is how far each split can be read.
	limit, read atomic.Int64
	// checkpointed is the position that a reader has last been told of.
	checkpointed atomic.Int64
}

func (u *units) Splits(context.Context, []weir.Split[int]) (listing weir.Listing[int], _ error) {
	for i := range u.splits {
		listing.Splits = append(listing.Splits, weir.Split[int]{ID: fmt.Sprint(i), Endless: true})
	}
	return listing, nil
}

func (u *units) Open(_ context.Context, split weir.Split[int], _ func()) (weir.Reader[row, int], error) {
	return &unitReader{u, split.Position}, nil
}

type unitReader struct {
	*units
	position int
}

func (r *unitReader) Read(out *weir.Collector[row]) error {
	for more := true; more && int64(r.position) < r.limit.Load(); {
		out.BeginUnit()
		more = out.Emit(row{Key: r.position % 7, At: r.position})
		r.read.Add(1)
		r.position++
		if r.position%unitLength == 0 {
			more = out.EndUnit()
		}
	}
	return nil
}

func (r *unitReader) Position() int             { return r.position }
func (r *unitReader) Checkpointed(position int) { r.checkpointed.Store(int64(position)) }
func (r *unitReader) Close() error              { return nil }

// startUnits starts a job that shuffles the units into a sink, and lets it read one and a half.
func (r *rig) startUnits(splits int, sink weir.Sink[row, int]) (*units, *weir.Handle) {
	in := &units{splits: splits}
	in.limit.Store(unitLength * 3 / 2)
	job := weir.NewJob("units", r.cfg)
	weir.To(weir.From(job, "in", in).Rebalance(), "out", sink)
	h := r.start(job)
	settle()
	return in, h
}

// inBackground runs a request, and lets the job do all that it can about it.
func inBackground(request func() error) <-chan error {
	done := make(chan error, 1)
	go func() { done <- request() }()
	settle()
	return done
}

func TestRequestsWaitForTheEndOfAUnitAndNoLonger(t *testing.T) {
	for name, request := range map[string]func(context.Context, *weir.Handle) error{
		"checkpoint": func(ctx context.Context, h *weir.Handle) error { return errorOf(h.Checkpoint(ctx)) },
		"savepoint":  func(ctx context.Context, h *weir.Handle) error { return errorOf(h.Savepoint(ctx)) },
		"drain":      func(ctx context.Context, h *weir.Handle) error { return errorOf(h.Drain(ctx)) },
		"rescale":    func(ctx context.Context, h *weir.Handle) error { return h.Rescale(ctx, 3) },
		"stop":       func(_ context.Context, h *weir.Handle) error { return h.Stop() },
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(r *rig) {
				r.cfg.SavepointDir = r.TempDir()
				in, h := r.startUnits(2, r.results)
				done := inBackground(func() error { return request(r.Context(), h) })
				equal(r, "answers in the middle of a unit", len(done), 0)
				equal(r, "rows visible in the middle of a unit", len(r.results.visible()), 0)
				in.limit.Store(4 * unitLength)
				r.must(<-done)
				equal(r, "rows visible", len(r.results.visible()), 2*2*unitLength)
				r.must(h.Stop())
			})
		})
	}
}

func errorOf[T any](_ T, err error) error { return err }

func TestUnitsOfOneSubtaskDoNotOverlap(t *testing.T) {
	simulate(t, func(r *rig) {
		r.cfg.Parallelism = 1
		in, h := r.startUnits(3, r.results)
		done := inBackground(func() error { return errorOf(h.Checkpoint(r.Context())) })
		in.limit.Store(3 * unitLength)
		r.must(<-done)
		equal(r, "rows beyond whole units", len(r.results.visible())%unitLength, 0)
		r.must(h.Stop())
	})
}

// A fullLedger asks for a checkpoint with every record.
type fullLedger struct{ *ledger }

type fullWriter struct{ weir.Writer[row, int] }

func (l fullLedger) Open(ctx context.Context, start weir.Start, subtask int) (weir.Writer[row, int], error) {
	w, err := l.ledger.Open(ctx, start, subtask)
	return fullWriter{w}, err
}

func (fullWriter) Full() bool { return true }

func TestPauseForAFullSinkLetsTheUnitEnd(t *testing.T) {
	simulate(t, func(r *rig) {
		r.on("committed", func() error {
			if n := len(r.results.visible()); n%unitLength != 0 {
				r.Errorf("%d rows are visible", n)
			}
			return nil
		})
		in, h := r.startUnits(1, fullLedger{r.results})
		equal(r, "records read", in.read.Load(), unitLength*3/2)
		in.limit.Store(2 * unitLength)
		settle()
		equal(r, "rows visible", len(r.results.visible()), 2*unitLength)
		r.must(h.Stop())
	})
}

func TestUnitIsReadUnderBackPressureAndIsNotDividedByAStop(t *testing.T) {
	simulate(t, func(r *rig) {
		writing, release := r.hold("write")
		r.cfg.Parallelism = 1
		r.cfg.DisableChaining = true
		in, h := r.startUnits(1, r.results)
		<-writing
		if n := in.read.Load(); n >= unitLength {
			r.Errorf("%d records have been read for a sink that takes none", n)
		}
		release()
		settle()
		// The unit never ends, so the stop runs out of grace, and cancels the tasks.
		r.wantError(h.Stop(), nil)
		equal(r, "rows visible", len(r.results.visible()), 0)
	})
}

func TestCheckpointThatTimesOutOnAUnitIsFollowedByAnother(t *testing.T) {
	simulate(t, func(r *rig) {
		r.cfg.Checkpoints.Timeout = time.Minute
		in, h := r.startUnits(1, r.results)
		if _, err := h.Checkpoint(r.Context()); !errors.Is(err, checkpoint.ErrTimeout) {
			r.Fatalf("got %v, want a timeout", err)
		}
		in.limit.Store(2 * unitLength)
		settle()
		r.checkpoint(h)
		equal(r, "rows visible", len(r.results.visible()), 2*unitLength)
		r.must(h.Stop())
	})
}

func TestReaderIsToldOnlyOfPositionsInCompleteCheckpoints(t *testing.T) {
	simulate(t, func(r *rig) {
		in, h := r.startUnits(1, r.results)
		readTo := func(position int64) {
			in.limit.Store(position)
			settle()
		}
		readTo(2 * unitLength)
		r.checkpoint(h)
		readTo(3 * unitLength)
		r.on("create checkpoints", fail)
		r.wantError(errorOf(h.Checkpoint(r.Context())), errInjected)
		r.heal()
		readTo(4 * unitLength)
		r.checkpoint(h)
		equal(r, "position told of", in.checkpointed.Load(), 2*unitLength)
		r.checkpoint(h)
		equal(r, "position told of", in.checkpointed.Load(), 4*unitLength)
		r.must(h.Stop())
	})
}

func TestUnitsNeedAlignedCheckpoints(t *testing.T) {
	for _, alignment := range []checkpoint.Alignment{checkpoint.Unaligned, checkpoint.Auto, checkpoint.AtLeastOnce} {
		simulate(t, func(r *rig) {
			r.cfg.Checkpoints.Alignment = alignment
			_, h := r.startUnits(1, r.results)
			r.wantError(h.Wait(), nil, "only if checkpoints are aligned")
		})
	}
}
