package execution

import (
	"slices"
	"time"

	"github.com/weir/weir/graph"
	"github.com/weir/weir/internal/message"
	"github.com/weir/weir/internal/operator"
)

// The bounds of the pause between two rounds. It grows while nothing happens.
const (
	minProbePause = 2 * time.Millisecond
	maxProbePause = 100 * time.Millisecond
)

// A loop keeps the time of a [graph.Loop]. In each round its heads send probes, which
// push the records in the channels ahead of them to the tails. So every record is seen,
// by the tail that it reaches or by an operator that holds it, and the watermark stays
// behind the oldest. The loop ends when its input has, and a round has seen none.
//
// It is a state machine without I/O.
type loop struct {
	timeout      time.Duration
	tasks, heads []int

	missing int // reports in this round
	round   round
	found   message.Probe // by the last
	due     time.Time     // of the next
	began   time.Time
	pause   time.Duration
	// quiet is how long the loop has been empty and without input, as of the last round.
	quiet time.Duration
	used  time.Time
	ended bool
}

// A round sums up reports.
type round struct {
	held, active, idle int64 // the lowest of the first two watermarks; the highest of the last
	someIdle, moved    bool
}

func newLoop(g *Graph, l graph.Loop) *loop {
	p := &loop{timeout: l.Timeout}
	for i := range g.Vertices {
		if head := g.jobVertex(i).Nodes[0]; slices.Contains(l.Body, head) {
			if p.tasks = append(p.tasks, i); head == l.Head {
				p.heads = append(p.heads, i)
			}
		}
	}
	return p
}

// reset is called when the loop's tasks start.
func (l *loop) reset() {
	*l = loop{timeout: l.timeout, tasks: l.tasks, heads: l.heads, found: message.Probe{Watermark: operator.NoTime}}
}

// next returns what to send to the heads, if a round is due.
func (l *loop) next(now time.Time) (_ message.Probe, ok bool) {
	if l.ended || l.missing > 0 || now.Before(l.due) {
		return l.found, false
	}
	if l.used.IsZero() {
		l.used = now
	}
	l.began, l.ended, l.missing = now, l.found.Watermark == operator.EndOfTime, len(l.tasks)
	l.round = round{held: operator.EndOfTime, active: operator.EndOfTime, idle: operator.NoTime}
	return l.found, true
}

func (l *loop) report(now time.Time, task int, p message.Probed) {
	r := &l.round
	switch r.held, r.moved = min(r.held, p.Held), r.moved || p.Moved; {
	case !slices.Contains(l.heads, task):
	case p.Idle:
		r.idle, r.someIdle = max(r.idle, p.Watermark), true
	default:
		r.active = min(r.active, p.Watermark)
	}
	if l.missing--; l.missing > 0 {
		return
	}
	input, empty := r.active, r.held == operator.EndOfTime
	idle := r.someIdle && r.active == operator.EndOfTime
	if idle {
		input = r.idle
	}
	found := message.Probe{Watermark: max(l.found.Watermark, min(input, r.held)), Idle: idle && empty}
	if l.pause *= 2; r.moved || found != l.found {
		l.pause = 4 * now.Sub(l.began) // a round reads through all that waits on the back edge
	}
	if r.moved || !empty {
		l.used = now
	}
	l.pause = min(max(l.pause, minProbePause), maxProbePause)
	l.found, l.due, l.quiet = found, now.Add(l.pause), now.Sub(l.used)
}

// driveLoops starts the rounds that are due, and drains the job once all loops with a
// timeout have been idle for so long. It returns when it is due again, if before next.
func (e *era) driveLoops(now, next time.Time) time.Time {
	timeouts, timedOut := 0, 0
	for _, l := range e.loops {
		if l.timeout > 0 && !l.ended {
			if timeouts++; l.quiet >= l.timeout {
				timedOut++
			}
		}
		if slices.ContainsFunc(l.tasks, func(i int) bool { return e.tasks[i].gone || e.tasks[i].state != Running }) {
			continue
		}
		if probe, ok := l.next(now); ok {
			for _, head := range l.heads {
				e.send(e.tasks[head].id, probe)
			}
		} else if !l.ended && l.missing == 0 && l.due.Before(next) {
			next = l.due
		}
	}
	if timedOut > 0 && timedOut == timeouts && !e.draining && !e.coordinator.Ending() {
		e.Logger.Info("a loop has been idle for its timeout; draining the job")
		e.drain()
	}
	return next
}

// loopOf returns the loop that a task is in, or nil.
func (e *era) loopOf(task int) *loop {
	for _, l := range e.loops {
		if _, ok := slices.BinarySearch(l.tasks, task); ok {
			return l
		}
	}
	return nil
}
