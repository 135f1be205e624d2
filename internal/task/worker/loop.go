package worker

import (
	"github.com/weir/weir/graph"
	"github.com/weir/weir/internal/task/exchange"
	"github.com/weir/weir/internal/task/message"
	"github.com/weir/weir/internal/task/operator"
)

// fullLoop is the number of batches on a back edge at which its head takes no more input.
const fullLoop = 8

// A gate stands between a loop's input and its head. Records pass while the loop has
// room. Watermarks do not: the scheduler says how far time has come in the loop.
type gate struct {
	idle      bool // the input is
	moved     bool // a record has passed in this round
	active    bool // the scheduler knows that another round is needed
	inputNext bool // it has its turn before the back edge
}

// headedLoop returns the loop whose head the task is, or nil.
func (t *task) headedLoop() *graph.Loop {
	head := t.vertex.Nodes[0]
	if loop := t.Graph.Stream.LoopOf(head); loop != nil && loop.Head == head {
		return loop
	}
	return nil
}

// stepLoop takes the input and the back edge in turn.
func (in *input) stepLoop() bool {
	t, g := in.task, in.gate
	g.inputNext = !g.inputNext
	if g.inputNext && in.take() {
		return true
	}
	if !t.stopped && t.Feedback.Feed(&t.Task, in.head.Port(1)) {
		in.reportActive(true)
		return true
	}
	return !g.inputNext && in.take()
}

// admits reports whether a batch of the input may pass now.
func (in *input) admits() bool {
	if in.gate == nil {
		return true
	}
	in.reportActive(true)
	return in.task.Feedback.Len() < fullLoop*in.task.BatchSize
}

// reportActive notes that a record has come, or else news of time.
func (in *input) reportActive(record bool) {
	g := in.gate
	g.moved = g.moved || record
	if !g.active {
		g.active = true
		in.task.Send(message.LoopActive{})
	}
}

// startRound moves the loop's time, and sends the next probe round unless that has ended.
func (in *input) startRound(p message.Probe) {
	t, g := in.task, in.gate
	if p.Watermark > t.chain.input.watermark && !t.stopped {
		t.Idle(false)
		t.Watermark(p.Watermark)
	}
	if p.Watermark == operator.EndOfTime {
		return
	}
	t.Idle(p.Idle && g.idle)
	t.Feedback.Probe()
	// Input that back-pressure keeps out must not let the loop time out.
	waits := in.current.Batch != nil || len(in.restored.records) > 0 || t.inbox.HasRecords()
	t.passProbe(message.Probed{Watermark: in.watermark, Idle: g.idle, Moved: g.moved || waits})
	g.moved, g.active = false, false
}

// passProbe sends a probe on behind all that the task has emitted, and reports what
// the task keeps back.
func (t *task) passProbe(report message.Probed) {
	report.Held = operator.EndOfTime
	for _, h := range t.chain.holders {
		report.Held = min(report.Held, h.Held())
	}
	for _, out := range t.chain.outputs {
		if out.inLoop {
			out.Broadcast(exchange.Element{Kind: exchange.Probe})
		}
	}
	t.Send(report)
}
