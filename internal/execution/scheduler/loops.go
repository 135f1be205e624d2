package scheduler

import (
	"slices"
	"time"

	"github.com/weir/weir/execution"
	"github.com/weir/weir/graph"
	"github.com/weir/weir/internal/task/message"
	"github.com/weir/weir/internal/task/operator"
)

const (
	// After a round comes a pause of so many times its length, which keeps their cost small.
	pauseFactor = 20
	// The bounds of the pause while only operators hold records, and tell nobody when they
	// let go. It grows.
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

	missing         int // reports in this round
	round           round
	found           message.Probe // by the last
	active          bool          // since that began, or it has found news
	began, rested   time.Time
	poll            time.Duration // zero if the loop is empty
	used            time.Time     // when it last had a record
	timedOut, ended bool
}

// A round sums up reports.
type round struct {
	held, active, idle int64 // the lowest of the first two watermarks; the highest of the last
	someIdle, moved    bool
}

func newLoop(g *topology, l graph.Loop) *loop {
	p := &loop{timeout: l.Timeout}
	for i := range g.Vertices {
		if head := g.jobVertex(i).Nodes[0]; slices.Contains(l.Body, head) {
			p.tasks = append(p.tasks, i)
			if head == l.Head {
				p.heads = append(p.heads, i)
			}
		}
	}
	return p
}

// reset is called when the loop's tasks start.
func (l *loop) reset(now time.Time) {
	*l = loop{timeout: l.timeout, tasks: l.tasks, heads: l.heads, found: message.Probe{Watermark: operator.NoTime}, active: true, used: now}
}

// due returns when the next round is, if that is known.
func (l *loop) due() (time.Time, bool) {
	switch {
	case l.ended || l.missing > 0:
		return time.Time{}, false
	case l.active:
		return l.rested, true
	case l.poll > 0:
		return l.rested.Add(l.poll), true
	}
	return l.used.Add(l.timeout), l.timeout > 0 && !l.timedOut
}

// begin returns what to send to the heads.
func (l *loop) begin(now time.Time) message.Probe {
	l.began = now
	l.ended = l.found.Watermark == operator.EndOfTime
	l.missing = len(l.tasks)
	l.active = false
	l.round = round{held: operator.EndOfTime, active: operator.EndOfTime, idle: operator.NoTime}
	return l.found
}

func (l *loop) report(now time.Time, task int, p message.Probed) {
	r := &l.round
	r.held = min(r.held, p.Held)
	r.moved = r.moved || p.Moved
	switch {
	case !slices.Contains(l.heads, task):
	case p.Idle:
		r.idle = max(r.idle, p.Watermark)
		r.someIdle = true
	default:
		r.active = min(r.active, p.Watermark)
	}
	l.missing--
	if l.missing > 0 {
		return
	}
	input, empty := r.active, r.held == operator.EndOfTime
	idle := r.someIdle && r.active == operator.EndOfTime
	if idle {
		input = r.idle
	}
	found := message.Probe{Watermark: max(l.found.Watermark, min(input, r.held)), Idle: idle && empty}
	l.rested = now.Add(min(pauseFactor*now.Sub(l.began), maxProbePause))
	l.poll = min(max(2*l.poll, minProbePause), maxProbePause)
	if empty {
		l.poll = 0
	}
	if r.moved || !empty {
		l.used = now
	}
	// The heads' reports are as old as the round, which back-pressure can make long.
	l.timedOut = l.timeout > 0 && l.began.Sub(l.used) >= l.timeout && !l.active
	l.found, l.active = found, l.active || found != l.found
}

// driveLoops starts the rounds that are due, and drains the job once all loops with a
// timeout have been idle for so long. It returns when it is due again, if before next.
func (e *era) driveLoops(now, next time.Time) time.Time {
	timeouts, timedOut := 0, 0
	for _, l := range e.loops {
		if l.timeout > 0 && !l.ended {
			timeouts++
			if l.timedOut {
				timedOut++
			}
		}
		if slices.ContainsFunc(l.tasks, func(i int) bool { return e.tasks[i].gone || e.tasks[i].state != execution.Running }) {
			continue
		}
		if due, ok := l.due(); ok && !now.Before(due) {
			probe := l.begin(now)
			for _, head := range l.heads {
				e.send(e.tasks[head].id, probe)
			}
		} else if ok && due.Before(next) {
			next = due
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
