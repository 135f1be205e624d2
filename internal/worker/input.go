package worker

import (
	"github.com/weir/weir/graph"
	"github.com/weir/weir/internal/exchange"
	"github.com/weir/weir/internal/watermark"
)

// input feeds a task from its channels.
type input struct {
	task    *task
	readers []exchange.Reader // by channel
	time    *watermark.Combiner
	aligner *exchange.Aligner

	current     exchange.Element // has a batch while that is partly read
	onWatermark func(int64) bool
}

func newInput(t *task) *input {
	channels := len(t.inputEdges)
	in := &input{task: t, time: watermark.NewCombiner(channels, t), aligner: exchange.NewAligner(channels)}
	byEdge := map[graph.EdgeID]exchange.Reader{}
	for _, id := range t.inputEdges {
		if byEdge[id] == nil {
			port := t.chain.links[0].Port(t.worker.Graph.Stream.Edges[id].Input)
			byEdge[id] = t.worker.Program.Edges[id].Reader(&t.Task, port)
		}
		in.readers = append(in.readers, byEdge[id])
	}
	in.onWatermark = func(w int64) bool {
		in.time.Watermark(in.current.Channel, w)
		return !t.Interrupts.Interrupted()
	}
	return in
}

// step handles one element, or part of one, and reports whether there was one.
func (in *input) step() bool {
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
	case exchange.Watermark:
		in.time.Watermark(e.Channel, e.Watermark)
	case exchange.Idle, exchange.Active:
		in.time.Idle(e.Channel, e.Kind == exchange.Idle)
	case exchange.End:
		in.time.Finish(e.Channel)
	case exchange.Barrier:
		step := in.aligner.Barrier(e.Barrier.ID)
		if step.Release {
			in.task.inbox.Release()
		}
		if step.Block {
			in.task.inbox.Block(e.Channel)
		}
		if step.Snapshot {
			in.task.checkpoint(*e.Barrier)
		}
	}
	return true
}
