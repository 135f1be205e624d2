package weir

import (
	"cmp"
	"slices"
	"time"

	"github.com/weir/weir/graph"
	"github.com/weir/weir/internal/task/operator"
)

// A Stream is the records that an operator emits. Any number of operators can
// read it, and each gets all of them.
//
// The methods from Name to DisableChaining set up the operator that emits the
// stream, and return the same stream.
type Stream[T any] struct {
	_ [0]*T // This keeps streams of different types from being converted.
	// A job compiles each method four times for each type of record. So what needs no T is in here,
	// behind a pointer, which is the least to pass on.
	core *stream
}

// A stream is a [Stream] without its type. It never changes.
type stream struct {
	job  *Job
	taps []tap
}

// A tap is one way from an operator into a stream. Unions, partitioners,
// selections and side outputs only change taps, so they cost no operator.
type tap struct {
	node        *node
	side        string
	partitioner graph.Partitioner
	shuffle     graph.ShuffleMode
	selected    []string
	// choose is nil or a func(T, int) int, and keep nil or a func(T) bool.
	choose, keep any
}

func outputOf[T any](n *node, side string) Stream[T] { return Stream[T]{core: n.output(side)} }

func (n *node) output(side string) *stream { return &stream{n.job, []tap{{node: n, side: side}}} }

// required makes it a mistake to leave a side output unread.
func (s *stream) required() *stream {
	t := s.taps[0]
	t.node.mustRead = append(t.node.mustRead, t.side)
	return s
}

// connect makes s an input of n.
func (s *stream) connect(n *node, input int, code func(tap) operator.Edge) {
	if s.job != n.job {
		n.mistake("it reads a stream of another job")
		return
	}
	for _, t := range s.taps {
		e := graph.Edge{From: t.node.id, To: n.id, Input: input, Partitioner: t.partitioner, Shuffle: t.shuffle, SideOutput: t.side, Select: t.selected}
		n.inputs = append(n.inputs, edge{e, code(t)})
	}
}

// connect makes s an input of n that is not keyed.
//
//go:noinline
func connect[T any](s Stream[T], n *node, input int) {
	s.core.connect(n, input, func(t tap) operator.Edge {
		keep, _ := t.keep.(func(T) bool)
		choose, _ := t.choose.(func(T, int) int)
		return operator.PlainEdge(keep, choose)
	})
}

// emitter returns the operator that the named method applies to. If the stream has several, it
// reports a mistake and returns a placeholder.
func (s *stream) emitter(method string) *node {
	if len(s.taps) == 1 {
		return s.taps[0].node
	}
	s.job.mistake("%s needs the stream of one operator, not the union that starts with operator %q", method, s.taps[0].node.label())
	return placeholder()
}

// placeholder returns an operator that is in no job, for building to go on with after a mistake.
func placeholder() *node { return new(Job).addNode(graph.Operator, "", "") }

func (n *node) label() string { return cmp.Or(n.Name, n.Description) }

// Name names an operator that was made without a name, for plans and errors.
func (s Stream[T]) Name(name string) Stream[T] {
	s.core.emitter("Name").setName(name)
	return s
}

//go:noinline
func (n *node) setName(name string) {
	if n.stateless {
		n.Name = name
	} else {
		n.mistake("it has a name already, so it cannot be named %q", name)
	}
}

// Describe says what the operator does, for plans and status.
func (s Stream[T]) Describe(text string) Stream[T] {
	s.core.emitter("Describe").described = text
	return s
}

// Parallelism sets the number of subtasks.
func (s Stream[T]) Parallelism(n int) Stream[T] {
	s.core.emitter("Parallelism").Parallelism = n
	return s
}

// MaxParallelism sets the number of key groups.
func (s Stream[T]) MaxParallelism(n int) Stream[T] {
	s.core.emitter("MaxParallelism").MaxParallelism = n
	return s
}

// BufferTimeout overrides [Config.BufferTimeout] for the operator's output.
func (s Stream[T]) BufferTimeout(d time.Duration) Stream[T] {
	s.core.emitter("BufferTimeout").BufferTimeout = d
	return s
}

// SlotSharingGroup puts the operator, and by default those after it, in a
// group. Operators of different groups are never chained.
func (s Stream[T]) SlotSharingGroup(name string) Stream[T] {
	s.core.emitter("SlotSharingGroup").SlotSharingGroup = name
	return s
}

// CoLocationGroup puts each subtask into one slot with those of its number of the
// group's other operators. They must be in one slot sharing group.
func (s Stream[T]) CoLocationGroup(name string) Stream[T] {
	s.core.emitter("CoLocationGroup").CoLocationGroup = name
	return s
}

// Resources says what each subtask needs of its slot, and what it would rather have.
// See [Config.Workers].
func (s Stream[T]) Resources(least, preferred graph.Resources) Stream[T] {
	s.core.emitter("Resources").setResources(least, preferred)
	return s
}

func (n *node) setResources(least, preferred graph.Resources) {
	n.MinResources = least
	n.PreferredResources = preferred
}

// MemoryWeight sets a keyed operator's share of [Config.StateMemory], against those of
// the others in its slot. The default is 1.
func (s Stream[T]) MemoryWeight(weight int) Stream[T] {
	s.core.emitter("MemoryWeight").setMemoryWeight(weight)
	return s
}

func (n *node) setMemoryWeight(weight int) {
	n.MemoryWeight = weight
	if weight == 0 {
		n.mistake("its memory weight is 0; it must be above zero")
	}
}

// InputConstraint says how much of its blocking input must be finished before a lazy
// schedule starts the operator. The default is all.
func (s Stream[T]) InputConstraint(c graph.InputConstraint) Stream[T] {
	s.core.emitter("InputConstraint").InputConstraint = c
	return s
}

// StartNewChain keeps the operator out of the task of the one before it.
func (s Stream[T]) StartNewChain() Stream[T] {
	s.core.emitter("StartNewChain").Chaining = graph.StartNewChain
	return s
}

// DisableChaining gives the operator tasks of its own.
func (s Stream[T]) DisableChaining() Stream[T] {
	s.core.emitter("DisableChaining").Chaining = graph.DisableChaining
	return s
}

// Union returns a stream of the records of s and of all others.
func (s Stream[T]) Union(others ...Stream[T]) Stream[T] {
	for _, other := range others {
		s.core = s.core.union(other.core)
	}
	return s
}

func (s *stream) union(other *stream) *stream {
	if other.job != s.job {
		s.job.mistake("the union that starts with operator %q has a stream of another job", s.taps[0].node.label())
		return s
	}
	return &stream{s.job, slices.Concat(s.taps, other.taps)}
}

//go:noinline
func (s *stream) withTaps(change func(*tap)) *stream {
	taps := slices.Clone(s.taps)
	for i := range taps {
		change(&taps[i])
	}
	return &stream{s.job, taps}
}

// A Selector is a stream whose records carry labels, by which to select them.
type Selector[T any] struct {
	stream Stream[T]
	labels func(T) []string
}

// LabelBy gives each record any number of labels. The function may be called
// several times for one record, and must answer the same.
func (s Stream[T]) LabelBy(labels func(T) []string) Selector[T] { return Selector[T]{s, labels} }

// Select returns the records that have any of the labels, each once.
//
//go:noinline
func (s Selector[T]) Select(labels ...string) Stream[T] {
	return Stream[T]{core: s.stream.core.selecting(labels, func(wanted func([]string) bool, keep any) any {
		before, _ := keep.(func(T) bool)
		return func(v T) bool { return (before == nil || before(v)) && wanted(s.labels(v)) }
	})}
}

// selecting returns s with a selection of labels. narrow returns a tap's new keep, given its old one.
func (s *stream) selecting(labels []string, narrow func(wanted func([]string) bool, keep any) any) *stream {
	labels = slices.Clone(labels)
	wanted := func(has []string) bool {
		return slices.ContainsFunc(has, func(label string) bool { return slices.Contains(labels, label) })
	}
	return s.withTaps(func(t *tap) {
		t.selected = slices.Concat(t.selected, labels)
		t.keep = narrow(wanted, t.keep)
	})
}
