package scheduling

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/execution"
	"github.com/weir/weir/graph"
	"github.com/weir/weir/internal/testing/testbackend"
	"github.com/weir/weir/internal/testing/testutil"
)

type everything struct {
	last   weir.Value[[]int]
	all    weir.List[int]
	counts weir.OrderedMap[int, string]
}

func newEverything(s *weir.Setup[string, int]) everything {
	weir.NewValue[int](s, "private")
	return everything{
		weir.NewValue[[]int](s, "last", weir.ClockTTL(time.Hour), weir.Queryable()),
		weir.NewList[int](s, "all", weir.Queryable()),
		weir.NewOrderedMap[int, string](s, "names", weir.Queryable()),
	}
}

func (e everything) Process(c *weir.Context[string, int], n int) error {
	e.last.Set([]int{n})
	e.all.Append(n)
	e.counts.Set(n, c.Key())
	return nil
}

func TestEachKindOfStateCanBeQueried(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		job := newJob(weir.Config{Parallelism: 3, Checkpoints: checkpoint.Config{Interval: 24 * time.Hour}})
		in := weir.NewInbox[int](job, "in")
		weir.Process(weir.KeyBy(in.Stream(), func(n int) string { return []string{"even", "odd"}[n%2] }), "op", newEverything)
		h, ctx := start(t, job), t.Context()
		testutil.Must(in.Push(ctx, 1))
		synctest.Wait()
		id := testutil.Must(h.Checkpoint(ctx))
		testutil.Must(in.Push(ctx, 3))
		synctest.Wait()

		last := testutil.Must(weir.NewQuery[string, []int](h, "op", "last"))
		answer := testutil.Must(last.Get(ctx, "odd"))
		testutil.Equal(t, answer, weir.Answer[[]int]{Value: []int{3}, Found: true, Checkpoint: id})
		answer.Value[0] = -1 // it is a copy
		testutil.Equal(t, testutil.Must(last.Get(ctx, "odd")).Value, []int{3})
		testutil.Equal(t, testutil.Must(last.Get(ctx, "even")).Found, false)
		testutil.Equal(t, testutil.Must(testutil.Must(weir.NewQuery[string, []int](h, "op", "all")).Get(ctx, "odd")).Value, []int{1, 3})
		testutil.Equal(t, testutil.Must(testutil.Must(weir.NewQuery[string, map[int]string](h, "op", "names")).Get(ctx, "odd")).Value, map[int]string{1: "odd", 3: "odd"})
		testutil.Equal(t, string(testutil.Must(h.QueryJSON(ctx, "op", "all", "odd")).Value), "[1,3]")
		time.Sleep(2 * time.Hour)
		testutil.Equal(t, testutil.Must(last.Get(ctx, "odd")).Found, false)

		_, private := weir.NewQuery[string, int](h, "op", "private")
		_, value := weir.NewQuery[string, string](h, "op", "last")
		_, key := weir.NewQuery[int, []int](h, "op", "last")
		for _, err := range []error{private, value, key} {
			if !errors.Is(err, weir.ErrBadQuery) {
				t.Errorf("got %v", err)
			}
		}
		_ = h.Stop()
		if !errors.Is(func() error { _, err := last.Get(ctx, "odd"); return err }(), execution.ErrEnded) {
			t.Error("a job that has ended answers")
		}
	})
}

// Every key has a count that a checkpoint covers, so no answer may ever be lower, whichever
// attempt gives it.
func TestQueriesFollowRestartsAndRescales(t *testing.T) {
	for _, backend := range testbackend.All() {
		cfg := testbackend.Config(backend, 1)
		cfg.ScratchDir = t.TempDir()
		cfg.Parallelism, cfg.Workers = 2, []graph.Worker{{Name: "x", Slots: 3}, {Name: "y", Slots: 3}}
		var fail atomic.Bool
		job := newJob(cfg)
		in := weir.NewInbox[int](job, "in")
		hook(tally(in.Stream(), "a", weir.Queryable()), "fails", func(weir.Scope) hooked {
			return func(int) error {
				if fail.Swap(false) {
					return errPlanned
				}
				return nil
			}
		})
		h := start(t, job)
		counts := testutil.Must(weir.NewQuery[int, int](h, "a", "value"))
		var covered, pushed atomic.Int64
		var askers sync.WaitGroup
		ctx, stop := context.WithCancel(t.Context())
		for asker := range 3 {
			askers.Go(func() {
				for key := asker; ; key++ {
					least := covered.Load()
					a, err := counts.Get(ctx, key%10)
					if ctx.Err() != nil {
						return
					} else if n := int64(a.Value); err != nil || n < least || n > pushed.Load() {
						t.Errorf("got %d, want at least %d: %v", n, least, err)
						return
					}
				}
			})
		}
		for _, parallelism := range []int{5, 1, 3} {
			fail.Store(true)
			pushed.Add(1)
			var last weir.Receipt
			for n := range 10 {
				last = testutil.Must(in.Push(ctx, n))
			}
			for confirmed := false; !confirmed; {
				_, _ = h.Checkpoint(ctx) // the failure may abandon it
				confirmed = h.Status().Operators[0].Read == 10*pushed.Load() && !fail.Load()
			}
			if err := errors.Join(h.Rescale(ctx, parallelism), last.Wait(ctx)); err != nil {
				t.Fatal(err)
			}
			covered.Add(1)
			for key := range 10 {
				testutil.Equal(t, int64(testutil.Must(counts.Get(ctx, key)).Value), covered.Load())
			}
		}
		stop()
		askers.Wait()
		testutil.Equal(t, h.Status().Restarts, 3)
	}
}

func TestFinishedSubtaskOfAStagedJobRefusesQueries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		job := newJob(weir.Config{ScratchDir: t.TempDir()})
		slowly(time.Minute)(tally(numbers(job, "in", 1), "a", weir.Queryable()).Blocking())
		h := start(t, job)
		time.Sleep(time.Second)
		if _, err := testutil.Must(weir.NewQuery[int, int](h, "a", "value")).Get(t.Context(), 0); !errors.Is(err, execution.ErrRefused) {
			t.Errorf("got %v", err)
		}
		finish(t, h)
	})
}
