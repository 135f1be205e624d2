package eventtime

import (
	"flag"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/execution"
	"github.com/weir/weir/internal/testing/testbackend"
	"github.com/weir/weir/internal/testing/testutil"
	"github.com/weir/weir/statebackend"
	"github.com/weir/weir/weirtest"
)

// TestMain makes the properties repeatable. Flags override it.
func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "300", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	defer testutil.SuitShortJobs()()
	m.Run()
}

const ms = time.Millisecond

// onEachBackend runs a test in memory, and on each backend on disk with a cache too small to
// keep anything.
func onEachBackend(t *testing.T, test func(*testing.T, *weirtest.Harness)) {
	t.Parallel()
	testbackend.Each(t, testbackend.All(), func(t *testing.T, backend statebackend.Backend) {
		weirtest.Run(t, testbackend.Config(backend, 1), test)
	})
}

// expectLines checks what has been emitted since the last look, in any order.
func expectLines(t weirtest.TB, out *weirtest.Output[string], want ...string) {
	t.Helper()
	testutil.Equal(t, testutil.Sorted(out.Take()), testutil.Sorted(want))
}

// Most records here are numbers that are their own timestamps, in milliseconds.
func at(n int) time.Time { return time.UnixMilli(int64(n)) }

func send(to interface{ SendAt(int, time.Time) }, records ...int) {
	for _, n := range records {
		to.SendAt(n, at(n))
	}
}

// every returns the multiples of step from lo up to hi.
func every(step, lo, hi int) (numbers []int) {
	for n := lo; n < hi; n += step {
		numbers = append(numbers, n)
	}
	return numbers
}

func oneKey(s weir.Stream[int]) weir.KeyedStream[int, int] {
	return weir.KeyBy(s, func(int) int { return 0 })
}

func gathered(w weir.Windowed[int, int]) weir.Stream[weir.Result[int, []int]] {
	return weir.Aggregate(w, "window", func(acc []int, n int) []int { return append(acc, n) },
		func(acc, other []int) []int { return append(acc, other...) })
}

// listed describes each firing, such as "0-10 [3 5] early".
func listed(w weir.Windowed[int, int]) weir.Stream[string] {
	return weir.Map(gathered(w), describe[[]int])
}

func describe[A any](r weir.Result[int, A]) string {
	line := fmt.Sprint(r.Value)
	if w := r.Window; w != (weir.Window{}) {
		line = fmt.Sprintf("%d-%d %s", w.Start.UnixMilli(), w.End.UnixMilli(), line)
	}
	if r.Early {
		line += " early"
	}
	if r.Late {
		line += " late"
	}
	return line
}

// counts returns the exact counts of an operator.
func counts(h *weirtest.Harness, operator string) execution.OperatorStatus {
	if h.Status().State == execution.Running {
		h.Checkpoint()
	}
	all := h.Status().Operators
	return all[slices.IndexFunc(all, func(o execution.OperatorStatus) bool { return o.Name == operator })]
}

func restart(h *weirtest.Harness) {
	h.Stop()
	h.Restore()
}

// processor makes a [weir.Processor] of a function.
type processor[O any] func(*weir.Context[int, O], int) error

func (f processor[O]) Process(c *weir.Context[int, O], n int) error { return f(c, n) }

// observed emits what look sees at each record.
func observed[O any](s weir.KeyedStream[int, int], look func(*weir.Context[int, O]) O) weir.Stream[O] {
	return weir.Process(s, "observe", func(*weir.Setup[int, O]) processor[O] {
		return func(c *weir.Context[int, O], _ int) error {
			c.Emit(look(c))
			return nil
		}
	})
}

// twoSplits starts a job on an input with two splits.
func twoSplits[O any](h *weirtest.Harness, apply func(weir.Stream[int]) weir.Stream[O]) (a, b *weirtest.Split[int], out *weirtest.Output[O]) {
	in, out := weirtest.NewInput[int](h, "input"), weirtest.NewOutput[O]("output")
	a, b = in.Split, in.AddSplit()
	h.Start(func(job *weir.Job) { out.Collect(apply(in.Stream(job))) })
	return a, b, out
}
