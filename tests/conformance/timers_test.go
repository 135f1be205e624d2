package conformance

import (
	"cmp"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/weirtest"
)

type timerCase struct {
	Script  []timerStep
	OnTimer []struct {
		Key     string
		Time    int64
		Actions []timerAction
	}
}

type timerStep struct {
	Op, Key string
	TS      int64
	Actions []timerAction
}

type timerAction struct {
	Do   string
	Time int64
}

type timerEmission struct {
	Step  int
	Fired []firing
}

type firing struct {
	Key                 string
	Time, Watermark, TS int64
}

func TestTimers(t *testing.T) {
	t.Parallel()
	runCases(t, "timers.jsonl", func(t *testing.T, in timerCase, want struct{ Steps []timerEmission }) {
		t.Parallel()
		for _, m := range modes(t) {
			expectEqual(t, want.Steps, play(t, m, in.Script, in.start))
			if t.Failed() {
				t.Fatalf("on %s", m.name)
			}
		}
	})
}

func (c timerCase) start(h *weirtest.Harness) driver[timerStep, timerEmission] {
	in, out := weirtest.Operator(h, func(s weir.Stream[timerStep]) weir.Stream[firing] {
		return weir.Process(weir.KeyBy(s, func(s timerStep) string { return s.Key }), "timers", c.newActor)
	})
	return driver[timerStep, timerEmission]{
		take: func(s timerStep) { feed(h, in, s.Op, s, s.TS) },
		emitted: func(step int) (timerEmission, bool) {
			e := timerEmission{Step: step}
			for _, r := range out.TakeTimed() {
				r.Value.TS = r.Time.UnixMilli()
				e.Fired = append(e.Fired, r.Value)
			}
			slices.SortStableFunc(e.Fired, func(a, b firing) int { return cmp.Compare(a.Key, b.Key) })
			return e, len(e.Fired) > 0
		},
	}
}

// An actor performs the actions of elements and of timers.
type actor struct{ timer weir.Timer }

func (c timerCase) newActor(s *weir.Setup[string, firing]) *actor {
	a, used := new(actor), weir.NewOrderedMap[int, bool](s, "used")
	a.timer = weir.NewTimer(s, "timer", func(ctx *weir.Context[string, firing]) error {
		f := firing{Key: ctx.Key(), Time: ctx.Time().UnixMilli(), Watermark: ctx.Watermark().UnixMilli()}
		ctx.Emit(f)
		for i, entry := range c.OnTimer {
			if entry.Key == f.Key && entry.Time == f.Time && !used.Get(i) {
				used.Set(i, true)
				return a.perform(entry.Actions)
			}
		}
		return nil
	})
	return a
}

func (a *actor) Process(_ *weir.Context[string, firing], s timerStep) error {
	return a.perform(s.Actions)
}

func (a *actor) perform(actions []timerAction) error {
	for _, action := range actions {
		switch action.Do {
		case "register":
			a.timer.Set(time.UnixMilli(action.Time))
		case "delete":
			a.timer.Cancel(time.UnixMilli(action.Time))
		default:
			return fmt.Errorf("unknown action %q", action.Do)
		}
	}
	return nil
}
