package eventtime

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/testing/testutil"
	"github.com/weir/weir/weirtest"
)

// withOneAndTwoReaders runs a test of two splits that share a subtask, and
// that do not.
func withOneAndTwoReaders(t *testing.T, test func(*testing.T, *weirtest.Harness)) {
	for _, readers := range []int{1, 2} {
		t.Run(fmt.Sprint(readers), func(t *testing.T) { weirtest.Run(t, weir.Config{Parallelism: readers}, test) })
	}
}

func TestSlowestSplitSetsTheWatermark(t *testing.T) {
	withOneAndTwoReaders(t, func(t *testing.T, h *weirtest.Harness) {
		fast, slow, out := twoSplits(h, func(s weir.Stream[int]) weir.Stream[string] {
			return listed(oneKey(s.EventTime(at, 0)).Tumbling(10 * ms))
		})
		fast.Send(1, 11, 21)
		h.Advance(time.Minute)
		expectLines(t, out)
		slow.Send(2, 12)
		expectLines(t, out, "0-10 [1 2]")

		restart(h)
		fast.Send(31, 41)
		h.Advance(time.Minute)
		expectLines(t, out)
		slow.Send(13, 22)
		expectLines(t, out, "10-20 [11 12 13]")
		testutil.Equal(t, counts(h, "window").Late, 0)

		slow.Send(14)
		testutil.Equal(t, counts(h, "window").Late, 1)
	})
}

func TestMaxDelayHoldsTheWatermarkBack(t *testing.T) {
	for delay, want := range map[time.Duration][]string{5 * ms: {"0-10 [9]"}, weir.Forever: nil} {
		weirtest.Run(t, weir.Config{}, func(t *testing.T, h *weirtest.Harness) {
			in, out := weirtest.Operator(h, func(s weir.Stream[int]) weir.Stream[string] {
				return listed(oneKey(s.EventTime(at, delay)).Tumbling(10 * ms))
			})
			in.Send(14, 9)
			expectLines(t, out)
			in.Send(15)
			expectLines(t, out, want...)
		})
	}
}

func TestTimeGoesOnWithoutAnIdleSplit(t *testing.T) {
	withOneAndTwoReaders(t, func(t *testing.T, h *weirtest.Harness) {
		busy, quiet, out := twoSplits(h, func(s weir.Stream[int]) weir.Stream[string] {
			return listed(oneKey(s.EventTime(at, 0).IdleAfter(time.Second)).Tumbling(10 * ms))
		})
		busy.Send(1)
		h.Advance(900 * ms)
		busy.Send(11)
		expectLines(t, out)
		h.Advance(300 * ms)
		expectLines(t, out, "0-10 [1]")

		quiet.Send(2, 12) // and holds time back again
		busy.Send(31)
		expectLines(t, out)
		quiet.Send(20)
		expectLines(t, out, "10-20 [11 12]")
		testutil.Equal(t, counts(h, "window").Late, 1)
	})
}

func TestBackpressureIsNotIdleness(t *testing.T) {
	const backlog = 100_000 // more than the channels hold
	for name, cfg := range map[string]weir.Config{"one reader": {}, "two readers": {Parallelism: 2}} {
		// A slow operator holds a source up inside a read if the two are chained,
		// and otherwise between reads.
		for _, chained := range []bool{true, false} {
			t.Run(fmt.Sprint(name, ", chained ", chained), func(t *testing.T) {
				weirtest.Run(t, cfg, func(t *testing.T, h *weirtest.Harness) {
					gate := make(chan struct{})
					a, b, out := twoSplits(h, func(s weir.Stream[int]) weir.Stream[int] {
						s = s.EventTime(at, 0).IdleAfter(time.Second)
						if chained {
							s = behind(gate, s)
						}
						add := func(a, b int) int { return a + b }
						sizes := weir.Aggregate(oneKey(s).Tumbling(100*ms), "window", func(n, _ int) int { return n + 1 }, add)
						return behind(gate, weir.Map(sizes, func(r weir.Result[int, int]) int { return r.Value }))
					})
					h.Advance(500 * ms) // both have been polled in vain
					a.Send(every(1, 0, 200)...)
					b.Send(every(1, 0, 200)...)
					a.Send(every(1, 200, backlog)...)
					b.Send(every(1, 200, backlog)...)
					h.Advance(10 * time.Second)
					close(gate)
					h.End()
					testutil.Equal(t, counts(h, "window").Late, 0)
					testutil.Equal(t, out.Take(), slices.Repeat([]int{200}, backlog/100))
				})
			})
		}
	}
}

// behind lets no record pass until gate is closed.
func behind(gate <-chan struct{}, s weir.Stream[int]) weir.Stream[int] {
	return weir.Map(s, func(n int) int {
		<-gate
		return n
	})
}

func TestAlignBoundsOpenWindowsInABackfill(t *testing.T) {
	const span, sparseStep, drift = 20_000, 50, 200
	// mostOpen returns how far, at most, records were ahead of the watermark.
	mostOpen := func(align bool) (lead int64) {
		weirtest.Run(t, weir.Config{}, func(t *testing.T, h *weirtest.Harness) {
			dense, sparse, out := twoSplits(h, func(s weir.Stream[int]) weir.Stream[int64] {
				s = s.EventTime(at, 0)
				if align {
					s = s.Align(drift * ms)
				}
				return observed(oneKey(s), func(c *weir.Context[int, int64]) int64 {
					return c.Time().UnixMilli() - max(0, c.Watermark().UnixMilli())
				})
			})
			h.Stop()
			dense.Send(every(1, 0, span)...)
			sparse.Send(every(sparseStep, 0, span)...)
			h.End()
			h.Restore()
			leads := out.Committed()
			testutil.Equal(t, len(leads), span+span/sparseStep)
			lead = slices.Max(leads)
		})
		return lead
	}
	if lead := mostOpen(true); lead > drift+sparseStep+1 {
		t.Errorf("aligned splits were %d ms apart", lead)
	}
	if lead := mostOpen(false); lead < span/2 {
		t.Errorf("the splits are only %d ms apart without Align, so the test shows nothing", lead)
	}
}

func TestAlignWaitsForASlowSplitButNotForAnIdleOne(t *testing.T) {
	withOneAndTwoReaders(t, func(t *testing.T, h *weirtest.Harness) {
		fast, slow, out := twoSplits(h, func(s weir.Stream[int]) weir.Stream[int] {
			return s.EventTime(at, 0).Align(25 * ms).IdleAfter(time.Second)
		})
		slow.Send(0)
		out.Take()
		fast.Send(every(10, 0, 100)...)
		testutil.Equal(t, out.Take(), []int{0, 10, 20, 30}) // it is paused by the record that goes too far
		h.Checkpoint()
		slow.Send(21)
		testutil.Equal(t, slices.Sorted(slices.Values(out.Take())), []int{21, 40, 50})
		h.Advance(1200 * ms)
		testutil.Equal(t, out.Take(), []int{60, 70, 80, 90})
	})
}

func TestFutureRecordIsSetAsideBeforeItMovesTheWatermark(t *testing.T) {
	weirtest.Run(t, weir.Config{}, func(t *testing.T, h *weirtest.Harness) {
		future := weirtest.NewOutput[int]("future")
		in, out := weirtest.Operator(h, func(s weir.Stream[int]) weir.Stream[string] {
			future.Collect(s.EventTime(at, 0).SetAsideFuture(time.Hour))
			return listed(oneKey(s).Tumbling(10 * ms))
		})
		limit := int(time.Now().Add(time.Hour).UnixMilli())
		in.Send(1, limit+1, 2)
		h.Checkpoint()
		in.Send(limit+2, 3)
		h.Crash()
		h.Restore()
		in.Send(4)
		expectLines(t, out)
		in.Send(limit)
		expectLines(t, out, "0-10 [1 2 3 4]")
		testutil.Equal(t, counts(h, "input").Future, 2)
		testutil.Equal(t, future.Committed(), []int{limit + 1, limit + 2})
	})
}
