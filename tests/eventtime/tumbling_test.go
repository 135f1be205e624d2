package eventtime

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/testing/testbackend"
	"github.com/weir/weir/internal/testing/testutil"
	"github.com/weir/weir/statebackend"
	"github.com/weir/weir/weirtest"
)

// With few key groups, each has several pages of evicted windows for one time.
func TestEvictedTumblingWindowsEqualAModelAcrossRestores(t *testing.T) {
	t.Parallel()
	testbackend.Each(t, testbackend.OnDisk(), func(t *testing.T, backend statebackend.Backend) {
		const size, delay, keys, perRound = 100, 150, 3000, 2500
		type event struct{ Key, Time, Value int }
		line := func(key, start, sum int) string { return fmt.Sprint(key, start, sum) }

		cfg := weir.Config{Backend: backend, StateMemory: 64 << 10, MaxParallelism: 4}
		weirtest.Run(t, cfg, func(t *testing.T, h *weirtest.Harness) {
			in, out := weirtest.Operator(h, func(s weir.Stream[event]) weir.Stream[string] {
				timed := s.EventTime(func(e event) time.Time { return at(e.Time) }, delay*ms)
				sums := weir.Aggregate(weir.KeyBy(timed, func(e event) int { return e.Key }).Tumbling(size*ms), "sum",
					func(sum int, e event) int { return sum + e.Value }, nil)
				return weir.Map(sums, func(r weir.Result[int, int]) string { return line(r.Key, int(r.Window.Start.UnixMilli()), r.Value) })
			})
			random, model := rand.New(rand.NewPCG(1, 2)), map[[2]int]int{}
			for round := range 9 {
				events := make([]event, perRound)
				for i := range events {
					e := event{random.IntN(keys), round*size/2 + random.IntN(delay), 1 + random.IntN(1000)}
					events[i] = e
					model[[2]int{e.Key, e.Time / size * size}] += e.Value
				}
				in.Send(events...)
				switch round % 3 {
				case 0:
					h.Checkpoint()
				case 1:
					h.Crash()
					h.Restore()
				case 2:
					h.Stop()
					h.Config.Parallelism = []int{3, 2, 1}[round/3]
					h.Restore()
				}
			}
			if len(out.Committed()) < keys {
				t.Fatalf("only %d windows have fired before the end", len(out.Committed()))
			}
			h.End()

			var want []string
			for window, sum := range model {
				want = append(want, line(window[0], window[1], sum))
			}
			testutil.Equal(t, slices.Sorted(slices.Values(out.Committed())), slices.Sorted(slices.Values(want)))
		})
	})
}
