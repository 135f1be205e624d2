// Package loops keeps the time of a job's feedback loops, and finds out when they end.
//
// In each round a loop's heads send probes, which push the records in the channels ahead of them to
// the tails. So every record is seen, by the tail that it reaches or by an operator that holds it,
// and the watermark stays behind the oldest. The loop ends when its input has, and a round has seen
// no record.
//
// It is all state machines without I/O.
package loops

import (
	"slices"
	"time"

	"github.com/weir/weir/internal/execution/eventloop"
	"github.com/weir/weir/internal/execution/topology"
	"github.com/weir/weir/internal/task/message"
)

// Tasks are what a round needs of the running job.
type Tasks interface {
	IsRunning(task int) bool
	Send(task int, body message.CommandBody)
}

// A Set is all the loops of one run.
type Set struct{ loops []*loop }

// New returns the loops of a graph.
func New(g *topology.Graph) *Set {
	s := new(Set)
	for _, l := range g.Job.Stream.Loops {
		s.loops = append(s.loops, newLoop(g, l))
	}
	return s
}

// of returns the loop that a task is in, or nil.
func (s *Set) of(task int) *loop {
	for _, l := range s.loops {
		if _, ok := slices.BinarySearch(l.tasks, task); ok {
			return l
		}
	}
	return nil
}

// TaskStarted starts the task's loop afresh, if it is in one.
func (s *Set) TaskStarted(now time.Time, task int) {
	if l := s.of(task); l != nil {
		l.reset(now)
	}
}

// Active takes a head's [message.LoopActive], which calls for another round.
func (s *Set) Active(task int) { s.of(task).active = true }

// Probed takes a task's report in a round.
func (s *Set) Probed(now time.Time, task int, report message.Probed) {
	s.of(task).report(now, task, report)
}

// Step starts the rounds that are due. It returns when to call it again, or zero.
func (s *Set) Step(now time.Time, tasks Tasks) (next time.Time) {
	for _, l := range s.loops {
		due, ok := l.due()
		switch {
		case !ok || slices.ContainsFunc(l.tasks, func(task int) bool { return !tasks.IsRunning(task) }):
		case now.Before(due):
			next = eventloop.Earliest(next, due)
		default:
			probe := l.begin(now)
			for _, head := range l.heads {
				tasks.Send(head, probe)
			}
		}
	}
	return next
}

// TimedOut reports whether some loops have a timeout, and all of them have been idle for so long.
func (s *Set) TimedOut() (timedOut bool) {
	for _, l := range s.loops {
		if l.timeout == 0 || l.ended {
			continue
		}
		if !l.timedOut {
			return false
		}
		timedOut = true
	}
	return timedOut
}
