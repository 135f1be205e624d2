package state

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/testing/testutil"
	"github.com/weir/weir/weirtest"
)

func byParity(s weir.Stream[int]) weir.KeyedStream[int, int] {
	return weir.KeyBy(s, func(n int) int { return n % 2 })
}

func TestOperatorsWithOneStateNameKeepTheirOwnValues(t *testing.T) {
	// Each adds its weight to its state for each record, which it passes on.
	keyed := func(s weir.Stream[int], name string, weight int) weir.Stream[int] {
		return weir.ProcessFunc(byParity(s), name, func(c *weir.Context[int, int], sum weir.Value[int], n int) error {
			sum.Set(sum.Get() + weight)
			c.Emit(n)
			return nil
		})
	}
	onEachBackend(t, func(t *testing.T, h *weirtest.Harness) {
		in, _ := weirtest.Operator(h, func(s weir.Stream[int]) weir.Stream[int] { return keyed(keyed(s, "first", 1), "second", 100) })
		in.Send(0, 1, 2)
		h.Checkpoint()
		rescale(h, 1)
		in.Send(4)
		for name, want := range map[string]int{"first": 3, "second": 300} {
			got, _ := weirtest.Value[int](h, name, "value", 0)
			testutil.Equal(t, got, want)
		}
	})
}

func TestChainedOperatorsWithOneStateNameKeepTheirOwnValues(t *testing.T) {
	// Each appends to a record the marks that it has collected.
	marking := func(s weir.Stream[string], mark string) weir.Stream[string] {
		return weir.Transform(s, mark, func(s weir.Scope) transformer[string, string] {
			marks := weir.NewSubtaskList[string](s, "value")
			return func(out *weir.Emitter[string], v string) error {
				marks.Items = append(marks.Items, mark)
				out.Emit(v + strings.Join(marks.Items, ""))
				return nil
			}
		})
	}
	onEachBackend(t, func(t *testing.T, h *weirtest.Harness) {
		in, out := weirtest.Operator(h, func(s weir.Stream[int]) weir.Stream[string] {
			head := weir.ProcessFunc(byParity(s), "head", func(c *weir.Context[int, string], marks weir.Value[string], _ int) error {
				marks.Set(marks.Get() + "h")
				c.Emit(marks.Get())
				return nil
			})
			return marking(marking(head, "a"), "b")
		})
		testutil.Equal(t, len(h.Status().Attempts), 2) // the source, and one chain
		in.Send(0)
		h.Checkpoint()
		rescale(h, 1)
		in.Send(0)
		testutil.Equal(t, out.Take(), []string{"hab", "hhaabb"})
	})
}

func TestAppendsAfterRestoreFollowEarlierItems(t *testing.T) {
	onEachBackend(t, func(t *testing.T, h *weirtest.Harness) {
		in, _ := weirtest.Operator(h, func(s weir.Stream[int]) weir.Stream[int] {
			keyed := weir.KeyBy(s.Parallelism(1), func(n int) int { return n % 5 })
			return weir.Process(keyed, "log", func(s *weir.Setup[int, int]) processor[int, int, int] {
				items := weir.NewList[int](s, "items")
				return func(_ *weir.Context[int, int], n int) error {
					items.Append(n / 5)
					return nil
				}
			})
		})
		sent := 0
		send := func(perKey int) {
			in.Send(count(5*sent, 5*(sent+perKey))...)
			sent += perKey
		}
		for _, parallelism := range []int{1, 3, 2} {
			send(40)
			h.Checkpoint()
			send(7)
			rescale(h, parallelism)
		}
		send(40)
		for key := range 5 {
			testutil.Equal(t, weirtest.List[int](h, "log", "items", key), count(0, sent))
		}
	})
}

func TestManyTimersInOneKeyGroupFireInOrder(t *testing.T) {
	const timers = 1500
	onEachBackend(t, func(t *testing.T, h *weirtest.Harness) {
		h.Config.MaxParallelism = 1
		in, out := weirtest.Operator(h, func(s weir.Stream[int]) weir.Stream[int] {
			// Record n sets a timer for key n at n/300, so that 300 share a time; ^n cancels it.
			keyed := weir.KeyBy(s, func(n int) int { return max(n, ^n) })
			return weir.Process(keyed, "timers", func(s *weir.Setup[int, int]) processor[int, int, int] {
				timer := weir.NewTimer(s, "timer", func(c *weir.Context[int, int]) error {
					c.Emit(c.Key())
					return nil
				})
				return func(_ *weir.Context[int, int], n int) error {
					if n < 0 {
						timer.Cancel(at(^n / 300))
					} else {
						timer.Set(at(n / 300))
					}
					return nil
				}
			})
		})
		expectFired := func(want []int) {
			t.Helper()
			got := out.Take()
			if !slices.IsSortedFunc(got, func(a, b int) int { return a/300 - b/300 }) {
				t.Errorf("timers fired out of order: %v", got)
			}
			testutil.Equal(t, slices.Sorted(slices.Values(got)), want)
		}
		backwards := count(0, timers)
		slices.Reverse(backwards)
		in.Send(backwards...)
		in.Send(backwards...) // sets none twice
		in.Send(^0, ^600)
		in.Watermark(at(1))
		expectFired(count(1, 600))
		h.Checkpoint()
		rescale(h, 1)
		in.Send(^(timers - 1))
		in.Watermark(at(2))
		expectFired(count(601, 900))
		h.End()
		expectFired(count(900, timers-1))
	})
}

func summing[V int32 | int64 | float64](in *weirtest.Input[int], out *weirtest.Output[string]) func(*weir.Job) {
	return func(job *weir.Job) {
		out.Collect(weir.ProcessFunc(byParity(in.Stream(job)), "sum", func(c *weir.Context[int, string], sum weir.Value[V], n int) error {
			sum.Set(sum.Get() + V(n))
			c.Emit(fmt.Sprint(sum.Get()))
			return nil
		}))
	}
}

func TestRestoreWidensNumbersAndRefusesOtherChanges(t *testing.T) {
	onEachBackend(t, func(t *testing.T, h *weirtest.Harness) {
		in, out := weirtest.NewInput[int](h, "in"), weirtest.NewOutput[string]("out")
		h.Start(summing[int32](in, out))
		in.Send(2)
		h.Stop()
		h.Start(summing[float64](in, out))
		if err := h.Err(); err == nil || !strings.Contains(err.Error(), `operator "sum": state "value"`) {
			t.Fatalf("got %v", err)
		}
		h.Start(summing[int64](in, out))
		in.Send(4)
		testutil.Equal(t, out.Take(), []string{"2", "6"})
	})
}
