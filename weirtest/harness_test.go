package weirtest_test

import (
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/weir/weir"
	"github.com/weir/weir/execution"
	"github.com/weir/weir/internal/testing/testbackend"
	"github.com/weir/weir/statebackend"
	"github.com/weir/weir/weirtest"
)

func expect[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func identity(s weir.Stream[int]) weir.Stream[int] { return s }

func TestCrashRollsBackAndReplays(t *testing.T) {
	weirtest.Run(t, weir.Config{}, func(t *testing.T, h *weirtest.Harness) {
		in, out := weirtest.Operator(h, identity)
		in.Send(1)
		h.Checkpoint()
		in.Send(2)
		expect(t, out.Take(), []int{1, 2})
		h.Crash()
		in.Send(3)
		expect(t, out.Committed(), []int{1})
		h.Restore()
		expect(t, out.Take(), []int{2, 3})
		h.Stop()
		h.Restore()
		expect(t, out.Take(), nil)
		h.End()
		expect(t, out.Committed(), []int{1, 2, 3})
		expect(t, h.Status().State, execution.Finished)
		expect(t, time.Now().UTC(), time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC))
	})
}

func TestStaleWatermarkHoldsNothingUp(t *testing.T) {
	weirtest.Run(t, weir.Config{}, func(t *testing.T, h *weirtest.Harness) {
		in, out := weirtest.Operator(h, identity)
		h.Crash()
		in.Watermark(time.UnixMilli(9))
		in.Watermark(time.UnixMilli(8))
		in.SendAt(1, time.UnixMilli(10))
		h.Restore()
		expect(t, out.TakeTimed(), []weirtest.Timed[int]{{1, time.UnixMilli(10)}})
	})
}

// history keeps a card's payments, and reports them a minute after each.
type history struct {
	list   weir.List[int]
	counts weir.OrderedMap[int, int]
	report weir.Timer
}

func (x *history) Process(c *weir.Context[string, int], p payment) error {
	x.list.Append(p.Cents)
	x.counts.Set(p.Cents, x.counts.Get(p.Cents)+1)
	x.report.Set(c.Now().Add(time.Minute))
	return nil
}

func keepHistory(in weir.Stream[payment]) weir.Stream[int] {
	return weir.Process(byCard(in), "history", func(s *weir.Setup[string, int]) *history {
		x := &history{list: weir.NewList[int](s, "list"), counts: weir.NewOrderedMap[int, int](s, "counts")}
		x.report = weir.NewClockTimer(s, "report", func(c *weir.Context[string, int]) error {
			c.Emit(x.list.Len())
			return nil
		})
		return x
	})
}

func TestStateIsReadFromEachBackend(t *testing.T) {
	testbackend.Each(t, testbackend.OnDisk(), func(t *testing.T, backend statebackend.Backend) {
		weirtest.Run(t, weir.Config{Backend: backend, Parallelism: 2}, func(t *testing.T, h *weirtest.Harness) {
			in, _ := weirtest.Operator(h, keepHistory)
			in.Send(payment{"a", 5}, payment{"b", 6}, payment{"a", 7}, payment{"a", 5})
			check := func() {
				expect(t, weirtest.List[int](h, "history", "list", "a"), []int{5, 7, 5})
				expect(t, weirtest.Map[int, int](h, "history", "counts", "a"), map[int]int{5: 2, 7: 1})
				expect(t, weirtest.List[int](h, "history", "list", "c"), nil)
			}
			check()
			h.Stop()
			check()
			h.Config.Backend = nil
			h.Restore()
			check()
		})
	})
}

func TestAdvanceFiresClockTimers(t *testing.T) {
	weirtest.Run(t, weir.Config{}, func(t *testing.T, h *weirtest.Harness) {
		in, out := weirtest.Operator(h, keepHistory)
		in.Send(payment{"a", 5})
		h.Advance(time.Minute - time.Millisecond)
		expect(t, out.Take(), nil)
		h.Advance(time.Millisecond)
		expect(t, out.Take(), []int{1})
	})
}

var errOdd = errors.New("odd")

func refuseOdd(s weir.Stream[int]) weir.Stream[int] {
	return weir.TryMap(s, func(n int) (int, error) {
		if n%2 == 1 {
			return 0, errOdd
		}
		return n, nil
	})
}

func TestExpectedFailure(t *testing.T) {
	weirtest.Run(t, weir.Config{}, func(t *testing.T, h *weirtest.Harness) {
		in, _ := weirtest.Operator(h, refuseOdd)
		in.Send(1)
		if err := h.Err(); !errors.Is(err, errOdd) {
			t.Errorf("got %v", err)
		}
	})
}

// recorder is a test that is meant to fail.
type recorder struct {
	*testing.T
	cleanup  func()
	failures []string
}

func (r *recorder) Cleanup(f func()) { r.cleanup = f }

func (r *recorder) Errorf(format string, args ...any) {
	r.failures = append(r.failures, fmt.Sprintf(format, args...))
}

func (r *recorder) Fatalf(format string, args ...any) {
	r.Errorf(format, args...)
	runtime.Goexit()
}

func TestFailuresFailTheTest(t *testing.T) {
	inspecting := func(read func(*weirtest.Harness)) func(*weirtest.Harness) {
		return func(h *weirtest.Harness) {
			weirtest.Operator(h, keepHistory)
			read(h)
		}
	}
	for want, test := range map[string]func(*weirtest.Harness){
		"the job failed: map: odd": func(h *weirtest.Harness) {
			in, _ := weirtest.Operator(h, refuseOdd)
			in.Send(1)
		},
		"running already":                inspecting((*weirtest.Harness).Restore),
		`it has ["history"]`:             inspecting(func(h *weirtest.Harness) { weirtest.List[int](h, "output", "list", "a") }),
		`are ["list" "counts" "report"]`: inspecting(func(h *weirtest.Harness) { weirtest.List[int](h, "history", "lost", "a") }),
		"not a value":                    inspecting(func(h *weirtest.Harness) { weirtest.Value[int](h, "history", "list", "a") }),
		"cannot be read as":              inspecting(func(h *weirtest.Harness) { weirtest.List[bool](h, "history", "list", "a") }),
		"key: stored as":                 inspecting(func(h *weirtest.Harness) { weirtest.List[int](h, "history", "list", 1) }),
	} {
		synctest.Test(t, func(t *testing.T) {
			r, done := &recorder{T: t}, make(chan struct{})
			go func() {
				defer close(done)
				h := weirtest.New(r, weir.Config{})
				defer r.cleanup()
				test(h)
			}()
			<-done
			if len(r.failures) != 1 || !strings.Contains(r.failures[0], want) {
				t.Errorf("got failures %q, want one with %q", r.failures, want)
			}
		})
	}
}
