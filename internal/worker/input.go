package worker

import (
	"slices"

	"github.com/weir/weir/graph"
	"github.com/weir/weir/internal/exchange"
	"github.com/weir/weir/internal/message"
	"github.com/weir/weir/internal/state"
	"github.com/weir/weir/internal/watermark"
)

// input feeds a task from its channels.
type input struct {
	task    *task
	head    *link
	edges   []graph.EdgeID    // by channel
	readers []exchange.Reader // by channel
	time    *watermark.Combiner
	aligner *exchange.Aligner

	restored    backlog          // comes before all else
	current     exchange.Element // has a batch while that is partly read
	onWatermark func(int64) bool
}

func newInput(t *task) (_ *input, err error) {
	channels := len(t.inputEdges)
	in := &input{task: t, head: t.chain.links[0], edges: t.inputEdges, time: watermark.NewCombiner(channels, t), aligner: exchange.NewAligner(channels)}
	byEdge := map[graph.EdgeID]exchange.Reader{}
	for _, id := range in.edges {
		if byEdge[id] == nil {
			byEdge[id] = t.Program.Edges[id].Reader(&t.Task, in.head.Port(t.Graph.Stream.Edges[id].Input))
		}
		in.readers = append(in.readers, byEdge[id])
	}
	in.onWatermark = func(w int64) bool {
		in.time.Watermark(in.current.Channel, w)
		return !t.Interrupts.Interrupted()
	}
	in.restored, err = t.restoreBacklog(in.head)
	return in, in.head.env.Wrap(err)
}

// step handles one element, or part of one, and reports whether there was one.
func (in *input) step() bool {
	if in.replay() {
		return true
	}
	if in.current.Batch == nil {
		var ok bool
		if in.current, ok = in.task.inbox.Poll(); !ok {
			return false
		}
	}
	switch e := &in.current; e.Kind {
	case exchange.Records:
		if in.readers[e.Channel](e.Batch, in.onWatermark) {
			e.Batch = nil
		}
	case exchange.Barrier:
		step := in.aligner.Barrier(e.Barrier.ID)
		if step.Release {
			in.task.inbox.Release()
		}
		if step.Block && !e.Barrier.Loose {
			in.task.inbox.Block(e.Channel)
		}
		if step.Snapshot {
			in.task.checkpoint(*e.Barrier, nil)
		}
	default:
		keepTime(in.time, e)
	}
	return true
}

func keepTime(time *watermark.Combiner, e *exchange.Element) {
	switch e.Kind {
	case exchange.Watermark:
		time.Watermark(e.Channel, e.Watermark)
	case exchange.Idle, exchange.Active:
		time.Idle(e.Channel, e.Kind == exchange.Idle)
	case exchange.End:
		time.Finish(e.Channel)
	default:
	}
}

// overtake takes a checkpoint whose barriers have all arrived, without waiting
// for their turn, if they may pass what is ahead of them. It returns when they may.
func (in *input) overtake(now int64) (next int64) {
	t, b := in.task, in.task.inbox.Arrived()
	switch {
	case b == nil || !in.aligner.Awaits(b.ID):
		return state.Never
	case now < b.After:
		return b.After
	case len(in.restored.records) > 0 && b.Overtakes != message.Records:
		return state.Never
	}
	ahead := t.inbox.Ahead(b.ID)
	if in.current.Batch != nil {
		ahead = slices.Insert(ahead, 0, in.current)
	}
	if slices.ContainsFunc(ahead, func(e exchange.Element) bool {
		return e.Kind == exchange.Records && (b.Overtakes != message.Records || !t.Graph.Stream.Edges[in.edges[e.Channel]].Partitioner.Overtakable())
	}) {
		return state.Never
	}
	queued, err := in.capture(ahead)
	if err != nil {
		in.head.env.Fail(err)
		return state.Never
	}
	in.aligner.Abort(b.ID)
	t.inbox.Withdraw(b.ID)
	t.checkpoint(*b, queued)
	return state.Never
}
