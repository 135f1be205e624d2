package conformance

import (
	"testing"

	"github.com/weir/weir"
	"github.com/weir/weir/weirtest"
)

type joinCase struct {
	Lower, Upper                   int64
	LowerInclusive, UpperInclusive bool
	Script                         []joinStep
}

type joinStep struct {
	Op string
	sided
}

type sided struct {
	Side, Key string
	Value, TS int64
}

type joinEmission struct {
	Step    int
	Outputs []pair
	Late    []sided
}

type pair struct {
	Key             string
	Left, Right, TS int64
}

func TestJoins(t *testing.T) {
	t.Parallel()
	runCases(t, "joins.jsonl", func(t *testing.T, in joinCase, want struct{ Steps []joinEmission }) {
		t.Parallel()
		for _, m := range modes(t) {
			expectEqual(t, want.Steps, play(t, m, in.Script, in.start), anyOrder[pair](), anyOrder[sided]())
			if t.Failed() {
				t.Fatalf("on %s", m.name)
			}
		}
	})
}

func (c joinCase) start(h *weirtest.Harness) driver[joinStep, joinEmission] {
	if !c.LowerInclusive {
		c.Lower++
	}
	if !c.UpperInclusive {
		c.Upper--
	}

	left, right := weirtest.NewInput[sided](h, "left"), weirtest.NewInput[sided](h, "right")
	out, late := weirtest.NewOutput[pair]("pairs"), weirtest.NewOutput[weir.Either[sided, sided]]("late")
	h.Start(func(job *weir.Job) {
		key := func(e sided) string { return e.Key }
		pairs := weir.IntervalJoin(weir.KeyBy(left.Stream(job), key), weir.KeyBy(right.Stream(job), key), "join",
			millis(c.Lower), millis(c.Upper), func(l, r sided) pair { return pair{Key: l.Key, Left: l.Value, Right: r.Value} })
		out.Collect(pairs)
		late.Collect(weir.Late[weir.Either[sided, sided]](pairs))
	})
	inputs := map[string]*weirtest.Input[sided]{"left": left, "right": right}
	return driver[joinStep, joinEmission]{
		take: func(s joinStep) { feed(h, inputs[s.Side], s.Op, s.sided, s.TS) },
		emitted: func(step int) (joinEmission, bool) {
			e := joinEmission{Step: step}
			for _, r := range out.TakeTimed() {
				r.Value.TS = r.Time.UnixMilli()
				e.Outputs = append(e.Outputs, r.Value)
			}
			for _, r := range late.TakeTimed() {
				side, v := "left", r.Value.Left
				if r.Value.IsRight {
					side, v = "right", r.Value.Right
				}
				e.Late = append(e.Late, sided{side, v.Key, v.Value, r.Time.UnixMilli()})
			}
			return e, len(e.Outputs)+len(e.Late) > 0
		},
	}
}
