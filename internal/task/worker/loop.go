package worker

import (
	"github.com/weir/weir/graph"
	"github.com/weir/weir/internal/task/exchange"
	"github.com/weir/weir/internal/task/message"
	"github.com/weir/weir/internal/task/operator"
)

// fullLoop is the number of batches on a back edge at which its head takes no more input.
const fullLoop = 8

// A loopGate stands between a loop's input and its head. Records pass while the back edge has room.
// Watermarks do not pass, since older records may still be going round. Instead the scheduler sends
// probes through the loop, in rounds, and tells the head how far time has come.
type loopGate struct {
	// idle says that the loop's input is idle.
	idle bool
	// moved says that a record has entered the head since the last round.
	moved bool
	// active says that the scheduler has been told that another round is needed.
	active bool
	// inputNext says that the input is tried before the back edge in this step.
	inputNext bool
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

// reportActive asks the scheduler for another round of probes. record says that the cause is a
// record, and not a change of the input's watermark or idleness.
func (in *input) reportActive(record bool) {
	g := in.gate
	g.moved = g.moved || record
	if !g.active {
		g.active = true
		in.task.Send(message.LoopActive{})
	}
}

// startRound moves the loop's time to what the last round has found. It then sends the next probe
// through the loop, unless time has ended.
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
	g.moved = false
	g.active = false
}

// passProbe sends a probe on, behind all that the task has emitted. It reports to the scheduler how
// far the records that the task still holds let time advance.
func (t *task) passProbe(report message.Probed) {
	// What operators keep back until a barrier would otherwise pass for gone.
	t.chain.flushOperators()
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
