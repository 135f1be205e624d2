package chaos

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/graph"
)

// maxRecords keeps unions, broadcasts and joins from blowing a stream up.
const maxRecords = 400

// A topology is a job, together with what the model says of each of its streams.
type topology struct {
	random *rand.Rand
	// atLeastOnce leaves out the operators whose results a repeated record changes.
	atLeastOnce bool
	// staged has blocking edges, across which no record is late.
	staged   bool
	schedule graph.ScheduleMode
	// hot gives one key half of the records.
	hot bool
	// lull is that of the feeds.
	lull time.Duration

	nodes []*node
	sinks []outlet
	// collected is the number of items that each collector must end with.
	collected map[string]int
	// heard is the number of timestamps that each subtask of a sieve must end with.
	heard map[string]int
}

// A node is an operator of a topology.
type node struct {
	name, about string
	build       func(*wiring) stream
	want        []record
	timed       bool // each record's timestamp is its At
	read        bool
	blocking    bool // its output is
}

type outlet struct {
	name     string
	from     *node
	edge     edge
	regional bool // the sink recovers single subtasks
	buffers  bool // it keeps its records in the checkpoint, and asks for one
	early    bool // it begins a commit before the checkpoint is complete
}

// wiring is one build of a topology.
type wiring struct {
	job     *weir.Job
	process int // the number of those before
	feed    func(splits [][]record, sideBySide bool) weir.Source[record, int]
	streams map[*node]stream
}

type edge struct {
	kind  string
	apply func(stream) stream
}

var (
	plain     = edge{"plain", func(s stream) stream { return s }}
	forward   = edge{"forward", stream.Forward}
	rebalance = edge{"rebalance", stream.Rebalance}
	shuffle   = edge{"shuffle", stream.Shuffle}
	rescale   = edge{"rescale", stream.Rescale}
	broadcast = edge{"broadcast", stream.Broadcast}
)

func newTopology(seed uint64) *topology {
	return &topology{random: rand.New(rand.NewPCG(seed, 2)), collected: map[string]int{}, heard: map[string]int{}}
}

// randomTopology returns one or two pipelines that have nothing to do with each other.
func randomTopology(seed uint64) *topology {
	t := newTopology(seed)
	t.staged = t.oneIn(5)
	t.hot = t.oneIn(3)
	t.atLeastOnce = !t.staged && t.oneIn(8)
	for range pick(t, 1, 1, 1, 2) {
		switch shape := t.random.IntN(10); {
		case shape < 2:
			t.forwardPipeline()
		case shape < 4 && !t.atLeastOnce && !t.staged:
			t.latePipeline()
		default:
			t.meshPipeline()
		}
	}
	t.varySinks()
	if t.staged {
		t.stage()
	}
	return t
}

// stateTopology returns a job that is mostly state: an inspector, and at times another
// keyed operator beside it.
func stateTopology(seed uint64) *topology {
	t := newTopology(seed)
	t.hot, t.lull = t.oneIn(2), ms(pick(t, 0, 20))
	source := t.source(1+t.random.IntN(3), 240)
	if t.oneIn(3) {
		source = t.besideSilence(source)
	}
	t.sink(t.inspect(source), plain, false)
	switch t.random.IntN(6) {
	case 0, 1:
		o := t.operator(func(o operator) bool { return o.timed })
		t.sink(t.apply(o, 0, input{source, plain}), plain, false)
	case 2:
		t.sink(t.revise(t.lateSource()), plain, false)
	}
	t.varySinks()
	return t
}

// regionsTopology returns a job of several regions, whose sinks often hold their
// records in the checkpoint.
func regionsTopology(seed uint64) *topology {
	t := newTopology(seed)
	t.forwardPipeline()
	if t.oneIn(2) {
		t.sink(t.apply(operatorOf("count"), 0, input{t.source(2, 160), plain}), plain, t.oneIn(2))
	}
	for i := range t.sinks {
		t.sinks[i].buffers = t.oneIn(2)
		t.sinks[i].early = t.oneIn(3)
	}
	return t
}

func (t *topology) varySinks() {
	for i := range t.sinks {
		t.sinks[i].buffers, t.sinks[i].early = t.oneIn(6), t.oneIn(4)
	}
}

// stage makes some streams blocking, or all if that leaves a job that could deadlock.
func (t *topology) stage() {
	t.schedule = pick(t, graph.LazyFromSources, graph.LazyFromSources, graph.Eager)
	for _, n := range t.nodes {
		n.blocking = !t.oneIn(3)
	}
	job := weir.NewJob("trial", weir.Config{Schedule: t.schedule, Codecs: soundCodecs})
	(&rig{topology: t, ledgers: make([]*ledger, len(t.sinks))}).build(job)
	if _, err := job.Plan(); err != nil {
		for _, n := range t.nodes {
			n.blocking = true
		}
	}
}

func (t *topology) oneIn(n int) bool { return t.random.IntN(n) == 0 }

func pick[T any](t *topology, choices ...T) T { return choices[t.random.IntN(len(choices))] }

// forwardPipeline has a region for each subtask, unless its sink ties them together.
func (t *topology) forwardPipeline() {
	n := t.source(2+t.random.IntN(7), 240)
	for range t.random.IntN(3) {
		n = t.apply(t.operator(func(o operator) bool { return !o.keyed }), 0, input{n, plain})
	}
	t.sink(n, plain, !t.oneIn(4))
}

// lateSource has records that are late by the order of the input alone.
func (t *topology) lateSource() *node {
	split := t.split(160)
	for i := range split {
		if t.oneIn(2) {
			split[i].At -= 2 * t.random.IntN(2*width)
		}
	}
	return t.add("source", "one split with late records", split, true, func(w *wiring, name string) stream {
		return weir.From(w.job, name, w.feed([][]record{split}, false)).EventTime(timeOf, ms(disorder)).Parallelism(1)
	})
}

// latePipeline has windows whose results show which watermark each record has met.
func (t *topology) latePipeline() {
	source := t.lateSource()
	split := source.want
	if t.oneIn(2) {
		// Keys keep watermarks of their own, so only this shows the loss of the split's.
		t.sink(t.add("clock", "watermarks of "+source.name, watermarks(split), false, func(w *wiring, name string) stream {
			return weir.Transform(w.streams[source], name, func(weir.Scope) clock { return clock{} }).Parallelism(1)
		}), plain, false)
	}
	if t.oneIn(2) {
		t.sink(t.revise(source), plain, t.oneIn(2))
		return
	}
	onTime, late := punctual(split)
	want := slices.Concat(windowed(onTime, width, width), late)
	t.sink(t.add("late", "sums and late records of "+source.name, want, false, func(w *wiring, name string) stream {
		sums := sum(byKey(w.streams[source]).Tumbling(ms(width)), name)
		return flatten(sums).Union(weir.Late[record](sums))
	}), plain, t.oneIn(2))
}

// meshPipeline puts operators on any of the streams so far.
func (t *topology) meshPipeline() {
	first := len(t.nodes)
	sources := pick(t, 1, 1, 2)
	for range sources {
		t.source(1+t.random.IntN(4), 160/sources)
	}
	for range 1 + t.random.IntN(4) {
		nodes := t.nodes[first:]
		a, b := nodes[len(nodes)-1], pick(t, nodes...)
		if t.oneIn(4) {
			a = pick(t, nodes...)
		}
		t.grow(a, b)
	}
	for _, n := range t.nodes[first:] {
		if !n.read || t.oneIn(8) {
			t.sink(n, pick(t, plain, plain, plain, rebalance, rescale), t.oneIn(2))
		}
	}
}

// grow adds an operator that reads a, and perhaps b.
func (t *topology) grow(a, b *node) {
	small := len(a.want)+len(b.want) <= maxRecords
	switch choice := t.random.IntN(8); {
	case choice == 0 && a.timed && b.timed && !t.atLeastOnce && len(joined(a.want, b.want)) <= maxRecords:
		t.join(a, b)
	case choice == 1 && small && a.timed:
		t.sieveWithBroadcast(a, b)
	case choice == 2 && small && a.timed && !t.atLeastOnce && t.oneIn(2):
		t.inspect(a)
	default:
		inputs := []input{{a, plain}}
		if small && t.oneIn(3) {
			inputs = append(inputs, input{b, plain})
		}
		timed := a.timed && inputs[len(inputs)-1].timed
		o := t.operator(func(o operator) bool { return !o.timed || timed && !t.atLeastOnce })
		parallelism := pick(t, 0, 0, 0, 0, 1+t.random.IntN(4))
		for i := range inputs {
			if !o.keyed {
				inputs[i].edge = pick(t, plain, plain, rebalance, shuffle, rescale, broadcast)
			}
			// What a broadcast comes to depends on the number of receivers.
			if inputs[i].kind == broadcast.kind {
				parallelism = 2
				if len(inputs[i].want) > maxRecords/2 {
					inputs[i].edge = shuffle
				}
			}
		}
		t.apply(o, parallelism, inputs...)
	}
}

func (t *topology) operator(fits func(operator) bool) operator {
	for {
		if o := pick(t, operators...); fits(o) {
			return o
		}
	}
}

func (t *topology) add(kind, about string, want []record, timed bool, build func(w *wiring, name string) stream) *node {
	n := &node{name: fmt.Sprintf("%s-%d", kind, len(t.nodes)), about: about, want: want, timed: timed}
	n.build = func(w *wiring) stream { return build(w, n.name) }
	t.nodes = append(t.nodes, n)
	return n
}

// split returns records over some 300 ms, none of them late.
func (t *topology) split(length int) []record {
	split := make([]record, length)
	for i := range split {
		split[i] = record{t.random.IntN(keys), t.random.IntN(1000), 1001 + 2*(i*150/length+t.random.IntN(disorder/2))}
		if t.hot && t.oneIn(2) {
			split[i].Key = 0
		}
	}
	return split
}

func (t *topology) source(splits, records int) *node {
	var all [][]record
	for range splits {
		all = append(all, t.split(records/splits))
	}
	sideBySide := t.oneIn(3)
	about := fmt.Sprintf("%d splits, side by side: %t", splits, sideBySide)
	return t.add("source", about, slices.Concat(all...), true, func(w *wiring, name string) stream {
		return weir.From(w.job, name, w.feed(all, sideBySide)).EventTime(timeOf, ms(disorder))
	})
}

type input struct {
	*node
	edge
}

// apply adds an operator on the union of some inputs. A parallelism of zero is the job's.
func (t *topology) apply(o operator, parallelism int, inputs ...input) *node {
	var in []record
	timed, about := !o.untimes, fmt.Sprintf("parallelism %d", parallelism)
	for _, i := range inputs {
		in = append(in, i.want...)
		if i.kind == broadcast.kind {
			in = append(in, slices.Repeat(i.want, parallelism-1)...)
		}
		timed, i.read = timed && i.timed, true
		about += fmt.Sprintf(", %s from %s", i.kind, i.name)
	}
	eager := !o.keyed && t.oneIn(2)
	n := t.add(o.kind, about, o.model(in), timed, func(w *wiring, name string) stream {
		s := inputs[0].apply(w.streams[inputs[0].node])
		for _, i := range inputs[1:] {
			s = s.Union(i.apply(w.streams[i.node]))
		}
		s = o.build(s, name)
		if parallelism > 0 {
			s = s.Parallelism(parallelism)
		}
		if eager && inputs[0].blocking && t.schedule == graph.LazyFromSources {
			s = s.InputConstraint(graph.AnyInput)
		}
		return s
	})
	if strings.HasPrefix(o.kind, "collect") {
		t.collected[n.name] = len(in)
	}
	return n
}

func (t *topology) join(l, r *node) {
	l.read, r.read = true, true
	t.add("join", "of "+l.name+" and "+r.name, joined(l.want, r.want), true, func(w *wiring, name string) stream {
		return weir.IntervalJoin(byKey(w.streams[l]), byKey(w.streams[r]), name, ms(-reach), ms(reach), pair)
	})
}

// sieveWithBroadcast leads a hash edge and a broadcast edge into one task.
func (t *topology) sieveWithBroadcast(a, b *node) *node {
	a.read, b.read = true, true
	about := "hash from " + a.name + ", broadcast from " + b.name
	n := t.add("sieve", about, slices.Concat(distinct(a.want), b.want), a.timed && b.timed, func(w *wiring, name string) stream {
		return weir.ProcessBroadcast(byKey(w.streams[a]), w.streams[b], name, newSieve)
	})
	times := map[int]bool{}
	for _, r := range b.want {
		times[r.At] = true
	}
	t.heard[n.name] = len(times)
	return n
}

func (t *topology) sink(from *node, e edge, regional bool) {
	t.sinks = append(t.sinks, outlet{name: fmt.Sprint("sink-", len(t.sinks)), from: from, edge: e, regional: regional})
}

func (t *topology) String() string {
	var b strings.Builder
	fmt.Fprintf(&b, "schedule: %v\n", t.schedule)
	for _, n := range t.nodes {
		fmt.Fprintf(&b, "%s: %s; %d records; blocking: %t\n", n.name, n.about, len(n.want), n.blocking)
	}
	for _, s := range t.sinks {
		fmt.Fprintf(&b, "%s: %s from %s, recovers subtasks: %t, buffers: %t, commits early: %t\n",
			s.name, s.edge.kind, s.from.name, s.regional, s.buffers, s.early)
	}
	return b.String()
}
