package state

import (
	"slices"
	"time"

	"github.com/weir/weir"
)

// A command is one access to the state of a key.
type command struct {
	Key  int
	Op   string
	N, V int // an entry, a count or a delay; and a value
	Time int
}

var ops = []string{
	"read",
	"set", "change in place", "clear value",
	"append", "append while reading", "clear list",
	"put", "fill", "get", "delete", "walk", "clear map",
	"reduce", "clear reduced", "aggregate", "clear aggregated",
	"set timer", "cancel timer", "set clock timer", "cancel clock timer",
}

// A report is what a command or a timer has seen.
type report struct {
	Key  int
	Of   string
	Time int64 // of a timer
	Seen []int

	Value, List, Map, Reduced, Aggregated []int
}

// subject is an operator with every kind of keyed state.
type subject struct {
	value             weir.Value[[]int]
	list              weir.List[int]
	entries           weir.OrderedMap[int, int]
	reduced           weir.Accumulator[int, int]
	aggregated        weir.Accumulator[int, []int]
	timer, clockTimer weir.Timer
}

type reporter = weir.Context[int, report]

// reduce is not commutative, and tells a first value from an addition to zero.
func reduce(acc, v int) int { return (3*acc + v + 1) % 1000 }

func newSubject(s *weir.Setup[int, report], options ...weir.StateOption) *subject {
	x := &subject{
		value:      weir.NewValue[[]int](s, "value", options...),
		list:       weir.NewList[int](s, "list", options...),
		entries:    weir.NewOrderedMap[int, int](s, "map", options...),
		reduced:    weir.NewReducing(s, "reduced", reduce, options...),
		aggregated: weir.NewAggregating(s, "aggregated", func(acc []int, v int) []int { return append(acc, v) }, options...),
	}
	reportAs := func(of string) func(*reporter) error {
		return func(c *reporter) error {
			c.Emit(x.read(report{Key: c.Key(), Of: of, Time: c.Time().UnixMilli()}))
			return nil
		}
	}
	x.timer = weir.NewTimer(s, "timer", reportAs("timer"))
	x.clockTimer = weir.NewClockTimer(s, "clock timer", reportAs("clock timer"))
	return x
}

func (x *subject) read(r report) report {
	r.Value, r.List = slices.Clone(x.value.Get()), append(slices.Collect(x.list.All()), x.list.Len())
	for e, v := range x.entries.All() {
		r.Map = append(r.Map, e, v)
	}
	if v, ok := x.reduced.Lookup(); ok {
		r.Reduced = []int{v}
	}
	aggregated, _ := x.aggregated.Lookup()
	r.Aggregated = slices.Clone(aggregated)
	return r
}

// meddle changes a map at an entry that an iteration has reached.
func (c command) meddle(e, v int, put func(e, v int), remove func(e int)) {
	switch (e + c.V) & 7 {
	case 0:
		remove(e)
	case 1:
		put(e, v+1)
	case 2:
		remove(e + 1)
	case 3:
		put(e+2, v)
	case 4:
		put(e-1, v)
	case 5:
		put(e+1, v)
		remove(e)
	}
}

// clockDelay is never zero: which records a timer that is due at once would come
// before is left open.
func (c command) clockDelay() time.Duration { return time.Duration(c.V%8+1) * time.Millisecond }

func (x *subject) Process(ctx *reporter, c command) error {
	r := report{Key: c.Key, Of: c.Op}
	switch c.Op {
	case "read":
		r = x.read(r)
	case "set":
		x.value.Set([]int{c.V})
	case "change in place":
		if v, ok := x.value.Lookup(); ok {
			v[0]++
		}
	case "clear value":
		x.value.Clear()
	case "append":
		for _, v := range count(c.V, c.V+c.N+maxEntry) {
			x.list.Append(v)
		}
	case "append while reading":
		for v := range x.list.All() {
			r.Seen = append(r.Seen, v)
			if len(r.Seen) <= c.N {
				x.list.Append(v)
			}
		}
	case "clear list":
		x.list.Clear()
	case "put":
		x.entries.Set(c.N, c.V)
	case "fill":
		for _, e := range count(c.N, maxEntry) {
			x.entries.Set(e, c.V)
		}
	case "get":
		if v, ok := x.entries.Lookup(c.N); ok {
			r.Seen = []int{v}
		}
	case "delete":
		x.entries.Delete(c.N)
	case "walk":
		for e, v := range x.entries.From(c.N) {
			r.Seen = append(r.Seen, e, v)
			c.meddle(e, v, x.entries.Set, x.entries.Delete)
		}
	case "clear map":
		x.entries.Clear()
	case "reduce":
		r.Seen = []int{x.reduced.Add(c.V)}
	case "clear reduced":
		x.reduced.Clear()
	case "aggregate":
		r.Seen = slices.Clone(x.aggregated.Add(c.V))
	case "clear aggregated":
		x.aggregated.Clear()
	case "set timer":
		x.timer.Set(at(c.Time + c.V%8))
	case "cancel timer":
		x.timer.Cancel(at(c.Time + c.V%8))
	case "set clock timer":
		x.clockTimer.Set(ctx.Now().Add(c.clockDelay()))
	case "cancel clock timer":
		x.clockTimer.Cancel(ctx.Now().Add(c.clockDelay()))
	}
	ctx.Emit(r)
	return nil
}
