package state

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/testing/testbackend"
	"github.com/weir/weir/weirtest"
)

type joinRow struct {
	Right bool
	Time  int64
	Name  string
}

// Hundreds of rows wait on each side of one key, many with equal times. So pages fill, split and
// expire, and are restored.
func TestHotKeyOfAJoinFindsEveryPair(t *testing.T) {
	t.Parallel()
	const lower, upper, disorder, rows = -3, 5, 200, 3000
	for _, backend := range testbackend.All() {
		random := rand.New(rand.NewPCG(1, 2))
		input := make([]joinRow, rows)
		for i := range input {
			input[i] = joinRow{random.IntN(2) == 0, int64(i/4 + random.IntN(disorder)/8*8), fmt.Sprint(i)}
		}
		var want, got []string
		for _, l := range input {
			for _, r := range input {
				if d := r.Time - l.Time; !l.Right && r.Right && lower <= d && d <= upper {
					want = append(want, l.Name+" "+r.Name)
				}
			}
		}
		weirtest.Run(t, testbackend.Config(backend, 32<<10), func(_ *testing.T, h *weirtest.Harness) {
			in, out := weirtest.Operator(h, func(s weir.Stream[joinRow]) weir.Stream[string] {
				s = s.EventTime(func(r joinRow) time.Time { return time.UnixMilli(r.Time) }, disorder*time.Millisecond)
				side := func(right bool) weir.KeyedStream[int, joinRow] {
					return weir.KeyBy(weir.Filter(s, func(r joinRow) bool { return r.Right == right }), func(joinRow) int { return 0 })
				}
				return weir.IntervalJoin(side(false), side(true), "join", lower*time.Millisecond, upper*time.Millisecond,
					func(l, r joinRow) string { return l.Name + " " + r.Name })
			})
			for some := range slices.Chunk(input, rows/4) {
				in.Send(some...)
				h.Checkpoint()
				h.Crash()
				h.Restore()
			}
			got = out.Committed()
		})
		slices.Sort(want)
		slices.Sort(got)
		if !slices.Equal(got, want) {
			t.Errorf("on %s there are %d pairs, want %d", backend.Name(), len(got), len(want))
		}
	}
}
