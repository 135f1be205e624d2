package remote_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/execution"
	"github.com/weir/weir/graph"
	"github.com/weir/weir/internal/task/fault"
	"github.com/weir/weir/internal/testing/testbackend"
	"github.com/weir/weir/internal/testing/testcluster"
	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/restart"
	"github.com/weir/weir/statebackend"
	"github.com/weir/weir/storage"
	"github.com/weir/weir/weirtest"
)

func TestQueriesAndMetricsComeFromAllWorkers(t *testing.T) {
	r := newRig(t)
	r.start(3)
	r.feed()
	query, err := weir.NewQuery[int, int](r.job, "count", "value")
	r.must(err)
	for key := range keys + 1 {
		a, err := query.Get(r.Context(), key)
		r.must(err)
		equal(r, "found", a.Found, key < keys)
		equal(r, "the count is 10", a.Value == 10, key < keys)
	}
	counted := func() (in int64) {
		for _, task := range r.job.Metrics().Tasks[3:] {
			in += task.Operators[0].In
		}
		return in
	}
	testserver.Eventually(r, "the metrics", func() bool { return counted() == r.limit.Load() })
	r.limit.Add(keys)
	r.finish()
	equal(r, "records in the last metrics", counted(), r.limit.Load())
}

// A gate passes records on, unless it is closed.
type gate func(n int) error

func (g gate) Process(out *weir.Emitter[int], n int) error {
	err := g(n)
	out.Emit(n)
	return err
}

func gated(s weir.Stream[int], name string, g gate) weir.Stream[int] {
	return weir.Transform(s, name, func(weir.Scope) gate { return g })
}

func TestStuckChannelHoldsUpNoOtherOnItsLink(t *testing.T) {
	r := newRig(t)
	r.Config.StuckAfter = 200 * time.Millisecond
	flood := make([]int, 300_000)
	var sent atomic.Int64
	open := make(chan struct{})
	r.Build = func(job *weir.Job) {
		floods := gated(weir.From(job, "flood", weirtest.Records(flood, flood)), "sent", func(int) error { sent.Add(1); return nil })
		stuck := gated(floods.Rebalance(), "stuck", func(int) error { <-open; return nil })
		weir.To(stuck, "drop", weir.EachFunc(func(context.Context, int) error { return nil }))
		r.output(numbered(r.input(job)))
	}
	r.Config.Parallelism, r.Settle = 2, time.Hour
	r.start(2)
	r.await("the stuck calls", func(s execution.Status) bool {
		return len(slices.DeleteFunc(slices.Clone(s.Stuck), func(s execution.Stuck) bool {
			return s.Operator != "stuck" || !strings.Contains(s.Stack, "gate.Process")
		})) == 2
	})
	r.feed()
	r.feed()
	// Each of four channels is full at 8 batches, with one more at each end.
	if n := sent.Load(); n > 4*10*1024 {
		r.Errorf("%d records have been sent to tasks that take none", n)
	}
	close(open)
	r.finish()
	equal(r, "records sent", sent.Load(), int64(2*len(flood)))
}

func TestBarriersOvertakeRecordsFromOtherWorkers(t *testing.T) {
	r := newRig(t)
	r.Config.Checkpoints.Alignment, r.Config.Parallelism, r.Settle = checkpoint.Unaligned, 2, time.Hour
	var slow, fails atomic.Bool
	slow.Store(true)
	r.Build = func(job *weir.Job) {
		r.output(gated(numbered(r.input(job)), "slow", slowThenFailing(&slow, &fails)))
	}
	r.restoreQueuedRecords(&slow, &fails)
}

func slowThenFailing(slow, fails *atomic.Bool) gate {
	return func(int) error {
		if fails.Swap(false) {
			return errPlanned
		} else if slow.Load() {
			time.Sleep(5 * time.Millisecond)
		}
		return nil
	}
}

// restoreQueuedRecords takes a checkpoint while the channels are full, and restarts from it.
func (r *rig) restoreQueuedRecords(slow, fails *atomic.Bool) {
	r.workerFaults = fault.LongQueues{}
	r.start(2)
	r.limit.Store(5000 * keys)
	testserver.Eventually(r, "full channels", func() bool { return r.reads.Load() > 10_000 })
	r.checkpoint()
	if n := r.job.Status().Checkpoints.Latest.InFlight; n < 5000 {
		r.Fatalf("the checkpoint holds %d records", n)
	}
	fails.Store(true)
	slow.Store(false)
	if status := r.finish(); status.Restarts != 1 || !errors.Is(status.Err, errPlanned) {
		r.Fatalf("%d restarts, after: %v", status.Restarts, status.Err)
	}
}

func TestJSONValuesCrossWorkersAndUnalignedCheckpoints(t *testing.T) {
	r := newRig(t)
	r.Config.Checkpoints.Alignment, r.Config.Parallelism, r.Settle = checkpoint.Unaligned, 2, time.Hour
	var slow, fails atomic.Bool
	slow.Store(true)
	r.Build = func(job *weir.Job) {
		objects := weir.Map(r.input(job), func(n int) map[string]any { return map[string]any{"n": []any{json.Number(strconv.Itoa(n))}} })
		numbers := weir.Map(objects.Rebalance(), func(object map[string]any) int {
			n, _ := object["n"].([]any)[0].(json.Number).Int64() // A wrong number shows in the output.
			return int(n)
		})
		r.output(gated(numbers, "slow", slowThenFailing(&slow, &fails)))
	}
	r.restoreQueuedRecords(&slow, &fails)
}

func TestPermanentErrorInAWorkerEndsTheJob(t *testing.T) {
	r := newRig(t)
	r.Build = func(job *weir.Job) {
		r.output(gated(r.input(job), "bad", func(int) error { return restart.Permanent(errPlanned) }))
	}
	r.start(2)
	r.limit.Store(1)
	r.wantError(r.job.Wait(), "bad (subtask", "planned failure")
	equal(r, "restarts", r.job.Status().Restarts, 0)
}

// A fickle value is stored by its own methods, which fail for some.
type fickle struct{ n int }

func (f fickle) MarshalBinary() ([]byte, error) {
	if f.n == 1 {
		return nil, errPlanned
	}
	return fmt.Append(nil, f.n, strings.Repeat(" ", f.n)), nil
}

func (f *fickle) UnmarshalBinary(b []byte) error {
	if _, err := fmt.Sscan(string(b), &f.n); err != nil || f.n != 2 {
		return err
	}
	panic(errPlanned)
}

func TestRecordThatCannotCrossFailsItsTask(t *testing.T) {
	for bad, want := range map[int]string{1: "between workers", 2: "panic", 3: ""} {
		t.Run(want, func(t *testing.T) {
			r := newRig(t)
			r.Config.Restart, r.Config.Parallelism, r.Settle = restart.None{}, 2, time.Hour
			var sum atomic.Int64
			r.Build = func(job *weir.Job) {
				values := weir.From(job, "in", weirtest.Records([]fickle{{200}, {bad}, {20_000}}))
				weir.To(values.Broadcast(), "out", weir.EachFunc(func(_ context.Context, f fickle) error { sum.Add(int64(f.n)); return nil }))
			}
			r.job = r.Lead(nil)
			r.Work(r.Context(), 1)
			r.Work(r.Context(), 1)
			if err := r.job.Wait(); want != "" {
				r.wantError(err, want, "planned failure")
			} else {
				r.must(err)
				equal(r, "the sum", sum.Load(), 2*20_203)
			}
		})
	}
}

func TestWorkersFetchArtifacts(t *testing.T) {
	r := newRig(t)
	path := filepath.Join(t.TempDir(), "word")
	r.must(os.WriteFile(path, []byte("hello"), 0o600))
	r.Build = func(job *weir.Job) {
		job.Artifact("word", path)
		r.output(weir.Transform(r.input(job), "check", func(s weir.Scope) gate {
			s.OnOpen(func(context.Context) error {
				own, _ := s.Artifact("word")
				if word, err := os.ReadFile(own); string(word) != "hello" {
					return restart.Permanent(fmt.Errorf("the artifact is %q: %w", word, err))
				}
				return nil
			})
			return func(int) error { return nil }
		}))
	}
	first := r.start(1)[0]
	r.must(os.Remove(path))
	r.awaitRunningIn(first, r.Work(r.Context(), 1))
	r.feed()
	r.finish()
}

func TestPartitionsOfALostWorkerAreMadeAgain(t *testing.T) {
	r := newRig(t)
	r.Config.Checkpoints, r.Config.Shuffle, r.Config.Parallelism, r.Settle = checkpoint.Config{}, graph.Blocking, 3, 50*time.Millisecond
	open := make(chan struct{})
	r.Build = func(job *weir.Job) {
		r.output(weir.Transform(numbered(r.input(job)), "wait", func(s weir.Scope) gate {
			s.OnOpen(func(ctx context.Context) error {
				select {
				case <-open:
				case <-ctx.Done():
				}
				return nil
			})
			return func(int) error { return nil }
		}))
	}
	workers := []*testcluster.Worker{}
	r.job = r.Lead(nil)
	for range 3 {
		workers = append(workers, r.Work(r.Context(), 1))
	}
	r.await("the sources", func(s execution.Status) bool { return len(workersOf(s)) > 0 })
	r.limit.Store(5000 * keys)
	r.end.Store(true)
	before := r.await("the readers", func(s execution.Status) bool { return s.Attempts[3].State == execution.Starting })
	for _, w := range workers {
		testserver.Eventually(r, "the worker to join", w.Joined)
	}

	lost := before.Attempts[0].Worker
	workers[slices.IndexFunc(workers, func(w *testcluster.Worker) bool { return w.Name() == lost })].Kill()
	r.await("the loss", func(s execution.Status) bool { return s.Restarts > 0 })
	close(open)
	after := r.finish()
	for i, a := range after.Attempts[:3] {
		equal(r, "a source has run again", a.Number != before.Attempts[i].Number, before.Attempts[i].Worker == lost)
	}
	equal(r, "restarts", after.Restarts, 1)
}

func TestWorkerKeepsOnlyTheTablesThatARestartWouldRead(t *testing.T) {
	testbackend.Each(t, testbackend.OnDisk(), func(t *testing.T, backend statebackend.Backend) {
		r := newRig(t)
		objects := &counted{Storage: storage.Memory(), extension: testbackend.Extension(backend)}
		r.Config.CheckpointDir, r.Config.Storage, r.Config.Backend, r.Config.StateMemory = "", objects, backend, 1<<10
		var fails atomic.Bool
		r.Build = func(job *weir.Job) {
			r.output(gated(numbered(r.input(job)), "gate", func(int) error {
				if fails.Swap(false) {
					return errPlanned
				}
				return nil
			}))
		}
		r.start(1)
		for range 12 {
			r.feed()
			r.checkpoint()
		}
		r.checkpoint()
		stored, err := objects.List(r.Context(), "data")
		r.must(err)
		kept, err := fs.Glob(os.DirFS(r.Config.ScratchDir), "*/kept/*")
		r.must(err)
		if len(kept) == 0 || int(objects.tables.Load()) <= len(kept) {
			r.Fatalf("%d of %d tables are kept", len(kept), objects.tables.Load())
		}
		for _, path := range kept {
			equal(r, path+" is in a checkpoint", slices.Contains(stored, "data/"+filepath.Base(path)), true)
		}
		fails.Store(true)
		r.feed()
		equal(r, "restarts", r.finish().Restarts, 1)
		equal(r, "tables downloaded", objects.downloads.Load(), 0)
	})
}

func TestStateOnDiskFollowsALostWorkerAndRescales(t *testing.T) {
	testbackend.Each(t, testbackend.OnDisk(), func(t *testing.T, backend statebackend.Backend) {
		r := newRig(t)
		r.Config.CheckpointDir = ""
		r.Config.Storage = storage.Memory()
		r.Config.Backend = backend
		r.Config.StateMemory = 1 << 10
		workers := r.start(3)
		r.feed()
		r.checkpoint()
		stored, err := r.Config.Storage.List(r.Context(), "data")
		r.must(err)
		isShared := func(name string) bool { return filepath.Ext(name) == testbackend.Extension(backend) }
		equal(r, "the checkpoint has the store's files", slices.ContainsFunc(stored, isShared), true)

		workers[1].Kill()
		r.awaitRunningIn(workers[0], workers[2])
		r.feed()
		r.checkpoint()
		r.must(r.job.Rescale(r.Context(), 1))
		r.feed()
		equal(r, "tasks", len(r.finish().Attempts), 2)
	})
}

// counted storage tells how many of a backend's shared files are written and read.
type counted struct {
	storage.Storage
	extension         string
	tables, downloads atomic.Int64
}

func (c *counted) Create(ctx context.Context, name string, write func(io.Writer) error) error {
	if strings.HasSuffix(name, c.extension) {
		c.tables.Add(1)
	}
	return c.Storage.Create(ctx, name, write)
}

func (c *counted) Open(ctx context.Context, name string) (io.ReadCloser, error) {
	if strings.HasSuffix(name, c.extension) {
		c.downloads.Add(1)
	}
	return c.Storage.Open(ctx, name)
}
