package streams

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/execution"
	"github.com/weir/weir/internal/testing/testutil"
	"github.com/weir/weir/storage"
)

func collect(into *[]int) weir.Sink[int, []int] {
	return weir.CommitFunc(func(_ context.Context, _ weir.TxnID, records []int) error {
		*into = append(*into, records...)
		return nil
	})
}

func TestPushesTakeEffectOnceAcrossRestarts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		job := weir.NewJob("job", weir.Config{Logger: quiet})
		inbox := weir.NewInbox[int](job, "in")
		var failed atomic.Bool
		checked := weir.TryMap(inbox.Stream(), func(n int) (int, error) {
			if n == 4 && !failed.Swap(true) {
				return 0, errors.New("once")
			}
			return n, nil
		})
		var committed, seen []int
		weir.To(checked, "committed", collect(&committed))
		weir.To(checked, "seen", weir.EachFunc(func(_ context.Context, n int) error { seen = append(seen, n); return nil }))

		first := testutil.Must(inbox.Push(t.Context(), 1)) // before the start
		running := testutil.Must(job.Start(t.Context()))
		synctest.Wait()
		expect(t, seen, 1)
		expect(t, committed)
		if err := first.Wait(t.Context()); err != nil {
			t.Fatal(err)
		}
		expect(t, committed, 1)

		for n := 2; n <= 5; n++ {
			testutil.Must(inbox.Push(t.Context(), n))
		}
		inbox.Close()
		if err := running.Wait(); err != nil {
			t.Fatal(err)
		}
		expect(t, committed, 1, 2, 3, 4, 5)
		expect(t, seen, 1, 2, 3, 2, 3, 4, 5)
		if _, err := inbox.Push(t.Context(), 6); !errors.Is(err, weir.ErrInboxClosed) {
			t.Fatalf("a push after Close gave %v", err)
		}
	})
}

func TestReceiptReportsAJobThatFailed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		job, cause := weir.NewJob("job", weir.Config{Logger: quiet}), errors.New("no space")
		inbox := weir.NewInbox[int](job, "in")
		weir.To(inbox.Stream(), "out", weir.EachFunc(func(context.Context, int) error { return cause }))
		testutil.Must(job.Start(t.Context()))
		if err := testutil.Must(inbox.Push(t.Context(), 1)).Wait(t.Context()); !errors.Is(err, execution.ErrEnded) || !errors.Is(err, cause) {
			t.Fatalf("got %v", err)
		}
		if _, err := inbox.Push(t.Context(), 2); !errors.Is(err, execution.ErrEnded) {
			t.Fatalf("a push after the end gave %v", err)
		}
	})
}

func TestFullInboxTakesACheckpoint(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		job := weir.NewJob("job", weir.Config{Checkpoints: checkpoint.Config{Interval: time.Hour}})
		inbox := weir.NewInbox[int](job, "in")
		var committed, want []int
		weir.To(inbox.Stream(), "out", collect(&committed))
		running, began := testutil.Must(job.Start(t.Context())), time.Now()
		for n := range 70_000 {
			testutil.Must(inbox.Push(t.Context(), n))
			want = append(want, n)
		}
		if running.Status().Checkpoints.Completed == 0 || time.Since(began) >= time.Hour {
			t.Error("the pushes went without a checkpoint, or waited for the periodic one")
		}
		inbox.Close()
		if err := running.Wait(); err != nil || !slices.Equal(committed, want) {
			t.Fatalf("committed %d records, %v", len(committed), err)
		}
	})
}

func TestCommitFuncRepeatsOnlyWhatItMust(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := weir.Config{Storage: storage.Memory(), Parallelism: 2, Logger: quiet}
		var accepted []weir.TxnID
		calls := 0
		run := func(records ...int) {
			job := weir.NewJob("job", cfg)
			inbox := weir.NewInbox[int](job, "in")
			weir.To(inbox.Stream(), "out", weir.CommitFunc(func(_ context.Context, id weir.TxnID, _ []int) error {
				calls++
				if calls == 2 {
					return errors.New("once")
				}
				accepted = append(accepted, id)
				return nil
			}))
			for _, n := range records {
				testutil.Must(inbox.Push(t.Context(), n))
			}
			inbox.Close()
			if err := job.Run(t.Context()); err != nil {
				t.Fatal(err)
			}
		}
		run(1, 2)
		if len(accepted) != 2 || accepted[0] == accepted[1] {
			t.Fatalf("one process accepted %v", accepted)
		}
		run()
		expect(t, accepted[2:], accepted[:2]...)
	})
}

func TestSlowCommitFuncHoldsTheJobBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		job := weir.NewJob("job", weir.Config{})
		inbox := weir.NewInbox[int](job, "in")
		release := make(chan struct{})
		var passed atomic.Int64
		counted := weir.Map(inbox.Stream(), func(n int) int { passed.Add(1); return n })
		weir.To(counted, "out", weir.CommitFunc(func(context.Context, weir.TxnID, []int) error { <-release; return nil }))
		running := testutil.Must(job.Start(t.Context()))
		push := func() {
			for n := range 30_000 {
				testutil.Must(inbox.Push(t.Context(), n))
			}
			time.Sleep(3 * time.Second) // on the bubble's clock, so that the commit is overdue
		}
		push()
		push()
		expect(t, []int64{passed.Load()}, 30_000)
		close(release)
		inbox.Close()
		if err := running.Wait(); err != nil {
			t.Fatal(err)
		}
		expect(t, []int64{passed.Load()}, 60_000)
	})
}

func TestInboxStaysClosedInALaterProcess(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := weir.Config{Storage: storage.Memory(), Logger: quiet}
		// The second inbox keeps the job running.
		build := func() (*weir.Job, *weir.Inbox[int]) {
			job := weir.NewJob("job", cfg)
			inbox := weir.NewInbox[int](job, "in")
			both := inbox.Stream().Union(weir.NewInbox[int](job, "other").Stream())
			weir.To(both, "out", weir.EachFunc(func(context.Context, int) error { return nil }))
			return job, inbox
		}
		for _, step := range []func(*weir.Inbox[int]){
			(*weir.Inbox[int]).Close,
			func(inbox *weir.Inbox[int]) {
				if _, err := inbox.Push(t.Context(), 1); !errors.Is(err, weir.ErrInboxClosed) {
					t.Errorf("a push after the resume gave %v", err)
				}
			},
		} {
			job, inbox := build()
			handle := testutil.Must(job.Start(t.Context()))
			synctest.Wait()
			step(inbox)
			synctest.Wait()
			if err := handle.Stop(); err != nil {
				t.Fatal(err)
			}
		}

		job, inbox := build()
		testutil.Must(inbox.Push(t.Context(), 1))
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		testutil.ErrorContains(t, job.Run(ctx), "in: new input", "the inbox is closed")
	})
}
