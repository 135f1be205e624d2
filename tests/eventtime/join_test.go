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

func selfJoin(lower, upper time.Duration) func(weir.Stream[int]) weir.Stream[string] {
	return func(s weir.Stream[int]) weir.Stream[string] {
		return weir.IntervalJoin(oneKey(s), oneKey(s), "join", lower, upper, func(l, r int) string { return fmt.Sprint(l, r) })
	}
}

func TestIntervalEmptiedByExcludedBoundsMatchesNothing(t *testing.T) {
	for _, bounds := range [][2]time.Duration{{ms, 0}, {0, -ms}, {ms, -ms}, {4 * ms, 2 * ms}} {
		weirtest.Run(t, weir.Config{}, func(t *testing.T, h *weirtest.Harness) {
			in, out := weirtest.Operator(h, selfJoin(bounds[0], bounds[1]))
			send(in, every(1, 0, 6)...)
			in.Watermark(at(3))
			send(in, 2, 3)
			h.End()
			expectLines(t, out)
			testutil.Equal(t, counts(h, "join").Late, 2) // the 2, on either side
		})
	}
}

func TestSwappedBoundsAreRefused(t *testing.T) {
	weirtest.Run(t, weir.Config{}, func(t *testing.T, h *weirtest.Harness) {
		weirtest.Operator(h, selfJoin(3*ms, 0))
		if err := h.Err(); err == nil || !strings.Contains(err.Error(), "the lower first") {
			t.Errorf("got %v", err)
		}
	})
}
