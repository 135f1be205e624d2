package weir

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"reflect"
	"slices"

	"github.com/weir/weir/graph"
	"github.com/weir/weir/internal/base/mailbox"
	"github.com/weir/weir/internal/base/safe"
	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/internal/task/operator"
	"github.com/weir/weir/restart"
)

// A node is an operator while the job is being built.
type node struct {
	graph.Node
	job  *Job
	id   graph.NodeID
	code operator.Node
	// stateless operators may go without a name, and are then given one.
	stateless bool
	// embedded says that the operator shares memory with the host program, so it cannot run in a
	// cluster.
	embedded bool
	// instruments are the metrics that the constructor has declared.
	instruments []*operator.Instrument
	// described is the user's own description, if there is one.
	described string
	inputs    []edge
	// sides are the side outputs, with the types that they carry.
	sides map[string][]reflect.Type
	// mustRead are the side outputs whose records would be lost if nothing read them.
	mustRead []string
	mistakes []error
	// source is nil unless the operator is one.
	source *sourceSettings
	// windows are those that the operator is made of, if any.
	windows *windowSpec
	// timeOf is nil, or the func(T) time.Time that gives the operator's output its timestamps.
	timeOf any
	// needsOrder says that the operator has called RequireOrder. prefersOrder is the same for a sink,
	// before which a job may still spread the records on purpose, as when each key comes only once.
	needsOrder, prefersOrder bool
	// reorders says that a subtask emits in another order than that of its input.
	reorders bool
	// needsHistory has the inputs for which it has called RequireHistory.
	needsHistory []int
	// follows is the source in whose tasks the operator must run, to move the watermarks of its splits.
	follows *node
}

type edge struct {
	graph.Edge
	code operator.Edge
}

// addNode adds an operator. what says what it does. Checkpoints store that for an operator with
// state, so it must never change.
func (j *Job) addNode(kind graph.Kind, name, what string) *node {
	n := &node{Node: graph.Node{Name: name, Kind: kind, Description: what}, job: j, id: graph.NodeID(len(j.nodes)), sides: map[string][]reflect.Type{}}
	n.code.Signature.Kind = what
	j.nodes = append(j.nodes, n)
	return n
}

func (n *node) isKeyed() bool { return n.code.Signature.Key != nil }

//go:noinline
func (n *node) mistake(format string, args ...any) {
	n.mistakes = append(n.mistakes, fmt.Errorf(format, args...))
}

// declareSide adds a side output that carries T.
func declareSide[T any](n *node, name string) {
	if t := reflect.TypeFor[T](); !slices.Contains(n.sides[name], t) {
		n.sides[name] = append(n.sides[name], t)
	}
}

// A declarer is an operator that has state.
type declarer interface {
	operator.Operator
	Signature() (snapshot.Signature, error)
}

// define gives the node its code. It first calls build once, for no subtask and with nil outputs,
// to learn which state and side outputs the operator declares.
func (n *node) define(build func(*operator.Env, operator.Outputs) declarer) {
	env := &operator.Env{Name: n.Name, Logger: slog.New(slog.DiscardHandler), Task: &operator.Task{
		Clock:   n.job.cfg.Clock,
		Context: context.Background(), Parallelism: 1, Interrupts: mailbox.NewSignal(), Parameters: n.job.cfg.Parameters,
	}}
	var declared snapshot.Signature
	n.mistakes = append(n.mistakes, safe.Call(func() (err error) {
		declared, err = build(env, nil).Signature()
		return err
	}))
	sig := &n.code.Signature
	n.instruments = env.Instruments
	sig.Key = declared.Key
	sig.UpgradeKey = declared.UpgradeKey
	sig.States = declared.States
	sig.Local = declared.Local
	sig.Queryable = declared.Queryable
	n.Queryable = slices.Sorted(maps.Keys(declared.Queryable))
	n.SetsTimers = slices.ContainsFunc(sig.States, func(s snapshot.State) bool {
		return s.Kind == snapshot.TimerState || s.Kind == snapshot.ClockTimerState || s.Kind == snapshot.ScheduleState
	})

	n.code.New = func(env *operator.Env, outputs operator.Outputs) operator.Operator {
		op := build(env, outputs)
		again, err := op.Signature()
		if err == nil && !again.Equal(declared) {
			err = errors.New("the constructor has declared other state than when the job was built")
		}
		if err == nil && !slices.EqualFunc(env.Instruments, n.instruments, func(a, b *operator.Instrument) bool {
			return a.Name == b.Name && a.Kind == b.Kind && slices.Equal(a.Bounds, b.Bounds)
		}) {
			err = errors.New("the constructor has declared other metrics than when the job was built")
		}
		if err != nil {
			env.Fail(restart.Permanent(err))
		}
		return op
	}
}

// compile turns the nodes into a graph, and the code that goes with it.
func (j *Job) compile(parallelism int) (*graph.JobGraph, *operator.Program, error) {
	c := j.cfg
	stream := &graph.StreamGraph{
		Name: j.name, Parallelism: parallelism, MaxParallelism: c.MaxParallelism,
		DisableChaining: c.DisableChaining, BufferTimeout: c.BufferTimeout,
		ID: c.ID, Parameters: c.Parameters, Artifacts: j.artifacts, Loops: j.loops, Schedule: c.Schedule, Shuffle: c.Shuffle,
	}
	program := &operator.Program{Codecs: c.Codecs}
	errs := slices.Clone(j.mistakes)
	taken := map[string]bool{}
	for _, n := range j.nodes {
		taken[n.Name] = true
	}
	parallelisms := j.parallelisms()
	keepsOrder := j.leadingTo(func(n *node) bool { return n.needsOrder })
	for _, n := range j.nodes {
		described, code := n.Node, n.code
		for i := 1; n.stateless && n.Name == "" && taken[described.Name]; i++ {
			described.Name = n.Description
			if i > 1 {
				described.Name = fmt.Sprintf("%s-%d", n.Description, i)
			}
		}
		taken[described.Name] = true
		code.Signature.Name = described.Name
		code.Signature.Origins = n.origins()
		described.Parallelism = parallelisms[n.id]
		if keepsOrder[n.id] {
			if remedy := n.disorder(parallelisms); remedy != "" {
				errs = append(errs, fmt.Errorf("operator %q: it lets records overtake each other, but a later operator needs them in order; %s", described.Name, remedy))
			}
		}
		if n.follows != nil {
			described.Chaining = cmp.Or(n.Chaining, graph.AlwaysChain)
		}
		described.Description = cmp.Or(n.described, n.Description)
		for _, s := range slices.Concat(code.Signature.States, code.Signature.Local) {
			described.States = append(described.States, s.Name)
		}
		for _, err := range flatten(slices.Concat(j.check(n), n.checkTime(), j.checkMetrics(n), j.checkMigrations(n), n.mistakes)) {
			errs = append(errs, fmt.Errorf("operator %q: %w", described.Name, err))
		}
		stream.Nodes = append(stream.Nodes, described)
		program.Nodes = append(program.Nodes, code)
		for _, e := range n.inputs {
			stream.Edges = append(stream.Edges, e.Edge)
			program.Edges = append(program.Edges, e.code)
		}
	}
	plan, err := stream.JobGraph()
	if err == nil {
		err = errors.Join(checkStorable(plan.Stream, program, c.Checkpoints.Alignment), j.checkStaged(plan, program), j.checkDistributed(plan, program), j.checkFollowers(plan))
	}
	err = errors.Join(append(errs, err)...)
	if err != nil {
		return nil, nil, err
	}
	return plan, program, nil
}
