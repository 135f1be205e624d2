package streams

import (
	"context"
	"io"
	"strconv"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/testing/testutil"
	"github.com/weir/weir/weirtest"
)

// archive is a bounded source with one split for each slice.
type archive [][]int

func (a archive) Splits(context.Context, []weir.Split[[2]int]) (l weir.Listing[[2]int], _ error) {
	for i := range a {
		l.Splits = append(l.Splits, weir.Split[[2]int]{ID: strconv.Itoa(i), Position: [2]int{i, 0}})
	}
	return l, nil
}

func (a archive) Open(_ context.Context, s weir.Split[[2]int], _ func()) (weir.Reader[int, [2]int], error) {
	return &archiveReader{a[s.Position[0]], s.Position}, nil
}

type archiveReader struct {
	records []int
	at      [2]int
}

func (r *archiveReader) Position() [2]int { return r.at }
func (r *archiveReader) Close() error     { return nil }

func (r *archiveReader) Read(out *weir.Collector[int]) error {
	for r.at[1] < len(r.records) {
		r.at[1]++
		if !out.Emit(r.records[r.at[1]-1]) {
			return nil
		}
	}
	return io.EOF
}

func TestWindowSpansTheSwitchFromHistoryToLive(t *testing.T) {
	// Crash while history is read, at the switch, and after it.
	for crashAt := time.Duration(0); crashAt < 8*time.Second; crashAt += 490 * time.Millisecond {
		weirtest.Run(t, weir.Config{Parallelism: 3}, func(t *testing.T, h *weirtest.Harness) {
			live, out := weirtest.NewInput[int](h, "live"), weirtest.NewOutput[int]("sums")
			live.Send(17, 18, 25)
			h.Start(func(job *weir.Job) {
				seconds := weir.From(job, "seconds", weir.Concat(archive{{1, 2, 11}, {3, 12}}, live.Source())).
					EventTime(func(n int) time.Time { return time.Unix(int64(n), 0) }, 0).RateLimit(2)
				sums := weir.Reduce(weir.KeyBy(seconds, func(int) int { return 0 }).Tumbling(10*time.Second), "sum", func(a, b int) int { return a + b })
				out.Collect(weir.Map(sums, func(r weir.Result[int, int]) int { return r.Value }))
			})
			h.Advance(crashAt)
			h.Crash()
			h.Restore()
			h.Advance(time.Minute)
			h.Checkpoint()
			expect(t, out.Committed(), 1+2+3, 11+12+17+18)
		})
	}
}

func TestEndlessHistoryIsRefused(t *testing.T) {
	weirtest.Run(t, weir.Config{}, func(t *testing.T, h *weirtest.Harness) {
		in := weirtest.NewInput[int](h, "in")
		h.Start(func(job *weir.Job) {
			weirtest.NewOutput[int]("out").Collect(weir.From(job, "both", weir.Concat(in.Source(), archive{{1}})))
		})
		testutil.ErrorContains(t, h.Err(), "both", "must end")
	})
}
