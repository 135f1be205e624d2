package chaos

import (
	"context"
	"iter"
	"slices"
	"strconv"
	"time"

	"github.com/weir/weir"
)

type (
	stream  = weir.Stream[record]
	keyed   = weir.KeyedStream[int, record]
	setup   = weir.Setup[int, record]
	current = weir.Context[int, record]
)

// An operator is one way to turn a stream into another, in the job and in the model.
type operator struct {
	kind string
	// keyed operators make their own edge.
	keyed bool
	// timed ones go by timestamps, and a repeated record changes their results.
	timed bool
	// untimes says that the results' timestamps depend on the order of arrival.
	untimes bool
	build   func(in stream, name string) stream
	model   func(in []record) []record
}

var operators = []operator{
	{kind: "map", model: mapped, build: func(in stream, name string) stream { return weir.Map(in, scramble).Name(name) }},
	{kind: "filter", model: filtered, build: func(in stream, name string) stream { return weir.Filter(in, wanted).Name(name) }},
	{kind: "flat-map", model: flatMapped, build: flatMap},
	{kind: "collect", model: slices.Clone[[]record], build: collect},
	{kind: "collect-union", model: slices.Clone[[]record], build: collectUnion},
	{kind: "parcel", keyed: true, model: slices.Clone[[]record], build: parcel},
	{kind: "snooze", keyed: true, model: slices.Clone[[]record], build: func(in stream, name string) stream {
		return weir.Process(byKey(in), name, newSnoozer)
	}},
	{kind: "async", model: mapped, build: async(false)},
	{kind: "unordered", model: mapped, build: async(true)},
	{kind: "loop", keyed: true, model: lapped, build: loop(func(laps weir.Stream[lap], _ string) weir.Stream[lap] { return laps })},
	{kind: "loop-keyed", keyed: true, model: lapped, build: loop(throughKeys)},
	{kind: "loop-async", keyed: true, model: lapped, build: loop(throughCalls)},
	{kind: "count", keyed: true, untimes: true, model: counted, build: count},
	{kind: "distinct", keyed: true, model: distinct, build: dropRepeats},
	{kind: "tally", keyed: true, timed: true, model: tallied, build: func(in stream, name string) stream {
		return weir.Process(byKey(in), name, newTally)
	}},
	{kind: "tumbling", keyed: true, timed: true,
		model: func(in []record) []record { return windowed(in, width, width) },
		build: func(in stream, name string) stream { return flatten(sum(byKey(in).Tumbling(ms(width)), name)) }},
	{kind: "sliding", keyed: true, timed: true,
		model: func(in []record) []record { return windowed(in, span, slide) },
		build: func(in stream, name string) stream { return flatten(sum(byKey(in).Sliding(ms(span), ms(slide)), name)) }},
	{kind: "sessions", keyed: true, timed: true, model: sessions, build: func(in stream, name string) stream {
		return weir.ProcessWindow(byKey(in).Sessions(ms(gap)), name, sumAll)
	}},
	{kind: "tumbling-slices", keyed: true, timed: true,
		model: func(in []record) []record { return windowed(in, width, width) },
		build: func(in stream, name string) stream { return sumSlices(byKey(in).Tumbling(ms(width)), name) }},
	{kind: "sliding-lists", keyed: true, timed: true,
		model: func(in []record) []record { return windowed(in, span, slide) },
		build: func(in stream, name string) stream {
			return weir.ProcessWindow(byKey(in).Sliding(ms(span), ms(slide)), name, sumAll)
		}},
	{kind: "sessions-slices", keyed: true, timed: true, model: sessions, build: func(in stream, name string) stream {
		return sumSlices(byKey(in).Sessions(ms(gap)), name)
	}},
	{kind: "count-windows", keyed: true, untimes: true, model: countWindowed, build: countWindows},
	{kind: "larder", keyed: true, timed: true, untimes: true, model: stocked, build: func(in stream, name string) stream {
		return weir.Process(byKey(in), name, newLarder)
	}},
}

func operatorOf(kind string) operator {
	return operators[slices.IndexFunc(operators, func(o operator) bool { return o.kind == kind })]
}

func ms(n int) time.Duration    { return time.Duration(n) * time.Millisecond }
func timeOf(r record) time.Time { return time.UnixMilli(int64(r.At)) }
func byKey(in stream) keyed     { return weir.KeyBy(in, func(r record) int { return r.Key }) }

func flatMap(in stream, name string) stream {
	return weir.FlatMap(in, func(r record, emit func(record)) error {
		for _, c := range copies(r) {
			emit(c)
		}
		return nil
	}).Name(name)
}

// A collector passes records on, and keeps an item for each in its subtask's state.
// Which subtask has which is chance, so only the last checkpoint's total is checked.
type collector struct {
	seen    *weir.SubtaskList[int]
	subtask int
}

func collect(in stream, name string) stream {
	return weir.Transform(in, name, func(s weir.Scope) collector { return collector{seen: weir.NewSubtaskList[int](s, "seen")} })
}

func (c collector) Process(out *weir.Emitter[record], r record) error {
	c.seen.Items = append(c.seen.Items, c.subtask)
	out.Emit(r)
	return nil
}

// collectUnion is collect on a union list, whose items name their subtask. After a restore
// each subtask gets all items, and makes its share its own.
func collectUnion(in stream, name string) stream {
	return weir.Transform(in, name, func(s weir.Scope) collector {
		seen := weir.NewUnionList[int](s, "seen")
		subtask, parallelism := s.Subtask()
		s.OnOpen(func(context.Context) error {
			share := slices.DeleteFunc(seen.Items, func(owner int) bool { return owner%parallelism != subtask })
			seen.Items = slices.Repeat([]int{subtask}, len(share))
			return nil
		})
		return collector{seen, subtask}
	})
}

// parcel sends records across a keyed edge as a string, a slice and a map.
func parcel(in stream, name string) stream {
	type packed struct {
		Key   string
		Value []int
		At    map[string]int
	}
	parcels := weir.Map(in, func(r record) packed {
		key := strconv.Itoa(r.Key)
		return packed{key, []int{r.Value}, map[string]int{key: r.At}}
	})
	byText := weir.KeyBy(parcels, func(p packed) string { return p.Key })
	return weir.ProcessFunc(byText, name, func(c *textContext, _ weir.Value[int], p packed) error {
		key, err := strconv.Atoi(c.Key())
		c.Emit(record{key, p.Value[0], p.At[p.Key]})
		return err
	})
}

// A clock replaces each record's value by the watermark that it meets.
type clock struct{}

func (clock) Process(out *weir.Emitter[record], r record) error {
	out.Emit(record{r.Key, int(max(0, out.Watermark().UnixMilli())), r.At})
	return nil
}

func async(unordered bool) func(stream, string) stream {
	return func(in stream, name string) stream {
		return weir.Async(in, name, weir.AsyncOptions{Concurrency: 5, Unordered: unordered}, func(_ context.Context, r record) (record, error) {
			time.Sleep(time.Duration(r.Value%3) * 500 * time.Microsecond)
			return scramble(r), nil
		})
	}
}

func count(in stream, name string) stream {
	return weir.ProcessFunc(byKey(in), name, func(c *current, n weir.Value[int], r record) error {
		n.Set(n.Get() + 1)
		c.Emit(record{Key: r.Key, Value: n.Get()})
		return nil
	})
}

func dropRepeats(in stream, name string) stream {
	return weir.Process(byKey(in), name, func(s *setup) *sieve { return newSieve(s) })
}

// A sieve passes each coarse record on once. Of a broadcast it passes on what the
// first subtask gets, and every subtask keeps its timestamps.
type sieve struct {
	heard *weir.BroadcastMap[int, bool]
	seen  weir.OrderedMap[int, int]
	scope weir.Scope
}

func newSieve(s *setup) *sieve {
	return &sieve{weir.NewBroadcastMap[int, bool](s, "heard"), weir.NewOrderedMap[int, int](s, "seen"), s}
}

func (s *sieve) Process(c *current, r record) error {
	r = coarse(r)
	if id := 2*r.At + r.Value; s.seen.Get(id) == 0 {
		s.seen.Set(id, 1)
		c.Emit(r)
	}
	return nil
}

func (s *sieve) ProcessBroadcast(out *weir.Emitter[record], r record) error {
	s.heard.Set(r.At, true)
	if subtask, _ := s.scope.Subtask(); subtask == 0 {
		out.Emit(r)
	}
	return nil
}

// A tally is a tumbling window made by hand, of a list, a map and timers.
type tally struct {
	waiting weir.List[record]
	sums    weir.OrderedMap[int, int]
	due     weir.Timer
}

func newTally(s *setup) *tally {
	t := &tally{waiting: weir.NewList[record](s, "waiting"), sums: weir.NewOrderedMap[int, int](s, "sums")}
	t.due = weir.NewTimer(s, "due", t.fire)
	return t
}

func (t *tally) Process(_ *current, r record) error {
	last := r.At/width*width + width - 1
	t.waiting.Append(r)
	t.sums.Set(last, t.sums.Get(last)+r.Value)
	t.due.Set(time.UnixMilli(int64(last)))
	return nil
}

func (t *tally) fire(c *current) error {
	last := int(c.Time().UnixMilli())
	total, waiting := t.sums.Get(last), slices.Collect(t.waiting.All())
	t.sums.Delete(last)
	t.waiting.Clear()
	for _, r := range waiting {
		if r.At <= last {
			total += r.Value
		} else {
			t.waiting.Append(r)
		}
	}
	c.Emit(record{c.Key(), total, last})
	return nil
}

func sum(w weir.Windowed[int, record], name string) weir.Stream[weir.Result[int, int]] {
	return weir.Aggregate(w, name, func(sum int, r record) int { return sum + r.Value }, func(a, b int) int { return a + b })
}

func flatten(sums weir.Stream[weir.Result[int, int]]) stream {
	return weir.Map(sums, func(s weir.Result[int, int]) record { return record{s.Key, s.Value, int(s.Window.End.UnixMilli()) - 1} })
}

// sumSlices is sum and flatten, with an accumulator that can change in place.
func sumSlices(w weir.Windowed[int, record], name string) stream {
	values := weir.Aggregate(w, name,
		func(values []int, r record) []int { return append(values, r.Value) },
		func(a, b []int) []int { return append(a, b...) })
	return weir.Map(values, func(s weir.Result[int, []int]) record {
		sum := 0
		for _, v := range s.Value {
			sum += v
		}
		return record{s.Key, sum, int(s.Window.End.UnixMilli()) - 1}
	})
}

// countWindows emits the number of records in each window, since which they are is chance.
func countWindows(in stream, name string) stream {
	return weir.ProcessWindow(byKey(in).SlidingCount(countSize, countSlide), name, func(c *current, _ weir.Window, records iter.Seq[record]) error {
		c.Emit(record{Key: c.Key(), Value: len(slices.Collect(records))})
		return nil
	})
}

func sumAll(c *current, w weir.Window, records iter.Seq[record]) error {
	total := 0
	for r := range records {
		total += r.Value
	}
	c.Emit(record{c.Key(), total, int(w.End.UnixMilli()) - 1})
	return nil
}
