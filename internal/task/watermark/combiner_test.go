package watermark

import (
	"fmt"
	"slices"
	"testing"
)

// An op is a call on a combiner or on its output.
type op struct {
	name    string
	channel int
	ts      int64
}

type recorder []op

func (r *recorder) Watermark(ts int64) { *r = append(*r, op{name: "watermark", ts: ts}) }

func (r *recorder) Idle(idle bool) {
	name := "active"
	if idle {
		name = "idle"
	}
	*r = append(*r, op{name: name})
}

func run(channels int, script []op) recorder {
	var out recorder
	c := NewCombiner(channels, &out)
	for _, o := range script {
		o.applyTo(c)
	}
	return out
}

func (o op) applyTo(c *Combiner) {
	switch o.name {
	case "watermark":
		c.Watermark(o.channel, o.ts)
	case "finish":
		c.Finish(o.channel)
	default:
		c.Idle(o.channel, o.name == "idle")
	}
}

func TestFinish(t *testing.T) {
	mark := func(ts int64) op { return op{name: "watermark", ts: ts} }
	idle, active := op{name: "idle"}, op{name: "active"}
	start := []op{{"watermark", 0, 5}, {"watermark", 1, 9}}
	for name, c := range map[string]struct{ script, want []op }{
		"leaves the minimum": {
			[]op{{"finish", 0, 0}, {"watermark", 1, 12}},
			[]op{mark(5), mark(9), mark(12)},
		},
		"then idle is idle": {
			[]op{{"finish", 1, 0}, {"idle", 0, 0}},
			[]op{mark(5), mark(9), idle},
		},
		"after idle is the same": {
			[]op{{"idle", 0, 0}, {"finish", 1, 0}},
			[]op{mark(5), mark(9), idle},
		},
		"lets the others resume": {
			[]op{{"idle", 0, 0}, {"finish", 1, 0}, {"active", 0, 0}, {"watermark", 0, 20}},
			[]op{mark(5), mark(9), idle, active, mark(20)},
		},
		"of the last wakes the output": {
			[]op{{"finish", 1, 0}, {"idle", 0, 0}, {"finish", 0, 0}},
			[]op{mark(5), mark(9), idle, active, mark(Max)},
		},
		"withdraws a Max sent before": {
			[]op{{"watermark", 1, Max}, {"finish", 1, 0}, {"idle", 0, 0}},
			[]op{mark(5), idle},
		},
	} {
		if got := run(2, slices.Concat(start, c.script)); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

const modelChannels = 3

// A model applies the rules with no caches or counts. It is a comparable value,
// so that a search can tell which states it has been in.
type model struct {
	marks                  [modelChannels]int64
	idle, finished, behind [modelChannels]bool
	emitted                int64
	outputIdle             bool
}

func (m *model) apply(o op) (out recorder) {
	i := o.channel
	recompute := false
	switch {
	case m.finished[i]:
		return nil
	case o.name == "watermark" && !m.idle[i] && o.ts > m.marks[i]:
		m.marks[i], m.behind[i], recompute = o.ts, o.ts < m.emitted, true
	case o.name == "idle" && !m.idle[i]:
		m.idle[i], recompute = true, m.marks[i] == m.emitted
	case o.name == "active" && m.idle[i]:
		m.idle[i], m.behind[i] = false, m.marks[i] < m.emitted
	case o.name == "finish":
		m.finished[i], recompute = true, !m.idle[i]
	}

	var counted []int64
	anyActive := false
	for i, mark := range m.marks {
		if !m.idle[i] && !m.finished[i] {
			anyActive = true
			if !m.behind[i] {
				counted = append(counted, mark)
			}
		}
	}
	idle, next := !anyActive, m.emitted
	switch {
	case m.allFinished():
		idle, next = false, Max
	case recompute && idle:
		next = slices.Max(m.marks[:])
	case recompute && len(counted) > 0:
		next = slices.Min(counted)
	}

	if m.outputIdle && !idle {
		out.Idle(false)
	}
	if next > m.emitted {
		m.emitted = next
		out.Watermark(next)
	}
	if !m.outputIdle && idle {
		out.Idle(true)
	}
	m.outputIdle = idle
	return out
}

func (m *model) allFinished() bool { return !slices.Contains(m.finished[:], false) }

// TestEveryOrder tries every call in every state that three channels with four
// watermark values can reach, which covers scripts of any length.
func TestEveryOrder(t *testing.T) {
	var ops []op
	for i := range modelChannels {
		ops = append(ops, op{"idle", i, 0}, op{"active", i, 0}, op{"finish", i, 0})
		for ts := range int64(3) {
			ops = append(ops, op{"watermark", i, ts})
		}
	}
	type path struct {
		model  model
		script []op
	}
	type state struct {
		model   model
		slowest int // which of several equals is cached depends on the order
	}
	seen := make(map[state]bool)
	queue := []path{{model: model{marks: [...]int64{Min, Min, Min}, emitted: Min}}}
	for ; len(queue) > 0; queue = queue[1:] {
		for _, o := range ops {
			var got recorder
			c := NewCombiner(modelChannels, &got)
			for _, earlier := range queue[0].script {
				earlier.applyTo(c)
			}
			got = nil
			o.applyTo(c)

			next := path{queue[0].model, append(slices.Clip(queue[0].script), o)}
			if want := next.model.apply(o); !slices.Equal(got, want) {
				t.Fatalf("%v: the last step emitted %v, want %v", next.script, got, want)
			}
			if (c.emitted == Max) != next.model.allFinished() {
				t.Fatalf("%v: the watermark is %d", next.script, c.emitted)
			}
			if s := (state{next.model, c.slowestChannel()}); !seen[s] {
				seen[s] = true
				queue = append(queue, next)
			}
		}
	}
	t.Logf("%d states", len(seen))
}

func (c *Combiner) slowestChannel() int {
	for i := range c.inputs {
		if &c.inputs[i] == c.slowest {
			return i
		}
	}
	return -1
}

type discard struct{}

func (discard) Watermark(int64) {}
func (discard) Idle(bool)       {}

func TestWatermarkDoesNotAllocate(t *testing.T) {
	c, ts := NewCombiner(2, discard{}), int64(0)
	allocs := testing.AllocsPerRun(100, func() {
		ts++
		c.Watermark(0, ts)
		c.Watermark(1, ts)
	})
	if allocs != 0 {
		t.Errorf("%v allocations per round", allocs)
	}
}

func BenchmarkWatermark(b *testing.B) {
	for _, channels := range []int{2, 128} {
		b.Run(fmt.Sprint(channels, "-channels"), func(b *testing.B) {
			c := NewCombiner(channels, discard{})
			for i := 0; b.Loop(); i++ {
				c.Watermark(i*31%channels, int64(i))
			}
		})
	}
}
