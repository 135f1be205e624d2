package eventtime

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/testing/testutil"
	"github.com/weir/weir/weirtest"
)

type numbers = weir.KeyedStream[int, int]

// listing starts a job that lists the windows of one key.
func listing(h *weirtest.Harness, cut func(numbers) weir.Windowed[int, int]) (*weirtest.Input[int], *weirtest.Output[string]) {
	return weirtest.Operator(h, func(s weir.Stream[int]) weir.Stream[string] { return listed(cut(oneKey(s))) })
}

func TestSessionsWithAGapForEachRecord(t *testing.T) {
	onEachBackend(t, func(t *testing.T, h *weirtest.Harness) {
		in, out := listing(h, func(s numbers) weir.Windowed[int, int] {
			return s.SessionsBy(func(gap int) time.Duration { return time.Duration(gap) * ms })
		})
		in.SendAt(2, at(10))
		in.SendAt(3, at(20))
		in.SendAt(4, at(30))
		in.SendAt(5, at(50))
		restart(h)
		in.SendAt(25, at(5)) // covers two sessions and touches a third
		in.SendAt(1, at(6))  // does not shorten it
		in.Watermark(at(32))
		expectLines(t, out)
		in.Watermark(at(33))
		expectLines(t, out, "5-34 [2 3 4 25 1]")
		h.End()
		expectLines(t, out, "50-55 [5]")
	})
}

func TestEmptyWindowFailsTheJob(t *testing.T) {
	weirtest.Run(t, weir.Config{}, func(t *testing.T, h *weirtest.Harness) {
		in, _ := listing(h, func(s numbers) weir.Windowed[int, int] { return s.SessionsBy(func(int) time.Duration { return 0 }) })
		send(in, 1)
		if err := h.Err(); err == nil || !strings.Contains(err.Error(), "must end after its start") {
			t.Errorf("got %v", err)
		}
	})
}

func TestCustomWindows(t *testing.T) {
	onEachBackend(t, func(t *testing.T, h *weirtest.Harness) {
		windows := []weir.Window{{Start: at(0), End: at(30)}, {Start: at(10), End: at(20)}, {Start: at(10), End: at(30)}, {Start: at(0), End: at(30)}}
		in, out := listing(h, func(s numbers) weir.Windowed[int, int] {
			return s.Windows(func(_ int, t time.Time) (holding []weir.Window) {
				for _, w := range windows {
					if !t.Before(w.Start) && t.Before(w.End) {
						holding = append(holding, w)
					}
				}
				return holding
			})
		})
		send(in, 5, 15, 99)
		in.Watermark(at(19))
		expectLines(t, out, "10-20 [15]")
		restart(h)
		send(in, 16)
		in.Watermark(at(29))
		expectLines(t, out, "0-30 [5 15 16]", "10-30 [15 16]")
		send(in, 17)
		testutil.Equal(t, counts(h, "window").Late, 1) // a record without windows is not late
	})
}

// byLastDigit fires at 1, purges at 2 and does both at 3, or for a fourth record.
func byLastDigit(v, n int) weir.Action {
	if n == 4 {
		return weir.Fire | weir.Purge
	}
	return map[int]weir.Action{1: weir.Fire, 2: weir.Purge, 3: weir.Fire | weir.Purge}[v%10]
}

func TestGlobalWindowFollowsItsTrigger(t *testing.T) {
	onEachBackend(t, func(t *testing.T, h *weirtest.Harness) {
		in, out := listing(h, func(s numbers) weir.Windowed[int, int] { return s.GlobalWindow().Trigger(byLastDigit) })
		in.Send(10, 11)
		expectLines(t, out, "[10 11]")
		restart(h)
		in.Send(13, 20, 22, 30, 40)
		expectLines(t, out, "[10 11 13]")
		restart(h)
		in.Send(50, 60, 70)
		h.End()
		expectLines(t, out, "[30 40 50 60]")
	})
}

func TestTriggeredWindowOfTimeAlsoFiresAtItsEnd(t *testing.T) {
	onEachBackend(t, func(t *testing.T, h *weirtest.Harness) {
		in, out := listing(h, func(s numbers) weir.Windowed[int, int] { return s.Tumbling(10 * ms).Trigger(byLastDigit) })
		send(in, 0, 1, 10, 13)
		expectLines(t, out, "0-10 [0 1] early", "10-20 [10 13] early")
		h.End()
		expectLines(t, out, "0-10 [0 1]") // the other is empty
	})
}

func TestFireEveryFiresOnlyWindowsThatHaveChanged(t *testing.T) {
	onEachBackend(t, func(t *testing.T, h *weirtest.Harness) {
		in, out := listing(h, func(s numbers) weir.Windowed[int, int] { return s.Tumbling(100 * ms).FireEvery(10 * ms) })
		send(in, 1, 2)
		in.Watermark(at(9))
		expectLines(t, out)
		restart(h)
		in.Watermark(at(10))
		expectLines(t, out, "0-100 [1 2] early")
		in.Watermark(at(35))
		expectLines(t, out)
		send(in, 3)
		in.Watermark(at(40))
		expectLines(t, out, "0-100 [1 2 3] early")
		send(in, 95)
		h.End()
		expectLines(t, out, "0-100 [1 2 3 95]")
	})
}

// A record far ahead must not put off the firing that an older one has earned.
func TestFireEveryIsNotDelayedByARecordAhead(t *testing.T) {
	weirtest.Run(t, weir.Config{}, func(t *testing.T, h *weirtest.Harness) {
		in, out := listing(h, func(s numbers) weir.Windowed[int, int] { return s.Tumbling(100 * ms).FireEvery(10 * ms) })
		send(in, 85, 1)
		in.Watermark(at(10))
		expectLines(t, out, "0-100 [85 1] early")
		in.Watermark(at(90))
		expectLines(t, out)
	})
}

func TestMergedSessionFiresEarly(t *testing.T) {
	onEachBackend(t, func(t *testing.T, h *weirtest.Harness) {
		in, out := listing(h, func(s numbers) weir.Windowed[int, int] { return s.Sessions(20 * ms).FireEvery(10 * ms) })
		send(in, 1, 35, 18)
		in.Watermark(at(10))
		expectLines(t, out, "1-55 [1 35 18] early")
		h.End()
		expectLines(t, out, "1-55 [1 35 18]")
	})
}

func TestFireEveryByClock(t *testing.T) {
	onEachBackend(t, func(t *testing.T, h *weirtest.Harness) {
		in, out := weirtest.Operator(h, func(s weir.Stream[int]) weir.Stream[string] {
			global := weir.Reduce(oneKey(s).GlobalWindow().FireEveryByClock(time.Second), "global", func(a, b int) int { return a + b })
			return listed(oneKey(s).Tumbling(10 * ms).FireEveryByClock(time.Second)).Union(weir.Map(global, describe[int]))
		})
		send(in, 1, 2)
		h.Advance(999 * ms)
		expectLines(t, out)
		restart(h)
		h.Advance(ms)
		expectLines(t, out, "0-10 [1 2] early", "3")
		h.Advance(2 * time.Second)
		expectLines(t, out)
		send(in, 4)
		in.Watermark(at(9))
		h.Advance(time.Second)
		expectLines(t, out, "0-10 [1 2 4]", "7")
	})
}

func TestReduceStartsFromTheFirstRecord(t *testing.T) {
	onEachBackend(t, func(t *testing.T, h *weirtest.Harness) {
		in, out := weirtest.Operator(h, func(s weir.Stream[int]) weir.Stream[string] {
			return weir.Map(weir.Reduce(oneKey(s).Sliding(20*ms, 10*ms), "least", func(a, b int) int { return min(a, b) }), describe[int])
		})
		send(in, 7, 15, 5, 12)
		restart(h)
		h.End()
		expectLines(t, out, "-10-10 5", "0-20 5", "10-30 12")
	})
}

func TestResultsFeedAFurtherWindow(t *testing.T) {
	weirtest.Run(t, weir.Config{Parallelism: 2}, func(t *testing.T, h *weirtest.Harness) {
		in, out := weirtest.Operator(h, func(s weir.Stream[int]) weir.Stream[string] {
			sums := weir.Reduce(oneKey(s).Tumbling(10*ms), "sums", func(a, b int) int { return a + b })
			return listed(oneKey(weir.Map(sums, func(r weir.Result[int, int]) int { return r.Value })).Tumbling(20 * ms))
		})
		send(in, 1, 2, 11, 21)
		in.Watermark(at(19))
		expectLines(t, out, "0-20 [3 11]")
	})
}

// Results are looked at only in the end, when any sharing with state has shown.
func TestResultsShareNoMemoryWithAccumulators(t *testing.T) {
	type histogram = map[int]int
	merge := func(acc, other histogram) histogram {
		for v, n := range other {
			acc[v] += n
		}
		return acc
	}
	add := func(acc histogram, v int) histogram {
		if acc == nil {
			acc = histogram{}
		}
		acc[v%10]++
		return acc
	}
	for name, merge := range map[string]func(acc, other histogram) histogram{"merged": merge, "not merged": nil} {
		t.Run(name, func(t *testing.T) {
			onEachBackend(t, func(t *testing.T, h *weirtest.Harness) {
				in, out := weirtest.Operator(h, func(s weir.Stream[int]) weir.Stream[weir.Result[int, histogram]] {
					return weir.Aggregate(oneKey(s).Sliding(20*ms, 10*ms).AllowLateness(5*ms), "histogram", add, merge)
				})
				send(in, 1, 11, 12)
				in.Watermark(at(9))
				send(in, 2)
				h.Checkpoint()
				send(in, 11)
				h.Crash()
				h.Restore()
				h.End()
				var got []string
				for _, r := range out.Committed() {
					got = append(got, describe(r))
				}
				testutil.Equal(t, got, []string{"-10-10 map[1:1]", "-10-10 map[1:1 2:1] late", "0-20 map[1:3 2:2]", "10-30 map[1:2 2:1]"})
			})
		})
	}
}

func TestWindowJoinPairsRecordsOfOneKeyAndWindow(t *testing.T) {
	onEachBackend(t, func(t *testing.T, h *weirtest.Harness) {
		left, right, out := weirtest.NewInput[int](h, "left"), weirtest.NewInput[string](h, "right"), weirtest.NewOutput[string]("pairs")
		h.Start(func(job *weir.Job) {
			both := weir.CoGroup(weir.KeyBy(left.Stream(job), func(n int) int { return n % 2 }),
				weir.KeyBy(right.Stream(job), func(s string) int { return len(s) % 2 }))
			out.Collect(weir.WindowJoin(both.Tumbling(10*ms), "join", func(n int, s string) string { return fmt.Sprint(n, s) }))
		})
		send(left, 1, 3, 4, 11)
		right.SendAt("a", at(2))
		restart(h)
		right.SendAt("b", at(9))
		right.SendAt("cc", at(12))
		left.Watermark(at(19))
		expectLines(t, out)
		right.Watermark(at(9))
		expectLines(t, out, "1a", "1b", "3a", "3b")
		h.End()
		expectLines(t, out)
	})
}

func TestResultSaysThatItIsLate(t *testing.T) {
	for name, windows := range map[string]func(weir.KeyedStream[int, int]) weir.Windowed[int, int]{
		"on a grid": func(s weir.KeyedStream[int, int]) weir.Windowed[int, int] { return s.Tumbling(10 * ms) },
		"of its own": func(s weir.KeyedStream[int, int]) weir.Windowed[int, int] {
			return s.Windows(func(int, time.Time) []weir.Window { return []weir.Window{{Start: at(0), End: at(10)}} })
		},
	} {
		t.Run(name, func(t *testing.T) {
			weirtest.Run(t, weir.Config{}, func(t *testing.T, h *weirtest.Harness) {
				in, out := weirtest.Operator(h, func(s weir.Stream[int]) weir.Stream[string] {
					return listed(windows(oneKey(s)).AllowLateness(5 * ms))
				})
				send(in, 1)
				in.Watermark(at(9))
				expectLines(t, out, "0-10 [1]")
				send(in, 2)
				expectLines(t, out, "0-10 [1 2] late")
			})
		})
	}
}

func TestSessionThatHadClosedIsLateWhenItFiresAgain(t *testing.T) {
	onEachBackend(t, func(t *testing.T, h *weirtest.Harness) {
		in, out := listing(h, func(s numbers) weir.Windowed[int, int] { return s.Sessions(10 * ms).AllowLateness(60 * ms) })
		send(in, 0, 40)
		in.Watermark(at(12))
		expectLines(t, out, "0-10 [0]")
		send(in, 8)
		restart(h)
		h.End()
		expectLines(t, out, "0-18 [0 8] late", "40-50 [40]")
	})
}
