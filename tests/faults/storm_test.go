package faults

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/checkpoint"
)

type storm struct{ timer weir.Timer }

func (s storm) Process(_ *weir.Context[int, row], e event) error {
	for i := range 1000 {
		s.timer.Set(time.UnixMilli(int64(i*1000 + e.ID)))
	}
	return nil
}

// A meter fails the test if a record comes behind the watermark.
type meter struct {
	*rig
	watermark *atomic.Int64
}

func (m meter) Process(out *weir.Emitter[row], v row) error {
	m.watermark.Store(out.Watermark().UnixMilli())
	if !out.Time().After(out.Watermark()) {
		m.Errorf("%v comes behind the watermark %v", v, out.Watermark())
	}
	out.Emit(v)
	if v.At%100 == 0 {
		time.Sleep(time.Millisecond)
	}
	return nil
}

func TestCheckpointsCompleteInAStormOfTimers(t *testing.T) {
	// Each key has a thousand timers.
	sizes := map[checkpoint.Alignment]int{checkpoint.Aligned: 100, checkpoint.Unaligned: 1000}
	if testing.Short() {
		sizes[checkpoint.Unaligned] = 200
	}
	for alignment, keys := range sizes {
		simulate(t, func(r *rig) {
			r.cfg.Checkpoints.Alignment, r.in = alignment, newFeed(r.hooks, 1, keys, 1)
			var watermark atomic.Int64
			start := func(parallelism int) *weir.Handle {
				r.cfg.Parallelism = parallelism
				job := weir.NewJob("storm", r.cfg)
				events := weir.From(job, "in", r.in).EventTime(func(e event) time.Time { return e.Time }, weir.Forever)
				fired := weir.Process(weir.KeyBy(events, func(e event) int { return e.ID }), "storm", func(s *weir.Setup[int, row]) storm {
					return storm{weir.NewTimer(s, "timer", func(c *weir.Context[int, row]) error {
						c.Emit(row{At: int(c.Time().UnixMilli())})
						return nil
					})}
				})
				if alignment == checkpoint.Unaligned {
					fired = fired.Rebalance()
				}
				weir.To(weir.Transform(fired, "meter", func(weir.Scope) meter { return meter{r, &watermark} }), "copies", r.copies)
				return r.start(job)
			}
			h := start(2)
			time.Sleep(time.Duration(keys) * time.Millisecond)
			got := r.latest(h)
			equal(r, "it took "+got.Duration.String(), got.Duration < 120*time.Millisecond, true)
			n := len(r.copies.visible())
			equal(r, "it came in the midst", n > 0 && n < keys*900, true)
			equal(r, "the watermark has moved", watermark.Load() > 0, true)
			r.crash(h)

			r.must(start(3).Wait())
			fired := make([]int, 1000*1000)
			for _, row := range r.copies.visible() {
				fired[row.At]++
			}
			for at, n := range fired {
				if at%1000 < keys && n != 1 {
					t.Fatalf("%v: the timer at %d took effect %d times", alignment, at, n)
				}
			}
		})
	}
}
