package faults

import (
	"context"
	"math"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/internal/task/fault"
	"github.com/weir/weir/internal/task/message"
	"github.com/weir/weir/internal/testing/testbackend"
	"github.com/weir/weir/savepoint"
)

// slow makes each pass of a point take a while, with full queues before it.
func (r *rig) slow(point string, d time.Duration) {
	r.faults = fault.LongQueues{}
	r.on(point, func() error {
		time.Sleep(d)
		return nil
	})
}

func (r *rig) latest(h *weir.Handle) checkpoint.Report {
	r.Helper()
	r.checkpoint(h)
	return h.Status().Checkpoints.Latest
}

func TestOnlyAlignedCheckpointsWaitForBackPressure(t *testing.T) {
	for alignment, c := range map[checkpoint.Alignment]struct{ least, most time.Duration }{
		checkpoint.Aligned:     {4 * time.Second, time.Minute},
		checkpoint.AtLeastOnce: {4 * time.Second, time.Minute},
		checkpoint.Auto:        {100 * time.Millisecond, 130 * time.Millisecond},
		checkpoint.Unaligned:   {0, 30 * time.Millisecond},
	} {
		t.Run(alignment.String(), func(t *testing.T) {
			simulate(t, func(r *rig) {
				r.cfg.Checkpoints.Alignment = alignment
				r.slow("process", 10*time.Millisecond)
				h := r.startAt(length - 1)
				got := r.latest(h)
				equal(r, "it took "+got.Duration.String(), got.Duration >= c.least && got.Duration <= c.most, true)
				equal(r, "it holds records", got.InFlight > 0, alignment.StoresRecords())

				r.crash(h)
				r.heal()
				r.cfg.Parallelism, r.cfg.MaxParallelism, r.cfg.Checkpoints.Alignment = 5, 7, checkpoint.Aligned
				r.finish()
			})
		})
	}
}

func TestQueuedRecordsSurviveCheckpointsDuringTheirReplay(t *testing.T) {
	simulateOn(t, testbackend.All(), func(r *rig) {
		r.cfg.Checkpoints.Alignment = checkpoint.Unaligned
		r.slow("process", 100*time.Millisecond)
		before := 1 << 30
		for _, r.cfg.Parallelism = range []int{7, 2, 3, 1, 4} {
			h := r.startAt(length - 1)
			queued := r.latest(h).InFlight
			equal(r, "fewer records are queued, but some", queued > 0 && queued < before, true)
			before = queued
			r.crash(h)
		}
		r.heal()
		r.finish()
	})
}

func TestSavepointsAndLastCheckpointsAreAligned(t *testing.T) {
	simulate(t, func(r *rig) {
		r.cfg.Checkpoints.Alignment, r.cfg.SavepointDir = checkpoint.Unaligned, r.TempDir()
		r.slow("process", 10*time.Millisecond)
		h := r.startAt(200)
		_, err := h.Savepoint(r.Context())
		r.must(err)
		equal(r, "records in a savepoint", h.Status().Checkpoints.Latest.InFlight, 0)
		r.advance(length - 1)
		r.must(h.Stop())
		equal(r, "records in the last checkpoint", h.Status().Checkpoints.Latest.InFlight, 0)
		r.finish()
	})
}

func TestRescaleThatCannotAlignGivesUpAndTheJobGoesOn(t *testing.T) {
	simulate(t, func(r *rig) {
		r.cfg.Checkpoints = checkpoint.Config{Alignment: checkpoint.Unaligned, Interval: time.Second, Timeout: time.Second}
		r.slow("process", 100*time.Millisecond)
		h := r.startAt(length - 1)
		r.wantError(h.Rescale(r.Context(), 3), checkpoint.ErrTimeout)
		settle()
		equal(r, "it takes unaligned checkpoints again", r.latest(h).InFlight > 0, true)
		r.heal()
		equal(r, "restarts", r.complete(h).Restarts, 1)
	})
}

// A witness emits the watermark that each event meets.
type witness struct{ *hooks }

func (w witness) Process(out *weir.Emitter[row], e event) error {
	out.Emit(row{"met", e.Key, int(out.Watermark().UnixMilli()), e.ID})
	return w.pass("process")
}

// With one split the input alone decides what is late, also across a restore.
func TestQueuedRecordsMeetTheSameWatermarksAfterARestore(t *testing.T) {
	for _, keyed := range []bool{true, false} {
		run := func(r *rig, parallelisms ...int) []row {
			r.in = newFeed(r.hooks, 1, 2000, 50)
			for i, p := range parallelisms {
				r.cfg.Parallelism = p
				job := weir.NewJob("late", r.cfg)
				events := weir.From(job, "in", r.in).Parallelism(1).EventTime(func(e event) time.Time { return e.Time }, 0)
				if keyed {
					weir.To(weir.ProcessFunc(weir.KeyBy(events, func(e event) int { return e.Key }), "see", func(c *weir.Context[int, row], _ weir.Value[int], e event) error {
						return witness{r.hooks}.Process(&c.Emitter, e)
					}), "copies", r.copies)
				} else { // at parallelism 1 this is chained
					weir.To(weir.Transform(events, "see", func(weir.Scope) witness { return witness{r.hooks} }), "copies", r.copies)
				}
				h := r.start(job)
				if i == len(parallelisms)-1 {
					r.must(h.Wait())
					break
				}
				settle()
				equal(r, "it holds records", r.latest(h).InFlight > 0, true)
				r.crash(h)
			}
			return r.copies.visible()
		}
		var want []row
		simulate(t, func(r *rig) { want = run(r, 1) })
		simulate(t, func(r *rig) {
			r.cfg.Checkpoints.Alignment = checkpoint.Unaligned
			r.slow("process", 10*time.Millisecond)
			run(r, 3, 2, 4, 1)
			r.wantRows(want)
		})
	}
}

// The end of the input has been overtaken too. At the next checkpoint it has not come
// again, and one subtask has nothing queued.
func TestSecondCheckpointKeepsTheWatermarksOfAnInputThatHasEnded(t *testing.T) {
	simulate(t, func(r *rig) {
		r.cfg.Checkpoints.Alignment, r.in = checkpoint.Unaligned, newFeed(r.hooks, 1, 500, 1)
		start := func(ctx context.Context) *weir.Handle {
			job := weir.NewJob("late", r.cfg)
			events := weir.From(job, "in", r.in).Parallelism(1).EventTime(func(e event) time.Time { return e.Time }, 0)
			weir.To(weir.ProcessFunc(weir.KeyBy(events, func(e event) int { return e.Key }), "see", func(c *weir.Context[int, row], _ weir.Value[int], e event) error {
				return witness{r.hooks}.Process(&c.Emitter, e)
			}), "copies", r.copies)
			h, err := job.Start(ctx)
			r.must(err)
			return h
		}
		r.slow("process", 10*time.Millisecond)
		for _, ctx := range []context.Context{fault.With(r.Context(), fault.LongQueues{}), fault.With(r.Context(), noSplits{})} {
			h := start(ctx)
			settle()
			equal(r, "it holds records", r.latest(h).InFlight > 0, true)
			r.crash(h)
		}
		r.must(start(r.Context()).Wait())

		var want []row
		watermark := int64(math.MinInt64)
		for _, e := range r.in.all() {
			want = append(want, row{"met", e.Key, int(watermark), e.ID})
			watermark = max(watermark, e.Time.UnixMilli()-1)
		}
		r.wantRows(want)
	})
}

// noSplits keeps sources from hearing of their splits, and so from ending.
type noSplits struct{ fault.None }

func (noSplits) Command(c message.Command, deliver func(message.Command)) {
	if _, splits := c.Body.(message.Splits); !splits {
		deliver(c)
	}
}

// queueForMap leaves a checkpoint with records on the way from "in" to "slow",
// and returns what builds that job or, with change, one like it.
func (r *rig) queueForMap() (job func(change func(weir.Stream[event]) weir.Stream[event]) *weir.Job) {
	r.cfg.Checkpoints.Alignment = checkpoint.Unaligned
	job = func(change func(weir.Stream[event]) weir.Stream[event]) *weir.Job {
		job := weir.NewJob("rig", r.cfg)
		events := change(r.events(job, "in", r.in).Parallelism(1))
		r.build(weir.TryMap(events, func(e event) (event, error) { return e, r.pass("slow") }).Name("slow"))
		return job
	}
	r.slow("slow", 10*time.Millisecond)
	r.in.endless = true
	h := r.start(job(unchanged))
	settle()
	equal(r, "it holds records", r.latest(h).InFlight > 0, true)
	r.crash(h)
	r.heal()
	return job
}

func unchanged(s weir.Stream[event]) weir.Stream[event] { return s }

func TestQueuedRecordsReachAnOperatorThatHasBeenChained(t *testing.T) {
	simulate(t, func(r *rig) {
		job := r.queueForMap()
		r.cfg.Parallelism = 1
		r.complete(r.start(job(unchanged)))
	})
}

func TestQueuedRecordsFindTheirEdgeAmongTwins(t *testing.T) {
	simulate(t, func(r *rig) {
		job := r.queueForMap()
		r.complete(r.start(job(func(s weir.Stream[event]) weir.Stream[event] {
			return s.LabelBy(func(event) []string { return nil }).Select("none").Broadcast().Union(s)
		})))
	})
}

func TestRestoreIsRefusedIfQueuedRecordsHaveNowhereToGo(t *testing.T) {
	for want, change := range map[string]func(weir.Stream[event]) weir.Stream[event]{
		"no longer in the job": func(s weir.Stream[event]) weir.Stream[event] { return weir.Filter(s, func(event) bool { return true }) },
		"now partitioned by":   weir.Stream[event].Global,
	} {
		simulate(t, func(r *rig) {
			job := r.queueForMap()
			r.cfg.Restore.AllowNonRestoredState = true
			r.wantError(r.start(job(change)).Wait(), nil, `queued from "in" to "slow"`, want)
			r.complete(r.start(job(unchanged)))
		})
	}
}

// queueAs returns a job whose events are records of type T while they wait for a slow operator.
func queueAs[T any](r *rig, wrap func(event) T, unwrap func(T) event) *weir.Job {
	job := weir.NewJob("rig", r.cfg)
	wrapped := weir.Map(r.events(job, "in", r.in).Parallelism(1), wrap).Name("wrap").Parallelism(1)
	r.build(weir.TryMap(wrapped, func(v T) (event, error) { return unwrap(v), r.pass("slow") }).Name("slow"))
	return job
}

func TestQueuedRecordsGainFieldsButLoseNone(t *testing.T) {
	type releasedLetter struct {
		Record event
		Error  string
	}
	type poorer struct{ Record event }
	simulate(t, func(r *rig) {
		r.cfg.Checkpoints.Alignment = checkpoint.Unaligned
		r.slow("slow", 10*time.Millisecond)
		r.in.endless = true
		h := r.start(queueAs(r, func(e event) releasedLetter { return releasedLetter{e, "why"} }, func(l releasedLetter) event { return l.Record }))
		settle()
		equal(r, "it holds records", r.latest(h).InFlight > 0, true)
		r.crash(h)
		r.heal()

		r.cfg.Restore.AllowNonRestoredState = true
		h = r.start(queueAs(r, func(e event) poorer { return poorer{e} }, func(p poorer) event { return p.Record }))
		r.wantError(h.Wait(), nil, `queued from "wrap" to "slow"`, "they are stored as")

		r.cfg.Restore.AllowNonRestoredState = false
		type letter = weir.DeadLetter[event]
		r.complete(r.start(queueAs(r, func(e event) letter { return letter{Record: e, Error: "why"} }, func(l letter) event {
			if l.Error != "why" || l.Origin != nil {
				r.Errorf("a letter has become %+v", l)
			}
			return l.Record
		})))
	})
}

func TestQueuedRecordsMoveWithACheckpointButCannotBeEdited(t *testing.T) {
	simulate(t, func(r *rig) {
		r.cfg.Checkpoints.Alignment, r.cfg.Storage, r.cfg.CheckpointDir = checkpoint.Unaligned, nil, r.TempDir()
		r.slow("process", 10*time.Millisecond)
		h := r.startAt(length - 1)
		equal(r, "it holds records", r.latest(h).InFlight > 0, true)
		r.crash(h)
		r.heal()

		s, err := savepoint.Open(r.Context(), r.cfg.CheckpointDir)
		r.must(err)
		r.wantError(savepoint.Edit(s).Save(r.Context(), r.TempDir()+"/edited"), nil, "unaligned")
		r.cfg.Restore.Path, r.cfg.CheckpointDir = r.cfg.CheckpointDir, r.TempDir()
		r.finish()

		_, err = s.Verify(r.Context())
		r.must(err)
		queued, _ := filepath.Glob(filepath.Join(r.cfg.Restore.Path, "data", "*.records"))
		r.must(os.Truncate(queued[0], 30))
		_, err = s.Verify(r.Context())
		r.wantError(err, nil, "damaged", filepath.Base(queued[0]))
	})
}

func refusal[T any](t *testing.T) error {
	r := newRig(t)
	r.cfg.Checkpoints.Alignment = checkpoint.Auto
	job := weir.NewJob("rig", r.cfg)
	hidden := weir.Map(r.events(job, "in", r.in), func(event) (v T) { return v })
	weir.To(weir.Map(hidden.Rebalance(), func(T) row { return row{} }).Name("reveal"), "copies", r.copies)
	_, err := job.Plan()
	return err
}

func TestUnalignedJobWithRecordsThatCannotBeStoredWholeIsRefused(t *testing.T) {
	type private struct{ n int } //nolint:unused // it is only there to be refused
	type tagged struct {
		Extra int `codec:"-"`
	}
	r := newRig(t)
	r.wantError(refusal[private](t), nil, `"reveal"`, "unaligned", "private")
	r.wantError(refusal[[]*tagged](t), nil, `"reveal"`, "tagged.Extra", "would be lost")
}
