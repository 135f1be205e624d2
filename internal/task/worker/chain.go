package worker

import (
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/weir/weir/graph"
	"github.com/weir/weir/internal/base/apart"
	"github.com/weir/weir/internal/base/safe"
	"github.com/weir/weir/internal/keygroup"
	"github.com/weir/weir/internal/state"
	"github.com/weir/weir/internal/task/exchange"
	"github.com/weir/weir/internal/task/operator"
)

// A chain is the operators of one task, which form a tree, and its outputs.
type chain struct {
	// links start with the head, and each comes after the one that feeds it.
	links     []*link
	outputs   []*output
	tickers   []operator.Ticker
	throttles []*link
	// holders are collected only for operators in a loop.
	holders []operator.Holder

	// stages are the operators that act on watermarks, in the order of links.
	stages []*watermarkStage
	// input stands for the task's input, from which the first stages take their watermark.
	input watermarkStage
	// idle is the status that the outputs were last told.
	idle bool
}

// A link is one operator in a chain.
type link struct {
	operator.Operator
	node   graph.NodeID
	inputs []graph.EdgeID
	env    *operator.Env
	opened bool
	// upstream is the stage that it takes watermarks from.
	upstream *watermarkStage
	// next and outputs take its records.
	next    []*link
	outputs []exchange.Output
	// replayStage is the index of the stage that takes the watermarks of restored channel state.
	// Only an operator that has some, and is not the head, has such a stage.
	replayStage int
}

func (l *link) received() int64 { return l.env.Received + l.env.Counts.Read + l.env.Counts.Written }

// sent returns the number of records that the operator has emitted. It needs no counter of its own,
// since a chained operator has no other input.
func (l *link) sent() (n int64) {
	for _, next := range l.next {
		n += next.received()
	}
	for _, out := range l.outputs {
		n += out.Sent()
	}
	return n
}

// call runs one of the operator's methods, and turns a panic into an error.
func (l *link) call(method func() error) error {
	l.env.CurrentOperator().Enter()
	return safe.Protect(method)
}

// A watermarkStage is a step on the way of watermarks through a chain.
type watermarkStage struct {
	operator.Advancer
	upstream  *watermarkStage
	watermark int64 // watermark is what the stage has passed on.
}

// passThrough is the operator of a stage that only passes watermarks on.
type passThrough struct{}

func (passThrough) Advance(watermark int64) int64 { return watermark }

// An output is an edge that leaves the task.
type output struct {
	exchange.Output
	node     graph.NodeID
	inLoop   bool
	upstream *watermarkStage
	timeout  time.Duration
	flushAt  time.Time
}

// build makes the operators, each after those that it feeds.
func (c *chain) build(t *task) {
	stream := t.Graph.Stream
	built := map[graph.NodeID]*link{}
	// If a constructor panics, the chain must be left without links.
	var links []*link
	for _, node := range slices.Backward(t.vertex.Nodes) {
		l := &link{node: node, inputs: stream.EdgesInto(node), env: t.newEnv(node)}
		outputs := operator.Outputs{}
		for _, id := range t.vertex.Chained {
			if e := stream.Edges[id]; e.From == node {
				outputs[e.SideOutput] = append(outputs[e.SideOutput], t.Program.Edges[id].Chain(built[e.To].Port(e.Input)))
				l.next = append(l.next, built[e.To])
			}
		}
		for _, i := range t.vertex.Outputs {
			set := t.Graph.DataSets[i]
			if e := stream.Edges[set.Edge]; e.From == node {
				port, out := t.Program.Edges[set.Edge].Writer(l.env, t.route(l.env, i))
				outputs[e.SideOutput] = append(outputs[e.SideOutput], port)
				l.outputs = append(l.outputs, out)
				loop := stream.LoopOf(e.From)
				inLoop := loop != nil && loop == stream.LoopOf(e.To)
				c.outputs = append(c.outputs, &output{Output: out, node: node, inLoop: inLoop, timeout: stream.Nodes[node].BufferTimeout})
			}
		}
		l.env.CurrentOperator().Enter()
		l.Operator = t.Program.Nodes[node].New(l.env, outputs)
		built[node] = l
		links = append(links, l)
	}
	slices.Reverse(links)
	c.links = links
	c.arrange(t)
}

// arrange sorts the operators by what else they do, and gives each stage and
// output the stage that it takes watermarks from.
func (c *chain) arrange(t *task) {
	c.input.watermark = operator.NoTime
	before := map[graph.NodeID]*watermarkStage{c.links[0].node: &c.input}
	for _, l := range c.links {
		if ticker, ok := l.Operator.(operator.Ticker); ok {
			c.tickers = append(c.tickers, ticker)
		}
		if _, ok := l.Operator.(operator.Throttle); ok {
			c.throttles = append(c.throttles, l)
		}
		if holder, ok := l.Operator.(operator.Holder); ok && t.Graph.Stream.LoopOf(l.node) != nil {
			c.holders = append(c.holders, holder)
		}
		after := before[l.node]
		l.upstream = after
		if l != c.links[0] && len(l.env.Stored().ChannelState) > 0 {
			after = &watermarkStage{passThrough{}, after, operator.NoTime}
			l.replayStage = len(c.stages)
			c.stages = append(c.stages, after)
		}
		if a, ok := l.Operator.(operator.Advancer); ok {
			after = &watermarkStage{a, after, operator.NoTime}
			c.stages = append(c.stages, after)
		}
		for _, id := range t.vertex.Chained {
			if e := t.Graph.Stream.Edges[id]; e.From == l.node {
				before[e.To] = after
			}
		}
		for _, out := range c.outputs {
			if out.node == l.node {
				out.upstream = after
			}
		}
	}
}

func (t *task) newEnv(node graph.NodeID) *operator.Env {
	name := t.Graph.Stream.Nodes[node].Name
	env := apart.Copy(operator.Env{Task: &t.Task, Node: node, Name: name, Logger: t.Logger.With("operator", name, "subtask", t.Subtask)})
	if t.Program.Nodes[node].Signature.Key == nil {
		return env
	}
	groups := t.vertex.MaxParallelism
	env.Origin = state.Origin{Storage: t.Storage, Backends: t.Backends}
	env.Keyed = state.Config{
		Groups:     groups,
		Range:      keygroup.RangeOf(t.Subtask, groups, t.Parallelism),
		Backend:    t.Backend,
		Memory:     t.stateMemory,
		Thresholds: t.Thresholds,
	}
	if t.ScratchDir != "" {
		// No later attempt, also of another process, has the name of one that was left behind.
		env.Keyed.Dir = filepath.Join(t.ScratchDir, fmt.Sprintf("%s-%d-%d-%d", t.Deployment.Restore.Lineage, t.Deployment.Restore.ID.Epoch, node, t.Subtask))
	}
	return env
}

// open opens the operators from the last to the head, so that each can emit as soon as it is open.
func (c *chain) open() error {
	for _, l := range slices.Backward(c.links) {
		if l.env.Failed() {
			break
		}
		l.opened = true
		if err := l.call(l.Open); err != nil {
			return l.env.Wrap(err)
		}
	}
	return nil
}

func (c *chain) close() error {
	var closers []func() error
	for _, l := range c.links {
		if l.opened {
			closers = append(closers, func() error { return l.env.Wrap(l.call(l.Close)) })
		}
	}
	return safe.CloseAll(closers)
}

// advance passes the input's watermark down the tree, from one stage on, and reports
// whether all operators have caught up with it.
func (c *chain) advance(from int) (caughtUp bool) {
	caughtUp = true
	for _, s := range c.stages[from:] {
		s.watermark = max(s.watermark, s.Advance(s.upstream.watermark))
		caughtUp = caughtUp && s.watermark >= c.input.watermark
	}
	for _, out := range c.outputs {
		// The end of time is sent as an End element, not as a watermark. Otherwise time would end
		// downstream while another input is only idle.
		if w := out.upstream.watermark; w != operator.EndOfTime {
			out.Advance(w)
		}
	}
	return caughtUp
}

// flushOperators has the operators emit what they have kept back, each before those that it feeds.
func (c *chain) flushOperators() {
	for _, l := range c.links {
		if f, ok := l.Operator.(operator.Flusher); ok {
			f.Flush()
		}
	}
}

// tick lets the operators do what is due by the clock, and returns when to call it again.
func (c *chain) tick(now int64) int64 {
	next := int64(state.Never)
	// Those downstream go first: they may make room for the others.
	for _, t := range slices.Backward(c.tickers) {
		next = min(next, t.Tick(now))
	}
	return next
}

func (c *chain) setIdle(idle bool) {
	if idle == c.idle {
		return
	}
	c.idle = idle
	if !idle {
		c.broadcast(exchange.Element{Kind: exchange.Active})
		return
	}
	c.broadcast(exchange.Element{Kind: exchange.Idle})
}

func (c *chain) broadcast(e exchange.Element) {
	for _, out := range c.outputs {
		out.Broadcast(e)
	}
}

func (c *chain) blocked() bool {
	return slices.ContainsFunc(c.outputs, (*output).Blocked)
}

func (c *chain) throttled() bool { return c.throttler() != nil }

// throttler returns the last operator that can take no records, or nil.
func (c *chain) throttler() *link {
	for _, l := range slices.Backward(c.throttles) {
		if l.Operator.(operator.Throttle).Full() {
			return l
		}
	}
	return nil
}

// flush sends what has been buffered for too long, or all if the task is about
// to wait. It returns the time until it must be called again.
func (c *chain) flush(now time.Time, all bool) time.Duration {
	next := maxWait
	for _, out := range c.outputs {
		if all || !now.Before(out.flushAt) {
			out.Flush()
			out.flushAt = now.Add(out.timeout)
		}
		if !all {
			next = min(next, out.flushAt.Sub(now))
		}
	}
	return next
}
