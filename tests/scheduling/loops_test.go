package scheduling

import (
	"context"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/codec"
	"github.com/weir/weir/execution"
	"github.com/weir/weir/graph"
	"github.com/weir/weir/internal/testing/testutil"
	"github.com/weir/weir/weirtest"
)

const lap = 1000

// laps sends each number below lap round so many times, through body.
func laps(in stream, times int, body func(stream) stream, options ...weir.LoopOption) stream {
	return weir.Loop(in, "loop", func(s stream) (stream, stream) {
		s = weir.Map(body(s), func(n int) int { return n + lap })
		done := weir.Map(weir.Filter(s, func(n int) bool { return n >= times*lap }), func(n int) int { return n % lap })
		return weir.Filter(s, func(n int) bool { return n < times*lap }), done
	}, options...)
}

func slowly(d time.Duration) func(stream) stream {
	return func(s stream) stream {
		return weir.Async(s, "wait", weir.AsyncOptions{Concurrency: 4}, func(_ context.Context, n int) (int, error) {
			time.Sleep(d)
			return n, nil
		})
	}
}

func TestRecordsThatAreKeptForTheBarrierStillGoRound(t *testing.T) {
	weirtest.Run(t, weir.Config{Parallelism: 2}, func(t *testing.T, h *weirtest.Harness) {
		in, out := weirtest.Operator(h, func(s stream) stream {
			return laps(s, 5, func(s stream) stream {
				partials := weir.Combine(weir.KeyBy(s, itself), "combine", func(_, n int) int { return n })
				return weir.ProcessFunc(partials, "pass", func(c *weir.Context[int, int], _ weir.Value[int], p weir.Partial[int, int]) error {
					c.Emit(p.Value)
					return nil
				})
			})
		})
		in.Send(upTo(40)...)
		h.End()
		h.Advance(time.Minute)
		testutil.Equal(t, testutil.Sorted(out.Committed()), upTo(40))
	})
}

func TestRecordsOnTheBackEdgeFinishOnceAfterACrashAndARescale(t *testing.T) {
	weirtest.Run(t, weir.Config{Parallelism: 2}, func(t *testing.T, h *weirtest.Harness) {
		// Only four are in each subtask's calls. The others wait on the back edge.
		in, out := weirtest.Operator(h, func(s stream) stream { return laps(s, 5, slowly(time.Second)) })
		in.Send(upTo(40)...)
		for _, parallelism := range []int{3, 1, 2} {
			h.Advance(6500 * time.Millisecond)
			h.Checkpoint()
			h.Advance(time.Second)
			h.Crash()
			h.Config.Parallelism = parallelism
			h.Restore()
		}
		if n := len(out.Committed()); n == 40 {
			t.Fatal("the loop was empty before the last crash")
		}
		h.End()
		h.Advance(time.Minute)
		testutil.Equal(t, h.Status().State, execution.Finished)
		testutil.Equal(t, testutil.Sorted(out.Committed()), upTo(40))
	})
}

// Each record doubles at each turn, so the back edge has to take far more than all
// channels hold.
func TestFullLoopDoesNotDeadlockAndEndsWhenEmpty(t *testing.T) {
	const turns = 17
	for _, cfg := range []weir.Config{{Parallelism: 2}, {Parallelism: 2, Shuffle: graph.Blocking, ScratchDir: t.TempDir()}} {
		var left atomic.Int64
		job := newJob(cfg)
		out := laps(numbers(job, "in", 4), turns, func(s stream) stream {
			return tally(weir.FlatMap(s, func(n int, emit func(int)) error { emit(n); emit(n); return nil }), "keyed")
		})
		weir.To(out, "out", weir.EachFunc(func(context.Context, int) error { left.Add(1); return nil }))
		finish(t, start(t, job))
		testutil.Equal(t, left.Load(), 4<<turns)
	}
}

func TestFullLoopHoldsItsInputBack(t *testing.T) {
	const records = 200_000
	var inside, most int
	job := newJob(weir.Config{})
	in := weir.Map(weir.From(job, "in", weirtest.Records(upTo(records))), func(n int) int { return n % lap })
	laps(in, 20, func(s stream) stream {
		return weir.Map(s, func(n int) int {
			if n < lap {
				inside++
			} else if n >= 19*lap {
				inside--
			}
			most = max(most, inside)
			return n
		})
	})
	finish(t, start(t, job))
	if inside != 0 || most > 10*1024 {
		t.Errorf("%d records were in the loop at one time, and %d are left", most, inside)
	}
}

func TestWatermarkWaitsForRecordsInTheLoop(t *testing.T) {
	weirtest.Run(t, weir.Config{Parallelism: 2}, func(t *testing.T, h *weirtest.Harness) {
		in, out := weirtest.Operator(h, func(s stream) stream {
			s.EventTime(func(n int) time.Time { return time.Unix(int64(n), 0) }, 0)
			left := laps(s, 3, func(s stream) stream { return slowly(time.Minute)(tally(s, "keyed")) })
			sums := weir.Reduce(weir.KeyBy(left, func(int) int { return 0 }).Tumbling(10*time.Second), "sum", func(a, b int) int { return a + b })
			return weir.Map(sums, func(r weir.Result[int, int]) int { return r.Value })
		})
		in.Send(1)
		h.Advance(time.Minute)
		in.Send(2, 15)
		h.Advance(150 * time.Second)
		testutil.Equal(t, out.Take(), nil) // 2 has half a lap to go
		h.Advance(time.Minute)
		testutil.Equal(t, out.Take(), []int{3})
		in.Watermark(time.Unix(20, 0))
		testutil.Equal(t, out.Take(), []int{15})
	})
}

func TestIdleLoopLetsTimeGoOnElsewhere(t *testing.T) {
	weirtest.Run(t, weir.Config{}, func(t *testing.T, h *weirtest.Harness) {
		quiet, busy, out := weirtest.NewInput[int](h, "quiet"), weirtest.NewInput[int](h, "busy"), weirtest.NewOutput[int]("out")
		timeOf := func(n int) time.Time { return time.Unix(int64(n), 0) }
		h.Start(func(job *weir.Job) {
			left := laps(quiet.Stream(job).EventTime(timeOf, 0).IdleAfter(time.Second), 2, func(s stream) stream { return s })
			both := weir.KeyBy(left.Union(busy.Stream(job).EventTime(timeOf, 0)), func(int) int { return 0 })
			out.Collect(weir.Map(weir.Reduce(both.Tumbling(10*time.Second), "sum", func(a, b int) int { return a + b }), func(r weir.Result[int, int]) int { return r.Value }))
		})
		quiet.Send(1)
		busy.Send(2, 30)
		testutil.Equal(t, out.Take(), nil)
		h.Advance(2 * time.Second)
		testutil.Equal(t, out.Take(), []int{3})
	})
}

func TestTimeoutEndsAnIdleLoop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		job := newJob(weir.Config{})
		in := weir.NewInbox[int](job, "in")
		out := collect(laps(in.Stream(), 3, slowly(time.Minute), weir.LoopTimeout(10*time.Second)), "out")
		h, began := start(t, job), time.Now()
		time.Sleep(9 * time.Second)
		testutil.Must(in.Push(t.Context(), 7))
		finish(t, h)
		testutil.Equal(t, time.Since(began).Round(time.Second), 9*time.Second+3*time.Minute+10*time.Second)
		testutil.Equal(t, out.Committed(), []int{7})
	})
}

// The loop is empty and takes nothing for longer than its timeout, but only because the
// sink holds it up.
func TestTimeoutSparesALoopUnderBackPressure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const records = 100_000
		job, left := newJob(weir.Config{Checkpoints: checkpoint.Config{Interval: time.Hour}}), 0
		in := weir.Map(weir.From(job, "in", weirtest.Records(upTo(records))), func(n int) int { return n % lap })
		out := laps(in, 1, func(s stream) stream { return s }, weir.LoopTimeout(time.Second))
		weir.To(out.Rebalance(), "out", weir.EachFunc(func(context.Context, int) error {
			left++
			if left%1000 == 0 {
				time.Sleep(5 * time.Second)
			}
			return nil
		}))
		finish(t, start(t, job))
		testutil.Equal(t, left, records)
	})
}

func TestTimeoutWaitsForAllLoops(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		job := newJob(weir.Config{})
		for name, timeout := range map[string]time.Duration{"short": time.Second, "long": time.Minute} {
			weir.Loop(weir.NewInbox[int](job, name+" in").Stream(), name, func(s stream) (stream, stream) { return s, s }, weir.LoopTimeout(timeout))
		}
		began := time.Now()
		finish(t, start(t, job))
		testutil.Equal(t, time.Since(began).Round(time.Second), time.Minute)
	})
}

func TestRecordsOnTheBackEdgeSurviveARenameAndAnotherType(t *testing.T) {
	weirtest.Run(t, weir.Config{}, func(t *testing.T, h *weirtest.Harness) {
		in, out := weirtest.NewInput[int](h, "in"), weirtest.NewOutput[int]("out")
		h.Start(func(job *weir.Job) { out.Collect(laps(in.Stream(job), 100, slowly(time.Second))) })
		in.Send(upTo(20)...)
		h.Advance(30500 * time.Millisecond)
		h.Stop()
		testutil.Equal(t, out.Committed(), nil) // four are in calls, and the others on the back edge
		toText := codec.Migrate(func(n int) (string, error) { return strconv.Itoa(n), nil })
		h.Start(func(job *weir.Job) {
			out.Collect(weir.Loop(weir.Map(in.Stream(job), strconv.Itoa), "new", func(s weir.Stream[string]) (weir.Stream[string], stream) {
				s = weir.Async(s.Formerly("loop").Migrate(toText), "wait", weir.AsyncOptions{},
					func(_ context.Context, text string) (string, error) { return text, nil }).Migrate(toText)
				return weir.Filter(s, func(string) bool { return false }), weir.Map(s, func(text string) int { return testutil.Must(strconv.Atoi(text)) % lap })
			}))
		})
		h.End()
		h.Advance(time.Minute)
		testutil.Equal(t, testutil.Sorted(out.Committed()), upTo(20))
	})
}

func TestHeadAndTailShareASlot(t *testing.T) {
	job := newJob(weir.Config{Workers: []graph.Worker{{Name: "x", Slots: 2}, {Name: "y", Slots: 2}}})
	out := collect(laps(numbers(job, "in", 10), 3, func(s stream) stream { return tally(s, "keyed").Parallelism(3) }), "out")
	plan, placed := testutil.Must(job.Plan()), testutil.Must(job.Placement())
	slotOf := func(node graph.NodeID) execution.Placement {
		return placed[slices.IndexFunc(execution.NewGraph(plan).Vertices, func(v execution.Vertex) bool { return v.JobVertex == plan.VertexOf(node) })]
	}
	testutil.Equal(t, slotOf(plan.Stream.Loops[0].Tail), slotOf(plan.Stream.Loops[0].Head))
	finish(t, start(t, job))
	testutil.Equal(t, testutil.Sorted(out.Committed()), upTo(10))
}

func TestLoopsThatCouldLoseRecordsAreRefused(t *testing.T) {
	for want, body := range map[string]func(s, outside stream) stream{
		"has timers or windows": func(s, _ stream) stream {
			return weir.Map(weir.Reduce(weir.KeyBy(s, itself).Tumbling(time.Second), "sum", func(a, _ int) int { return a }), func(r weir.Result[int, int]) int { return r.Value })
		},
		"enters it from outside":     func(s, outside stream) stream { return s.Union(outside) },
		"does not come from its own": func(_, outside stream) stream { return outside },
		"each end would wait":        func(s, _ stream) stream { return s.Blocking() },
		"rebalance instead":          func(s, _ stream) stream { return s.Rescale() },
		"loops can only follow each other": func(s, _ stream) stream {
			return weir.Loop(s, "inner", func(s stream) (stream, stream) { return s, s })
		},
	} {
		job := newJob(weir.Config{})
		in := numbers(job, "in", 1)
		laps(in, 1, func(s stream) stream { return body(s, in) })
		_, err := job.Plan()
		testutil.ErrorContains(t, err, want)
	}
}
