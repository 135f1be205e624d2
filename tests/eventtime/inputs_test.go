package eventtime

import (
	"fmt"
	"iter"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/weirtest"
)

type inputState string

const (
	active   inputState = "active"
	idle     inputState = "idle"
	finished inputState = "finished"
)

type transition struct {
	input int
	to    inputState
}

// interleavings yields every order that keeps that of each input's own life.
func interleavings(lives [3][]inputState) iter.Seq[[]transition] {
	return func(yield func([]transition) bool) {
		if len(slices.Concat(lives[:]...)) == 0 {
			yield(nil)
		}
		for i, life := range lives {
			if len(life) == 0 {
				continue
			}
			rest := lives
			rest[i] = life[1:]
			for order := range interleavings(rest) {
				if !yield(append([]transition{{i, life[0]}}, order...)) {
					return
				}
			}
		}
	}
}

// lastTick is beyond every watermark but the end of time.
const lastTick = 100

// ticks emits each millisecond up to lastTick when the watermark reaches it.
func ticks(s weir.Stream[int]) weir.Stream[int] {
	return weir.Process(oneKey(s), "ticks", func(s *weir.Setup[int, int]) processor[int] {
		timer := weir.NewTimer(s, "tick", func(c *weir.Context[int, int]) error {
			c.Emit(int(c.Time().UnixMilli()))
			return nil
		})
		return func(_ *weir.Context[int, int], first int) error {
			for n := first; n <= lastTick; n++ {
				timer.Set(at(n))
			}
			return nil
		}
	})
}

func TestEveryOrderOfIdlingResumingAndFinishing(t *testing.T) {
	t.Parallel()
	lives := [3][]inputState{{idle, active, finished}, {idle, finished}, {idle, finished}}
	for _, shape := range []struct{ sources, readers int }{{3, 1}, {1, 1}, {1, 3}} {
		t.Run(fmt.Sprintf("%d sources of %d readers", shape.sources, shape.readers), func(t *testing.T) {
			t.Parallel()
			for order := range interleavings(lives) {
				weirtest.Run(t, weir.Config{Parallelism: shape.readers}, func(t *testing.T, h *weirtest.Harness) {
					splits, out := startThree(h, shape.sources)
					followOrder(t, h, splits, out, order)
				})
			}
		})
	}
}

// startThree starts a job on one source of three splits, or on three of one.
func startThree(h *weirtest.Harness, sources int) (splits []*weirtest.Split[int], out *weirtest.Output[int]) {
	var inputs []*weirtest.Input[int]
	for i := range sources {
		inputs = append(inputs, weirtest.NewInput[int](h, fmt.Sprint("input ", i)))
		splits = append(splits, inputs[i].Split)
	}
	for len(splits) < 3 {
		splits = append(splits, inputs[0].AddSplit())
	}
	out = weirtest.NewOutput[int]("out")
	h.Start(func(job *weir.Job) {
		var streams []weir.Stream[int]
		for _, in := range inputs {
			streams = append(streams, in.Stream(job).IdleAfter(time.Second))
		}
		out.Collect(ticks(streams[0].Union(streams[1:]...)))
	})
	return splits, out
}

func followOrder(t *testing.T, h *weirtest.Harness, splits []*weirtest.Split[int], out *weirtest.Output[int], order []transition) {
	states, marks := []inputState{active, active, active}, []int{20, 10, 30}
	// wait keeps the active inputs so, with records that set no timer.
	wait := func(d time.Duration) {
		for i, split := range splits {
			if states[i] == active {
				split.Send(lastTick + 1)
			}
		}
		h.Advance(d)
	}
	splits[0].Send(1)
	for i, split := range splits {
		split.Watermark(at(marks[i]))
	}

	got, want := 0, 0
	for step, change := range order {
		states[change.input] = change.to
		switch change.to {
		case idle:
			wait(700 * ms)
			wait(700 * ms)
		case active:
			marks[change.input] = 40
			splits[change.input].Watermark(at(40))
		case finished:
			splits[change.input].End()
		}
		wait(100 * ms) // for the readers to hear of each other

		want = max(want, modelWatermark(states, marks))
		for _, tick := range out.Take() {
			got = tick
		}
		if got != want {
			t.Fatalf("after %v the watermark is %d, want %d", order[:step+1], got, want)
		}
	}
}

// modelWatermark is the lowest of the active inputs, or else the highest of all.
func modelWatermark(states []inputState, marks []int) int {
	switch {
	case slices.Contains(states, active):
		lowest := math.MaxInt
		for i, state := range states {
			if state == active {
				lowest = min(lowest, marks[i])
			}
		}
		return lowest
	case slices.Contains(states, idle):
		return slices.Max(marks)
	default:
		return lastTick
	}
}
