package streams

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/testing/testutil"
	"github.com/weir/weir/restart"
	"github.com/weir/weir/weirtest"
)

// takes answers n after n seconds.
func takes(ctx context.Context, n int) (int, error) {
	select {
	case <-time.After(time.Duration(n) * time.Second):
		return n, nil
	case <-ctx.Done():
		return 0, ctx.Err()
	}
}

func async(options weir.AsyncOptions, call func(context.Context, int) (int, error)) func(weir.Stream[int]) weir.Stream[int] {
	return func(s weir.Stream[int]) weir.Stream[int] { return weir.Async(s, "call", options, call) }
}

func TestAsyncOrder(t *testing.T) {
	for unordered, want := range map[bool][2][]int{false: {nil, {3, 1, 2}}, true: {{1, 2}, {3}}} {
		weirtest.Run(t, weir.Config{}, func(t *testing.T, h *weirtest.Harness) {
			in, out := weirtest.Operator(h, async(weir.AsyncOptions{Unordered: unordered}, takes))
			in.Send(3, 1, 2)
			h.Advance(2 * time.Second)
			expect(t, out.Take(), want[0]...)
			h.Advance(time.Second)
			expect(t, out.Take(), want[1]...)
		})
	}
}

func TestAsyncConcurrencyIsBoundedEvenWithinOneRecord(t *testing.T) {
	weirtest.Run(t, weir.Config{}, func(t *testing.T, h *weirtest.Harness) {
		var started, read atomic.Int64
		in, out := weirtest.Operator(h, func(s weir.Stream[int]) weir.Stream[int] {
			ones := weir.FlatMap(s, func(n int, emit func(int)) error {
				for read.Add(1); n > 0; n-- {
					emit(1)
				}
				return nil
			})
			return weir.Async(ones, "call", weir.AsyncOptions{Concurrency: 4}, func(ctx context.Context, n int) (int, error) {
				started.Add(1)
				return takes(ctx, n)
			})
		})
		in.Send(10, 2)
		expect(t, []int64{started.Load(), read.Load()}, 4, 1)
		h.Advance(time.Second)
		expect(t, []int64{started.Load(), read.Load()}, 8, 1)
		h.Advance(2 * time.Second)
		expect(t, []int{len(out.Take())}, 12)
	})
}

func TestFullAsyncHoldsTimersBack(t *testing.T) {
	weirtest.Run(t, weir.Config{}, func(t *testing.T, h *weirtest.Harness) {
		var fired atomic.Int64
		in, out := weirtest.Operator(h, func(s weir.Stream[int]) weir.Stream[int] {
			counts := weir.Aggregate(weir.KeyBy(s, itself).Tumbling(time.Second), "count", func(n, _ int) int { return n + 1 }, nil)
			ones := weir.Map(counts, func(r weir.Result[int, int]) int { fired.Add(1); return r.Value })
			return weir.Async(ones, "call", weir.AsyncOptions{Concurrency: 2}, takes)
		})
		for key := range 6 {
			in.SendAt(key, time.UnixMilli(0))
		}
		h.End()
		expect(t, []int64{fired.Load()}, 2)
		h.Advance(3 * time.Second)
		expect(t, out.Committed(), 1, 1, 1, 1, 1, 1)
	})
}

func TestWatermarkWaitsForAsyncResults(t *testing.T) {
	for _, unordered := range []bool{false, true} {
		weirtest.Run(t, weir.Config{}, func(t *testing.T, h *weirtest.Harness) {
			in, out := weirtest.Operator(h, func(s weir.Stream[int]) weir.Stream[int] {
				answers := weir.Async(s, "call", weir.AsyncOptions{Unordered: unordered}, takes)
				windows := weir.KeyBy(answers, func(int) bool { return true }).Tumbling(time.Second)
				return weir.Map(weir.Reduce(windows, "sum", func(a, b int) int { return a + b }), func(r weir.Result[bool, int]) int { return r.Value })
			})
			in.SendAt(5, time.UnixMilli(0))
			in.SendAt(1, time.UnixMilli(1))
			in.Watermark(time.UnixMilli(999))
			in.SendAt(2, time.UnixMilli(1000))
			h.Advance(4 * time.Second)
			expect(t, out.Take())
			h.Advance(time.Second)
			expect(t, out.Take(), 6)
		})
	}
}

func TestRequestsInFlightSurviveCrashAndRescale(t *testing.T) {
	weirtest.Run(t, weir.Config{}, func(t *testing.T, h *weirtest.Harness) {
		in, out := weirtest.Operator(h, async(weir.AsyncOptions{Concurrency: 5}, takes))
		in.Send(1, 9, 2, 8, 7) // 2 is answered but waits its turn
		h.Advance(3 * time.Second)
		h.Checkpoint()
		expect(t, out.Committed(), 1)
		h.Crash()

		// More requests are restored than there is room for.
		h.Config.Parallelism = 2
		h.Start(func(job *weir.Job) { out.Collect(async(weir.AsyncOptions{Concurrency: 1}, takes)(in.Stream(job))) })
		h.End()
		h.Advance(time.Minute)
		expect(t, testutil.Sorted(out.Committed()), 1, 2, 7, 8, 9)
	})
}

func TestAsyncTimeoutRetryAndDeadLetters(t *testing.T) {
	weirtest.Run(t, weir.Config{}, func(t *testing.T, h *weirtest.Harness) {
		var tries [3]atomic.Int64
		in, out, dead := weirtest.NewInput[int](h, "in"), weirtest.NewOutput[int]("out"), weirtest.NewOutput[weir.DeadLetter[int]]("dead")
		options := weir.AsyncOptions{Timeout: time.Second, Retry: restart.FixedDelay{Attempts: 2, Delay: time.Second}}
		h.Start(func(job *weir.Job) {
			answers := weir.Async(in.Stream(job), "call", options, func(ctx context.Context, n int) (int, error) {
				switch try := tries[n].Add(1); {
				case n == 0 && try == 2:
					return 42, nil
				case n == 1:
					return 0, restart.Permanent(errors.New("no such user"))
				}
				return takes(ctx, 100)
			})
			out.Collect(answers)
			dead.Collect(weir.DeadLetters[int](answers))
		})
		in.Send(0, 1, 2)
		h.Advance(5 * time.Second)
		expect(t, out.Take(), 42)
		expect(t, dead.Take(), weir.DeadLetter[int]{Record: 1, Error: "no such user"},
			weir.DeadLetter[int]{Record: 2, Error: "no result within 1s: context deadline exceeded"})
		expect(t, []int64{tries[0].Load(), tries[1].Load(), tries[2].Load()}, 2, 1, 3)
	})
}

func TestAsyncPanicFailsTheJob(t *testing.T) {
	weirtest.Run(t, weir.Config{}, func(t *testing.T, h *weirtest.Harness) {
		in, _ := weirtest.Operator(h, async(weir.AsyncOptions{}, func(context.Context, int) (int, error) { panic("boom") }))
		in.Send(1)
		testutil.ErrorContains(t, h.Err(), "call", "panic: boom")
	})
}
