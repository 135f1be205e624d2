package conformance

import (
	"iter"
	"testing"

	"github.com/weir/weir"
	"github.com/weir/weir/weirtest"
)

type windowCase struct {
	Window struct {
		Type                     string
		Size, Slide, Offset, Gap int64
	}
	AllowedLateness int64
	LateSideOutput  bool
	Script          []windowStep
}

type windowStep struct {
	Op string
	element
}

type element struct {
	Key       string
	Value, TS int64
}

type windowEmission struct {
	Step    int
	Outputs []windowOutput
	Late    []element
}

type windowOutput struct {
	Key                        string
	Start, End, Count, Sum, TS int64
}

type tally struct{ Count, Sum int64 }

func (a tally) add(e element) tally { return a.merge(tally{1, e.Value}) }
func (a tally) merge(b tally) tally { return tally{a.Count + b.Count, a.Sum + b.Sum} }

type (
	windowed = weir.Windowed[string, element]
	tallied  = weir.Result[string, tally]
)

func merging(w windowed) weir.Stream[tallied] {
	return weir.Aggregate(w, "window", tally.add, tally.merge)
}

func notMerging(w windowed) weir.Stream[tallied] { return weir.Aggregate(w, "window", tally.add, nil) }

func buffering(w windowed) weir.Stream[tallied] {
	return weir.ProcessWindow(w, "window", func(c *weir.Context[string, tallied], w weir.Window, all iter.Seq[element]) error {
		r := tallied{Key: c.Key(), Window: w}
		for e := range all {
			r.Value = r.Value.add(e)
		}
		c.Emit(r)
		return nil
	})
}

func TestWindows(t *testing.T) {
	t.Parallel()
	runCases(t, "windows.jsonl", func(t *testing.T, in windowCase, want struct{ Steps []windowEmission }) {
		t.Parallel()
		check := func(m mode, how string, apply func(windowed) weir.Stream[tallied]) {
			got := play(t, m, in.Script, func(h *weirtest.Harness) driver[windowStep, windowEmission] { return in.start(h, apply) })
			expectEqual(t, want.Steps, got, anyOrder[windowOutput](), anyOrder[element]())
			if t.Failed() {
				t.Fatalf("on %s, %s", m.name, how)
			}
		}
		// Each of these is another operator, or keeps other contents.
		for _, m := range modes(t) {
			check(m, "merging", merging)
			if m.restores && m.config.Backend.OnDisk() {
				continue // by far the slowest
			}
			check(m, "buffering", buffering)
			if in.Window.Type != "session" {
				check(m, "not merging", notMerging)
			}
		}
	})
}

func (c windowCase) cut(s weir.KeyedStream[string, element]) (_ windowed, timed bool) {
	switch w := c.Window; w.Type {
	case "tumbling":
		return s.Tumbling(millis(w.Size)).Offset(millis(w.Offset)), true
	case "sliding":
		return s.Sliding(millis(w.Size), millis(w.Slide)).Offset(millis(w.Offset)), true
	case "session":
		return s.Sessions(millis(w.Gap)), true
	case "count":
		return s.Count(int(w.Size)), false
	case "sliding-count":
		return s.SlidingCount(int(w.Size), int(w.Slide)), false
	default:
		panic("unknown window type " + w.Type)
	}
}

func (c windowCase) start(h *weirtest.Harness, apply func(windowed) weir.Stream[tallied]) driver[windowStep, windowEmission] {
	late := weirtest.NewOutput[element]("late")
	in, out := weirtest.Operator(h, func(s weir.Stream[element]) weir.Stream[tallied] {
		w, timed := c.cut(weir.KeyBy(s, func(e element) string { return e.Key }))
		if !timed {
			return apply(w)
		}
		results := apply(w.AllowLateness(millis(c.AllowedLateness)))
		if c.LateSideOutput {
			late.Collect(weir.Late[element](results))
		}
		return results
	})
	return driver[windowStep, windowEmission]{
		take: func(s windowStep) { feed(h, in, s.Op, s.element, s.TS) },
		emitted: func(step int) (windowEmission, bool) {
			e := windowEmission{Step: step}
			for _, r := range out.TakeTimed() {
				o := windowOutput{Key: r.Value.Key, Count: r.Value.Value.Count, Sum: r.Value.Value.Sum, TS: r.Time.UnixMilli()}
				if w := r.Value.Window; w != (weir.Window{}) {
					o.Start, o.End = w.Start.UnixMilli(), w.End.UnixMilli()
				}
				e.Outputs = append(e.Outputs, o)
			}
			for _, r := range late.TakeTimed() {
				e.Late = append(e.Late, element{r.Value.Key, r.Value.Value, r.Time.UnixMilli()})
			}
			return e, len(e.Outputs)+len(e.Late) > 0
		},
	}
}
