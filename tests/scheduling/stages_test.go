package scheduling

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/connector/file"
	"github.com/weir/weir/execution"
	"github.com/weir/weir/graph"
	"github.com/weir/weir/internal/testing/testbackend"
	"github.com/weir/weir/internal/testing/testutil"
	"github.com/weir/weir/statebackend"
	"github.com/weir/weir/weirtest"
)

var oneSlot = []graph.Worker{{Name: "only", Slots: 1}}

// watch notes when each subtask of an operator opens and closes.
func (d *diary) watch(s stream, name string, onRecord hooked) stream {
	return hook(s, name, func(s weir.Scope) hooked {
		subtask, _ := s.Subtask()
		s.OnOpen(func(context.Context) error { d.note(fmt.Sprint("+", name, subtask)); return nil })
		s.OnClose(func() error { d.note(fmt.Sprint("-", name, subtask)); return nil })
		return onRecord
	})
}

func partitions(dir string) []string {
	return testutil.Must(filepath.Glob(filepath.Join(dir, "weir-scratch", "partitions", "*")))
}

func TestStagedJobRunsInOneSlotAndCommitsOnce(t *testing.T) {
	dir := t.TempDir()
	var d diary
	var held []int
	build := func() (*weir.Job, *weirtest.Output[int]) {
		job := newJob(weir.Config{Parallelism: 2, Workers: oneSlot, Shuffle: graph.Blocking, CheckpointDir: dir})
		last := hook(d.watch(tally(d.watch(tally(d.watch(numbers(job, "in", 100), "a", nil), "first"), "b", nil), "second"), "c", nil), "look",
			func(s weir.Scope) hooked {
				s.OnOpen(func(context.Context) error { held = append(held, len(partitions(dir))); return nil })
				return nil
			})
		return job, collect(last, "out")
	}
	job, out := build()
	status := finish(t, start(t, job))
	testutil.Equal(t, d.read(), []string{"+a0", "-a0", "+a1", "-a1", "+b0", "-b0", "+b1", "-b1", "+c0", "-c0", "+c1", "-c1"})
	testutil.Equal(t, testutil.Sorted(out.Committed()), upTo(100))
	testutil.Equal(t, status.Checkpoints.Completed, 1)
	testutil.Equal(t, len(status.Checkpoints.Latest.Tasks), 6)
	testutil.Equal(t, held, []int{2, 2}) // the first stage's are gone

	job, out = build()
	finish(t, start(t, job))
	testutil.Equal(t, out.Committed(), nil)
}

func TestStagedStateOutgrowsItsMemory(t *testing.T) {
	testbackend.Each(t, testbackend.OnDisk(), func(t *testing.T, backend statebackend.Backend) {
		const records, memory = 12_000, 256 << 10
		type row struct {
			ID      int
			Padding [32]int64
		}
		job := newJob(weir.Config{Parallelism: 2, Workers: oneSlot, Backend: backend, StateMemory: memory, ScratchDir: t.TempDir()})
		rows := weir.Map(weir.From(job, "in", weirtest.Records(upTo(records), upTo(records))), func(n int) (r row) {
			for i := range r.Padding {
				r.Padding[i] = int64(n+i) << 40
			}
			r.ID = n
			return r
		})
		out := collect(weir.ProcessFunc(weir.KeyBy(rows.Blocking(), func(r row) int { return r.ID }), "twins",
			func(c *weir.Context[int, int], first weir.Value[row], r row) error {
				if twin, ok := first.Lookup(); ok && twin == r {
					c.Emit(r.ID)
				}
				first.Set(r)
				return nil
			}), "out")
		if size := finish(t, start(t, job)).Checkpoints.Latest.Size; size < 10*memory {
			t.Errorf("the state is only %d bytes", size)
		}
		testutil.Equal(t, testutil.Sorted(out.Committed()), upTo(records))
	})
}

func TestScheduleAndConstraintSayWhenAConsumerStarts(t *testing.T) {
	for _, c := range []struct {
		schedule   graph.ScheduleMode
		constraint graph.InputConstraint
		// starts is when the consumer starts, and hear when it gets its first record.
		starts, hear time.Duration
	}{
		{graph.Eager, graph.AllInputs, 0, time.Second},
		{graph.LazyFromSources, graph.AnyInput, time.Second, time.Second},
		{graph.LazyFromSources, graph.AllInputs, 3 * time.Second, 3 * time.Second},
	} {
		synctest.Test(t, func(t *testing.T) {
			job, began := newJob(weir.Config{Schedule: c.schedule, ScratchDir: t.TempDir()}), time.Now()
			slow := func(name string, n int) stream {
				return weir.Map(numbers(job, name, n), func(n int) int { time.Sleep(time.Second); return n }).Blocking()
			}
			var times []time.Duration
			hook(slow("short", 1).Union(slow("long", 3)), "both", func(s weir.Scope) hooked {
				s.OnOpen(func(context.Context) error { times = append(times, time.Since(began)); return nil })
				return func(int) error { times = append(times, time.Since(began)); return nil }
			}).InputConstraint(c.constraint)
			finish(t, start(t, job))
			testutil.Equal(t, times[:2], []time.Duration{c.starts, c.hear})
		})
	}
}

// The consumer's first input is there while the second producer still waits for its own.
func TestAnyInputLeavesTheSlotToProducersThatHaveNotStarted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		job := newJob(weir.Config{Workers: oneSlot, Shuffle: graph.Blocking, ScratchDir: t.TempDir()})
		early := numbers(job, "early", 5)
		late := tally(numbers(job, "late", 5).RateLimit(1), "a").SlotSharingGroup("apart")
		out := collect(tally(early.Union(late), "both").SlotSharingGroup("default").InputConstraint(graph.AnyInput), "out")
		h := start(t, job)
		time.Sleep(time.Minute)
		testutil.Equal(t, h.Status().State, execution.Finished)
		testutil.Equal(t, len(out.Committed()), 10)
	})
}

// The producer deals its records out at random, so a reader of its first run that was
// left alone would have some that the others get again.
func TestLostPartitionRerunsItsProducerAndAllItsReaders(t *testing.T) {
	for name, spoil := range map[string]func(path string) error{
		"deleted":   os.Remove,
		"cut short": func(path string) error { return os.Truncate(path, 10) },
		"changed": func(path string) error {
			return os.WriteFile(path, make([]byte, len(testutil.Must(os.ReadFile(path)))), 0o600)
		},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			var d, spared diary
			var once sync.Once
			job := newJob(weir.Config{Workers: oneSlot, CheckpointDir: dir})
			apart := collect(spared.watch(numbers(job, "other", 5), "apart", nil), "other out")
			readers := d.watch(d.watch(numbers(job, "in", 200), "producer", nil).Shuffle().Blocking(), "reader", nil).Parallelism(2)
			readers = hook(readers, "vandal", func(s weir.Scope) hooked {
				s.OnClose(func() (err error) {
					once.Do(func() { err = spoil(partitions(dir)[0]) })
					return err
				})
				return nil
			}).Parallelism(2)
			out := weirtest.NewOutput[int]("out")
			weir.To(readers, "out", out.Sink()).Parallelism(2)

			status := finish(t, start(t, job))
			testutil.ErrorContains(t, status.Err, "a blocking partition is lost")
			testutil.Equal(t, testutil.Sorted(out.Committed()), upTo(200))
			testutil.Equal(t, testutil.Sorted(apart.Committed()), upTo(5))
			testutil.Equal(t, slices.DeleteFunc(d.read(), func(e string) bool { return e[0] == '-' }),
				[]string{"+producer0", "+reader0", "+reader1", "+producer0", "+reader0", "+reader1"})
			testutil.Equal(t, spared.read(), []string{"+apart0", "-apart0"})
		})
	}
}

func TestFailedConsumerRestartsAlone(t *testing.T) {
	var d diary
	var failed atomic.Bool
	job := newJob(weir.Config{Workers: oneSlot, ScratchDir: t.TempDir()})
	out := collect(d.watch(d.watch(numbers(job, "in", 50), "producer", nil).Blocking(), "reader", func(n int) error {
		if n == 25 && !failed.Swap(true) {
			return errPlanned
		}
		return nil
	}), "out")
	status := finish(t, start(t, job))
	testutil.Equal(t, d.read(), []string{"+producer0", "-producer0", "+reader0", "-reader0", "+reader0", "-reader0"})
	testutil.Equal(t, out.Committed(), upTo(50))
	testutil.Equal(t, []int64{status.Operators[0].Read, status.Operators[3].Written}, []int64{50, 50})
}

func TestNoRecordIsLateAfterABlockingEdge(t *testing.T) {
	weirtest.Run(t, weir.Config{ScratchDir: t.TempDir()}, func(t *testing.T, h *weirtest.Harness) {
		in, out := weirtest.Operator(h, func(s stream) stream {
			s.EventTime(func(n int) time.Time { return time.Unix(int64(n), 0) }, 0)
			sums := weir.Reduce(weir.KeyBy(s.Blocking(), func(int) int { return 0 }).Tumbling(10*time.Second), "sum", func(a, b int) int { return a + b })
			return weir.Map(sums, func(r weir.Result[int, int]) int { return r.Value })
		})
		in.Send(1, 50, 2)
		h.End()
		testutil.Equal(t, out.Committed(), []int{3, 50})
	})
}

func TestStagedJobStopsWithoutACheckpointAndRefusesRequests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		job := newJob(weir.Config{Schedule: graph.LazyFromSources, CheckpointDir: t.TempDir(), SavepointDir: t.TempDir()})
		out := collect(numbers(job, "in", 100).RateLimit(1), "out")
		h := start(t, job)
		time.Sleep(10 * time.Second)
		_, checkpointErr := h.Checkpoint(t.Context())
		_, savepointErr := h.Savepoint(t.Context())
		for _, err := range []error{checkpointErr, savepointErr, h.Rescale(t.Context(), 2)} {
			testutil.ErrorContains(t, err, "staged")
			if !errors.Is(err, execution.ErrRefused) {
				t.Errorf("got %v", err)
			}
		}
		if err := h.Stop(); err != nil || h.Status().State != execution.Stopped || len(out.Committed()) > 0 {
			t.Fatalf("the job is %s, with %d records: %v", h.Status().State, len(out.Committed()), err)
		}
		finish(t, start(t, job))
		testutil.Equal(t, out.Committed(), upTo(100))
	})
}

func TestStagedJobResumesACheckpointOfAStreamingOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg, out := weir.Config{Parallelism: 2, CheckpointDir: t.TempDir()}, weirtest.NewOutput[int]("out")
		run := func() *weir.Handle {
			job := newJob(cfg)
			weir.To(tally(numbers(job, "in", 100).RateLimit(10), "a"), "out", out.Sink())
			return start(t, job)
		}
		h := run()
		time.Sleep(3 * time.Second)
		if err := h.Stop(); err != nil || len(out.Committed()) == 0 {
			t.Fatal(err)
		}
		cfg.Shuffle, cfg.Workers = graph.Blocking, oneSlot
		finish(t, run())
		testutil.Equal(t, testutil.Sorted(out.Committed()), upTo(100))
	})
}

func TestStagesThatCouldDeadlockOrLoseAreRefused(t *testing.T) {
	type private struct{ n int }
	for want, build := range map[string]func(*weir.Job){
		"keep its sender from finishing": func(job *weir.Job) {
			in := numbers(job, "in", 1)
			collect(in.Union(tally(in, "a").Blocking()), "out")
		},
		"or a co-location group keep": func(job *weir.Job) {
			tally(numbers(job, "in", 1).CoLocationGroup("pair").Blocking(), "a").CoLocationGroup("pair")
		},
		"it follows its files": func(job *weir.Job) {
			weir.Map(weir.From(job, "in", file.Lines("in").Follow()).Blocking(), func(string) int { return 0 })
		},
		"an inbox needs checkpoints": func(job *weir.Job) { collect(weir.NewInbox[int](job, "in").Stream().Blocking(), "out") },
		"a blocking edge stores its input": func(job *weir.Job) {
			weir.Map(weir.Map(numbers(job, "in", 1), func(n int) private { return private{n} }).Blocking(), func(p private) int { return p.n })
		},
	} {
		job := newJob(weir.Config{})
		build(job)
		_, err := job.Plan()
		testutil.ErrorContains(t, err, want)
	}
	for _, c := range []checkpoint.Config{{Interval: time.Second}, {Alignment: checkpoint.Unaligned}} {
		job := newJob(weir.Config{Schedule: graph.LazyFromSources, Checkpoints: c})
		numbers(job, "in", 1)
		_, err := job.Plan()
		testutil.ErrorContains(t, err, "its only checkpoint is its last")
	}
}

// A task that is told to end once its region has finished must not take that for a failure.
// There are many, since each has only a moment in which it could.
func TestRegionsEndWithoutARestart(t *testing.T) {
	job := newJob(weir.Config{Parallelism: 100, Workers: oneSlot, Schedule: graph.LazyFromSources})
	for i := range 30 {
		numbers(job, fmt.Sprint("in ", i), 1)
	}
	if status := finish(t, start(t, job)); status.Restarts > 0 {
		t.Errorf("%d restarts, the last after: %v", status.Restarts, status.Err)
	}
}
