package streams

import (
	"slices"
	"testing"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/testing/testutil"
	"github.com/weir/weir/weirtest"
)

// A hop is a record with the subtasks that it has been through.
type hop struct {
	N   int
	Via []int
}

type stamper struct{ subtask int }

func newStamper(s weir.Scope) stamper {
	subtask, _ := s.Subtask()
	return stamper{subtask}
}

func (s stamper) Process(out *weir.Emitter[hop], h hop) error {
	out.Emit(hop{h.N, append(slices.Clip(h.Via), s.subtask)})
	return nil
}

// route sends 0 to 399 from two subtasks, even and odd, to those of a second
// operator, and counts the records between each pair.
func route(t *testing.T, receivers int, partition func(weir.Stream[hop]) weir.Stream[hop]) (counts [2][4]int) {
	weirtest.Run(t, weir.Config{}, func(_ *testing.T, h *weirtest.Harness) {
		in, out := weirtest.Operator(h, func(s weir.Stream[hop]) weir.Stream[hop] {
			byParity := s.PartitionBy(func(h hop, n int) int { return h.N % n })
			senders := weir.Transform(byParity, "senders", newStamper).Parallelism(2)
			return weir.Transform(partition(senders), "receivers", newStamper).Parallelism(receivers)
		})
		for n := range 400 {
			in.Send(hop{N: n})
		}
		for _, h := range out.Take() {
			counts[h.Via[0]][h.Via[1]]++
		}
	})
	return counts
}

func TestPartitioners(t *testing.T) {
	type stream = weir.Stream[hop]
	custom := func(s stream) stream { return s.PartitionBy(func(h hop, n int) int { return h.N / 100 % n }) }
	for name, c := range map[string]struct {
		receivers int
		partition func(stream) stream
		want      [2][4]int
	}{
		"forward":   {2, stream.Forward, [2][4]int{{200}, {0, 200}}},
		"rebalance": {4, stream.Rebalance, [2][4]int{{50, 50, 50, 50}, {50, 50, 50, 50}}},
		"rescale":   {4, stream.Rescale, [2][4]int{{100, 100}, {0, 0, 100, 100}}},
		"broadcast": {3, stream.Broadcast, [2][4]int{{200, 200, 200}, {200, 200, 200}}},
		"global":    {4, stream.Global, [2][4]int{{200}, {200}}},
		"custom":    {3, custom, [2][4]int{{100, 50, 50}, {100, 50, 50}}},
	} {
		if got := route(t, c.receivers, c.partition); got != c.want {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
	// The odds that a receiver gets none of 200 are one in 10^25.
	for _, from := range route(t, 4, stream.Shuffle) {
		if slices.Contains(from[:], 0) || from[0]+from[1]+from[2]+from[3] != 200 {
			t.Errorf("shuffle: a sender's records went to %v", from)
		}
	}
}

func TestPartitionerOutOfRangeFails(t *testing.T) {
	weirtest.Run(t, weir.Config{}, func(t *testing.T, h *weirtest.Harness) {
		in, _ := weirtest.Operator(h, func(s weir.Stream[int]) weir.Stream[int] {
			return weir.Map(s.PartitionBy(func(v, _ int) int { return v }), itself).Parallelism(2)
		})
		in.Send(2)
		testutil.ErrorContains(t, h.Err(), "chose subtask 2")
	})
}
