package eventtime

import (
	"fmt"
	"testing"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/testing/testutil"
	"github.com/weir/weir/weirtest"
)

func TestFuncHasATimerThatOutlastsACrash(t *testing.T) {
	onEachBackend(t, func(t *testing.T, h *weirtest.Harness) {
		type context = weir.Context[int, string]
		in, out := weirtest.Operator(h, func(s weir.Stream[int]) weir.Stream[string] {
			return weir.ProcessTimerFunc(oneKey(s.EventTime(at, 0)), "quiet",
				func(_ *context, last weir.Value[int], timer weir.Timer, n int) error {
					timer.Cancel(at(last.Get() + 10))
					timer.Set(at(n + 10))
					last.Set(n)
					return nil
				},
				func(c *context, last weir.Value[int], timer weir.Timer) error {
					c.Emit(fmt.Sprint("quiet since ", last.Get(), " at ", c.Time().UnixMilli()))
					if c.Time().Equal(at(last.Get() + 10)) {
						timer.Set(at(last.Get() + 20))
					}
					return nil
				})
		})
		in.Send(1, 5)
		h.Checkpoint()
		h.Crash()
		h.Restore()
		expectLines(t, out)
		in.Watermark(at(100))
		expectLines(t, out, "quiet since 5 at 15", "quiet since 5 at 25")
	})
}

func TestWindowsKnowTheirLateRecords(t *testing.T) {
	weirtest.Run(t, weir.Config{}, func(t *testing.T, h *weirtest.Harness) {
		late := weirtest.NewOutput[int]("late")
		in, _ := weirtest.Operator(h, func(s weir.Stream[int]) weir.Stream[string] {
			keyed := oneKey(s.EventTime(at, 0))
			weir.Reduce(keyed.Tumbling(5*ms), "other", func(a, _ int) int { return a })
			tens := keyed.Tumbling(10 * ms)
			windows := listed(tens)
			late.Collect(tens.Late())
			return windows
		})
		in.Send(1, 16, 2, 11)
		testutil.Equal(t, late.Take(), []int{2})
	})
}
