package faults

import (
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/checkpoint"
)

func TestBufferTimeoutBoundsTheWaitInABusyTask(t *testing.T) {
	for _, timeout := range []time.Duration{5 * time.Millisecond, 80 * time.Millisecond} {
		simulate(t, func(r *rig) {
			const step = time.Millisecond
			r.cfg.Parallelism, r.cfg.BufferTimeout = 1, timeout
			r.in = newFeed(r.hooks, 1, length, 1)
			job := weir.NewJob("slow", r.cfg)
			sent := weir.Map(weir.From(job, "in", r.in), func(event) time.Time {
				time.Sleep(step)
				return time.Now()
			})
			var longest time.Duration
			weir.To(weir.Map(sent, func(at time.Time) row {
				longest = max(longest, time.Since(at))
				return row{}
			}).StartNewChain(), "copies", r.copies)
			r.must(job.Run(r.Context()))
			if longest < timeout-step || longest > timeout+step {
				r.Errorf("with a timeout of %v, the longest wait was %v", timeout, longest)
			}
		})
	}
}

func TestBackPressureBoundsRecordsInFlight(t *testing.T) {
	simulate(t, func(r *rig) {
		const events = 100_000
		r.cfg.Parallelism, r.cfg.DisableChaining = 1, true
		r.in = newFeed(r.hooks, 1, events, 1)
		job := weir.NewJob("blocked", r.cfg)
		weir.To(weir.Map(weir.From(job, "in", r.in), copyOf), "copies", r.copies)
		writing, release := r.hold("write")
		h := r.start(job)
		<-writing
		settle()
		inFlight := r.in.read.Load()
		time.Sleep(time.Hour)
		later := r.in.read.Load()
		release()
		if inFlight > events/4 || later != inFlight {
			r.Errorf("with the sink blocked, %d records were read, and %d an hour later", inFlight, later)
		}
		r.must(h.Wait())
		equal(r, "rows", len(r.output()), events)
	})
}

func TestStopBehindASlowOperatorCommitsWellWithinTheGracePeriod(t *testing.T) {
	for _, alignment := range []checkpoint.Alignment{checkpoint.Aligned, checkpoint.Unaligned} {
		for _, perRecord := range []time.Duration{2 * time.Millisecond, 200 * time.Millisecond} {
			simulate(t, func(r *rig) {
				r.cfg.Parallelism, r.cfg.DisableChaining = 4, true
				r.cfg.Checkpoints = checkpoint.Config{Alignment: alignment}
				r.in = newFeed(r.hooks, 4, 20_000, 200)
				r.on("process", func() error {
					time.Sleep(perRecord)
					return nil
				})
				h := r.start(r.job())
				time.Sleep(10 * time.Second)
				began := time.Now()
				r.must(h.Stop())
				if took := time.Since(began); took > 8*time.Second || len(r.output()) == 0 {
					r.Errorf("%v, at %v a record: the stop took %v, and %d rows are committed", alignment, perRecord, took, len(r.output()))
				}
			})
		}
	}
}
