package scheduling

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/weir/weir"
	"github.com/weir/weir/control"
	"github.com/weir/weir/execution"
	"github.com/weir/weir/graph"
	"github.com/weir/weir/internal/testing/testutil"
)

// watch asks a job for all its figures without a pause, until it has ended.
func watch(t *testing.T, h *weir.Handle) {
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(control.Collector(h))
	var watchers sync.WaitGroup
	repeat := func(look func() error) {
		watchers.Go(func() {
			for ended := false; !ended; runtime.Gosched() {
				select {
				case <-h.Done():
					ended = true
				default:
				}
				if err := look(); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	repeat(func() error { _, err := registry.Gather(); return err })
	repeat(func() error { h.Diagnose(); return nil })
	for range 3 {
		seen := map[string][]int64{}
		repeat(func() error {
			for _, task := range h.Metrics().Tasks {
				attempt, now := fmt.Sprint(task.Vertex, " ", task.Subtask, ", attempt ", task.Attempt), counters(task)
				for i, before := range seen[attempt] {
					if i >= len(now) || now[i] < before {
						return fmt.Errorf("%s: counters fell from %v to %v", attempt, seen[attempt], now)
					}
				}
				seen[attempt] = now
			}
			return nil
		})
	}
	t.Cleanup(watchers.Wait)
}

func counters(task execution.TaskMetrics) []int64 {
	all := []int64{int64(task.Total.Busy), int64(task.Total.Idle), int64(task.Total.Blocked)}
	for _, op := range task.Operators {
		all = append(all, op.In, op.Out, op.Late, op.DeadLetters, op.CacheHits, op.CacheMisses)
	}
	for _, op := range task.Operators {
		for _, m := range op.Custom {
			if m.Kind != "gauge" {
				all = append(all, int64(m.Value))
			}
		}
	}
	return all
}

func TestCountersNeverFallWhileAJobIsWatchedThroughItsLife(t *testing.T) {
	var failIn atomic.Value
	fail := func(step string) error {
		if failIn.CompareAndSwap(step, "") {
			return errPlanned
		}
		return nil
	}
	dir, running := t.TempDir(), make(chan int, 1000)
	build := func(listeners ...execution.Listener) *weir.Job {
		job := newJob(weir.Config{Parallelism: 2, CheckpointDir: dir, Standby: listeners != nil, Listeners: listeners})
		tally(weir.From(job, "spared", naturals(2)).RateLimit(1000), "apart")
		hook(tally(weir.From(job, "in", naturals(2)).RateLimit(1000), "count"), "moody", func(s weir.Scope) hooked {
			measure := measuring(s)
			// The build runs the constructor too, for a single subtask.
			if _, subtasks := s.Subtask(); subtasks > 1 && fail("constructor") != nil {
				panic(errPlanned)
			}
			s.OnOpen(func(context.Context) error { return fail("open") })
			return func(n int) error { return errors.Join(measure(n), fail("record")) }
		})
		return job
	}
	owner := start(t, build())
	h := start(t, build(func(s execution.Status) {
		if s.State == execution.Running {
			running <- s.Restarts
		}
	}))
	watch(t, h)
	testutil.Equal(t, owner.Stop(), nil)
	<-running
	for i, step := range []string{"record", "open", "record", "constructor"} {
		failIn.Store(step)
		if step != "record" {
			testutil.Equal(t, h.Rescale(t.Context(), 2+i), nil)
		}
		for <-running <= i {
		}
	}
	for _, parallelism := range []int{8, 1, 4} {
		testutil.Equal(t, h.Rescale(t.Context(), parallelism), nil)
	}
	testutil.Equal(t, h.Stop(), nil)
	testutil.Equal(t, h.Status().Restarts, 4)
}

func TestCountersNeverFallWhileStagesComeAndGo(t *testing.T) {
	var failed atomic.Bool
	job := newJob(weir.Config{Parallelism: 4, Shuffle: graph.Blocking, ScratchDir: t.TempDir()})
	watched := make(chan struct{})
	first := hook(numbers(job, "in", 400), "gate", func(weir.Scope) hooked { return func(int) error { <-watched; return nil } })
	out := collect(hook(tally(laps(first, 3, func(s stream) stream { return tally(s, "round") }), "count"), "once", func(weir.Scope) hooked {
		return func(int) error {
			if !failed.Swap(true) {
				return errPlanned
			}
			return nil
		}
	}), "out")
	h := start(t, job)
	watch(t, h)
	close(watched)
	testutil.Equal(t, finish(t, h).Restarts, 1)
	testutil.Equal(t, testutil.Sorted(out.Committed()), upTo(400))
}
