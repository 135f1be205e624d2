package state

import (
	"iter"
	"slices"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/testing/testbackend"
	"github.com/weir/weir/weirtest"
)

type numbers = weir.KeyedStream[int, int]

func sums(w weir.Windowed[int, int]) weir.Stream[int] {
	results := weir.Reduce(w, "sum", func(a, b int) int { return a + b })
	return weir.Map(results, func(r weir.Result[int, int]) int { return r.Value })
}

func expiring(option weir.StateOption) func(numbers) weir.Stream[int] {
	return func(s numbers) weir.Stream[int] {
		return weir.Process(s, "expiring", func(s *weir.Setup[int, int]) processor[int, int, int] {
			value, list, entries := weir.NewValue[int](s, "value", option), weir.NewList[int](s, "list", option), weir.NewOrderedMap[int, int](s, "map", option)
			return func(_ *weir.Context[int, int], n int) error {
				value.Set(n)
				list.Append(n)
				entries.Set(n, n)
				return nil
			}
		})
	}
}

// Each of these is done with a key a few rounds after its record.
var forgetful = map[string]func(numbers) weir.Stream[int]{
	"tumbling": func(s numbers) weir.Stream[int] { return sums(s.Tumbling(round).AllowLateness(round)) },
	"sliding":  func(s numbers) weir.Stream[int] { return sums(s.Sliding(3*round, 2*round)) },
	"sessions": func(s numbers) weir.Stream[int] { return sums(s.Sessions(round).FireEvery(round / 2)) },
	"count":    func(s numbers) weir.Stream[int] { return sums(s.Count(1)) },
	"whole windows": func(s numbers) weir.Stream[int] {
		return weir.ProcessWindow(s.Tumbling(round), "all", func(*weir.Context[int, int], weir.Window, iter.Seq[int]) error { return nil })
	},
	"join": func(s numbers) weir.Stream[int] {
		return weir.IntervalJoin(s, s, "join", -round, round, func(a, _ int) int { return a })
	},
	"TTL":      expiring(weir.TTL(round)),
	"ClockTTL": expiring(weir.ClockTTL(round)),
}

const (
	round        = 100 * time.Millisecond
	keysPerRound = 100
	rounds       = 48
	warmUp       = 4
	sampled      = 8
	firstKey     = 1 << 20 // all keys are stored in as many bytes
)

// checkpointSizes sends rounds of new keys, and returns the sizes after some
// early ones and as many late ones.
func checkpointSizes(t *testing.T, cfg weir.Config, apply func(numbers) weir.Stream[int]) (sizes []int64) {
	weirtest.Run(t, cfg, func(_ *testing.T, h *weirtest.Harness) {
		in, _ := weirtest.Operator(h, func(s weir.Stream[int]) weir.Stream[int] {
			s = s.EventTime(func(n int) time.Time { return at(n) }, 0)
			return apply(weir.KeyBy(s, func(n int) int { return n }))
		})
		for i := range rounds {
			in.Send(count(firstKey+i*keysPerRound, firstKey+(i+1)*keysPerRound)...)
			h.Checkpoint()
			if i >= warmUp && i < warmUp+sampled || i >= rounds-sampled {
				// The first checkpoint has raced with the compactions that it set off. Without a
				// record in between, a second one would only name the same files again.
				in.Send(firstKey + (i+1)*keysPerRound - 1)
				h.Checkpoint()
				sizes = append(sizes, h.Status().Checkpoints.Latest.Size)
			}
			h.Advance(round)
		}
	})
	return sizes
}

func TestCheckpointSizeIsSteadyOverEverNewKeys(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes many checkpoints to show a trend")
	}
	t.Parallel()
	for name, apply := range forgetful {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			for _, backend := range testbackend.All() {
				sizes := checkpointSizes(t, testbackend.Config(backend, 4<<10), apply)
				// On disk the size is a sawtooth, whose low points are the live state.
				if early, late := slices.Min(sizes[:sampled]), slices.Min(sizes[sampled:]); late > early+early/4 {
					t.Errorf("on %s, checkpoints have grown from %d to %d bytes: %v", backend.Name(), early, late, sizes)
				}
			}
		})
	}
}
