package loops

import (
	"slices"
	"time"

	"github.com/weir/weir/graph"
	"github.com/weir/weir/internal/execution/topology"
	"github.com/weir/weir/internal/task/message"
	"github.com/weir/weir/internal/task/operator"
)

const (
	// After a round comes a pause of so many times its length, which keeps their cost small.
	pauseFactor = 20
	// An operator that holds a record tells nobody when it lets go, so such a loop is polled. The
	// pause grows from the first of these to the second.
	minProbePause = 2 * time.Millisecond
	maxProbePause = 100 * time.Millisecond
)

// A loop leads the rounds of one [graph.Loop].
type loop struct {
	timeout      time.Duration
	tasks, heads []int

	// missing counts the reports that the round under way still waits for.
	missing int
	round   round
	// found is the result of the last round, which the next one takes to the heads.
	found message.Probe
	// active says that something has happened since the last round began, or that it has found news.
	active bool
	// began is the start of the last round, and rested the end of the pause after it.
	began, rested time.Time
	// poll is the further pause while operators hold records. It is zero if the loop is empty.
	poll time.Duration
	// used is when the loop last had a record.
	used            time.Time
	timedOut, ended bool
}

// A round sums up reports.
type round struct {
	// held is the lowest watermark that the records in the loop allow.
	held int64
	// active is the lowest watermark of the heads' active inputs, and idle the highest of the idle ones.
	active, idle    int64
	someIdle, moved bool
}

func newLoop(g *topology.Graph, spec graph.Loop) *loop {
	l := &loop{timeout: spec.Timeout}
	for task := range g.Vertices {
		first := g.JobVertex(task).Nodes[0]
		if slices.Contains(spec.Body, first) {
			l.tasks = append(l.tasks, task)
			if first == spec.Head {
				l.heads = append(l.heads, task)
			}
		}
	}
	return l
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

// begin starts a round, and returns what to send to the heads.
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
	if l.missing == 0 {
		l.conclude(now)
	}
}

// conclude ends a round that has all its reports.
func (l *loop) conclude(now time.Time) {
	r := l.round
	empty := r.held == operator.EndOfTime
	idle := r.someIdle && r.active == operator.EndOfTime
	input := r.active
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
	l.active = l.active || found != l.found
	l.found = found
}
