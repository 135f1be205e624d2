package eventtime

import (
	"fmt"
	"slices"
	"testing"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/testing/testutil"
	"github.com/weir/weir/weirtest"
)

func TestFiredWindowStaysClosedAfterCrash(t *testing.T) {
	onEachBackend(t, func(t *testing.T, h *weirtest.Harness) {
		in, out := weirtest.Operator(h, func(s weir.Stream[int]) weir.Stream[string] {
			return listed(oneKey(s.EventTime(at, 0)).Sliding(20*ms, 10*ms))
		})
		in.Send(5, 15, 20)
		expectLines(t, out, "-10-10 [5]", "0-20 [5 15]")
		h.Checkpoint()
		h.Crash()
		h.Restore()
		in.Send(6, 16) // only the second has a window left
		h.End()
		expectLines(t, out, "10-30 [15 16 20]", "20-40 [20]")
		testutil.Equal(t, counts(h, "window").Late, 1)
	})
}

func TestRestoredWindowsFireForKeysWithoutFurtherInput(t *testing.T) {
	onEachBackend(t, func(t *testing.T, h *weirtest.Harness) {
		in, out := weirtest.Operator(h, func(s weir.Stream[int]) weir.Stream[string] {
			return listed(weir.KeyBy(s, func(n int) int { return n }).Tumbling(10 * ms))
		})
		send(in, 1, 2, 3)
		h.Checkpoint()
		h.Crash()
		h.Config.Parallelism = 2
		h.Restore()
		expectLines(t, out)
		in.Watermark(at(9))
		expectLines(t, out, "0-10 [1]", "0-10 [2]", "0-10 [3]")
	})
}

func TestKeysKeepTheirWatermarkAsAFloor(t *testing.T) {
	onEachBackend(t, func(t *testing.T, h *weirtest.Harness) {
		in, windows, watermarks := weirtest.NewInput[int](h, "in"), weirtest.NewOutput[string]("windows"), weirtest.NewOutput[int64]("watermarks")
		h.Config.Parallelism = 2
		h.Start(func(job *weir.Job) {
			keyed := weir.KeyBy(in.Stream(job), func(n int) int { return n })
			windows.Collect(listed(keyed.Tumbling(100 * ms)))
			watermarks.Collect(observed(keyed, func(c *weir.Context[int, int64]) int64 { return c.Watermark().UnixMilli() }))
		})
		in.Watermark(at(99))

		keys, late := every(1, 0, 40), 0
		var newcomers []*weirtest.Split[int]
		for _, shape := range [][2]int{{3, 128}, {3, 5}, {1, 1}, {2, 300}} {
			h.Stop()
			// A new split has no watermark, and so takes the live one back to the start.
			newcomer := in.AddSplit()
			newcomers = append(newcomers, newcomer)
			h.Config.Parallelism, h.Config.MaxParallelism = shape[0], shape[1]
			h.Restore()
			newcomer.Watermark(at(10))
			send(newcomer, keys...)
			late += len(keys)
			testutil.Equal(t, watermarks.Take(), slices.Repeat([]int64{99}, len(keys)))
			testutil.Equal(t, counts(h, "window").Late, int64(late))
		}

		send(in, 150)
		for _, split := range append(newcomers, in.Split) {
			expectLines(t, windows)
			split.Watermark(at(199))
		}
		expectLines(t, windows, "100-200 [150]")
	})
}

func TestLateRecordsAreCountedOnceAndKeepTheirTime(t *testing.T) {
	weirtest.Run(t, weir.Config{}, func(t *testing.T, h *weirtest.Harness) {
		in, late := weirtest.Operator(h, func(s weir.Stream[int]) weir.Stream[int] {
			return weir.Late[int](gathered(oneKey(s).Tumbling(10 * ms).AllowLateness(5 * ms)))
		})
		in.Watermark(at(13))
		send(in, 1)
		in.Watermark(at(14))
		send(in, 2)
		h.Checkpoint()
		send(in, 3)
		testutil.Equal(t, late.TakeTimed(), []weirtest.Timed[int]{{Value: 2, Time: at(2)}, {Value: 3, Time: at(3)}})
		h.Crash()
		h.Restore()
		h.End()
		testutil.Equal(t, fmt.Sprint(late.Committed(), counts(h, "window").Late), "[2 3] 2")
	})
}
