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

// second describes the window of the nth second after start.
func second(start time.Time, n int, contents string) string {
	from := start.UnixMilli() + 1000*int64(n)
	return fmt.Sprintf("%d-%d %s", from, from+1000, contents)
}

func TestWindowsFollowTheClock(t *testing.T) {
	for name, mode := range map[string]weir.TimeMode{"ingestion": weir.IngestionTime, "processing": weir.ProcessingTime} {
		for _, parallelism := range []int{1, 3} {
			t.Run(fmt.Sprint(name, parallelism), func(t *testing.T) {
				weirtest.Run(t, weir.Config{Time: mode, Parallelism: parallelism}, func(t *testing.T, h *weirtest.Harness) {
					start := time.Now()
					in, out := weirtest.Operator(h, func(s weir.Stream[int]) weir.Stream[string] { return listed(oneKey(s).Tumbling(time.Second)) })
					send(in, 1) // its own timestamp does not count
					in.Watermark(start.Add(time.Hour))
					h.Advance(999 * ms)
					in.Send(2)
					expectLines(t, out)
					h.Advance(ms)
					in.Send(3)
					expectLines(t, out, second(start, 0, "[1 2]"))

					h.Advance(1100 * ms) // no record is needed to close a window
					expectLines(t, out, second(start, 1, "[3]"))

					in.Send(4)
					h.Stop()
					h.Advance(3 * time.Second)
					h.Restore()
					expectLines(t, out, second(start, 2, "[4]"))
					in.Send(5)
					h.End()
					expectLines(t, out, second(start, 5, "[5]"))
					testutil.Equal(t, counts(h, "window").Late, 0)
				})
			})
		}
	}
}

func TestIngestionTimeIsTakenAtTheSourceAndProcessingTimeAtTheOperator(t *testing.T) {
	for mode, want := range map[weir.TimeMode]time.Duration{weir.IngestionTime: 0, weir.ProcessingTime: time.Second} {
		weirtest.Run(t, weir.Config{Time: mode}, func(t *testing.T, h *weirtest.Harness) {
			start, gate := time.Now(), make(chan struct{})
			in, out := weirtest.Operator(h, func(s weir.Stream[int]) weir.Stream[time.Duration] {
				return observed(oneKey(behind(gate, s)), func(c *weir.Context[int, time.Duration]) time.Duration { return c.Time().Sub(start) })
			})
			in.Send(1)
			h.Advance(time.Second)
			close(gate)
			h.End()
			testutil.Equal(t, out.Take(), []time.Duration{want})
		})
	}
}

func TestSessionsByProcessingTime(t *testing.T) {
	weirtest.Run(t, weir.Config{Time: weir.ProcessingTime}, func(t *testing.T, h *weirtest.Harness) {
		start := time.Now()
		in, out := weirtest.Operator(h, func(s weir.Stream[int]) weir.Stream[string] { return listed(oneKey(s).Sessions(600 * ms)) })
		in.Send(1)
		h.Advance(400 * ms)
		in.Send(2)
		h.Advance(599 * ms)
		expectLines(t, out)
		h.Advance(ms)
		expectLines(t, out, second(start, 0, "[1 2]"))
	})
}

func TestTimerRefusesToCountFromNoTime(t *testing.T) {
	weirtest.Run(t, weir.Config{}, func(t *testing.T, h *weirtest.Harness) {
		in, _ := weirtest.Operator(h, func(s weir.Stream[int]) weir.Stream[int] {
			return weir.Process(oneKey(s), "alarm", func(s *weir.Setup[int, int]) processor[int] {
				timer := weir.NewTimer(s, "due", func(*weir.Context[int, int]) error { return nil })
				return func(c *weir.Context[int, int], _ int) error {
					timer.Set(c.Watermark().Add(ms))
					timer.Set(c.Time().Add(time.Minute))
					return nil
				}
			})
		})
		send(in, 1)
		testutil.Equal(t, h.Err(), nil)
		in.Send(2)
		if err := h.Err(); err == nil || !strings.Contains(err.Error(), `timer "due" is set by event time, but a record has no event time`) {
			t.Errorf("got %v", err)
		}
	})
}

func TestRecordWithTheZeroTimeIsADeadLetter(t *testing.T) {
	type reading struct {
		ID int
		At time.Time
	}
	weirtest.Run(t, weir.Config{}, func(t *testing.T, h *weirtest.Harness) {
		in, out := weirtest.Operator(h, func(s weir.Stream[reading]) weir.Stream[string] {
			s.EventTime(func(r reading) time.Time { return r.At }, 0)
			dead := weir.Map(weir.DeadLetters[string](s), func(d weir.DeadLetter[string]) string { return d.Record })
			return dead.Union(weir.Map(s, func(r reading) string { return fmt.Sprint(r.ID) }))
		})
		in.Send(reading{1, at(0)}, reading{ID: 2}, reading{3, at(-1)})
		expectLines(t, out, "1", "{ID:2 At:0001-01-01 00:00:00 +0000 UTC}", "3")
	})
}

func TestZeroTimeFromAReaderFailsTheJob(t *testing.T) {
	weirtest.Run(t, weir.Config{}, func(t *testing.T, h *weirtest.Harness) {
		in, _ := weirtest.Operator(h, func(s weir.Stream[int]) weir.Stream[int] { return s })
		in.SendAt(7, time.Time{})
		if err := h.Err(); err == nil || !strings.Contains(err.Error(), "the event time of 7 is zero") {
			t.Errorf("got %v", err)
		}
	})
}

func TestWindowRefusesARecordWithoutTime(t *testing.T) {
	weirtest.Run(t, weir.Config{}, func(t *testing.T, h *weirtest.Harness) {
		in, _ := weirtest.Operator(h, func(s weir.Stream[int]) weir.Stream[string] { return listed(oneKey(s).Tumbling(time.Second)) })
		in.Send(1)
		if err := h.Err(); err == nil || !strings.Contains(err.Error(), "window: a record has no event time") {
			t.Errorf("got %v", err)
		}
	})
}
