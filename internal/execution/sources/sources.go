// Package sources is the scheduler's side of a job's sources, which Flink calls their split
// enumerators. It lists their splits, deals them out to the tasks, keeps each source's time, and
// adds the splits that no task has reported to each checkpoint.
package sources

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/weir/weir/graph"
	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/internal/execution/diagnosis"
	"github.com/weir/weir/internal/execution/eventloop"
	"github.com/weir/weir/internal/execution/guard"
	"github.com/weir/weir/internal/task/message"
	"github.com/weir/weir/internal/task/operator"
)

// Config is what the sources of one run work with.
type Config struct {
	Graph   *graph.JobGraph
	Program *operator.Program
	Guard   *guard.Guard
	Loop    *eventloop.Loop
	Logger  *slog.Logger
	// Send reaches a task, if that is running.
	Send func(message.TaskID, message.CommandBody)
}

// A Set is all the sources of one run. Its methods for a task do nothing if that is no source's.
type Set struct {
	cfg      Config
	sources  []*source
	draining bool
}

type source struct {
	*assigner
	operator.Lister
	name   string
	node   graph.NodeID
	vertex graph.VertexID
	// listAt is the time of the next listing. It is zero if one is under way, or none is due.
	listAt time.Time
	// recheckAt takes its place if event time waits for a listing. It is zero unless the source
	// allows that.
	recheckAt time.Time
	// listingTook is the duration of the latest listing that has set recheckAt.
	listingTook time.Duration
	// pinned is the ID of a split that a checkpoint must have before anything is dealt out, or nil.
	pinned *string
	// watermark is the source's as of the latest deal, and movedAt is when that last changed.
	watermark int64
	movedAt   time.Time
	// dealAt is the time from which news may go out again that no task has requested.
	dealAt time.Time
}

func (s *Set) at(vertex graph.VertexID) *source {
	if i := slices.IndexFunc(s.sources, func(src *source) bool { return src.vertex == vertex }); i >= 0 {
		return s.sources[i]
	}
	return nil
}

// TaskStarted gives a new attempt the splits of the old one, as of the last complete checkpoint.
func (s *Set) TaskStarted(id message.TaskID) {
	src := s.at(id.Vertex)
	if src == nil {
		return
	}
	src.replace(id.Subtask)
	if s.draining {
		s.cfg.Send(id, message.Drain{})
	}
}

// TaskLost deals no more splits to a task until it starts again.
func (s *Set) TaskLost(id message.TaskID) {
	if src := s.at(id.Vertex); src != nil {
		src.lose(id.Subtask)
	}
}

// TaskQueued takes back the splits of a task that has to wait for a slot, so that they do not hold
// time back for the others meanwhile.
func (s *Set) TaskQueued(id message.TaskID) {
	if src := s.at(id.Vertex); src != nil {
		src.replace(id.Subtask)
		src.lose(id.Subtask)
	}
}

// TaskFinished notes that a task has read all its splits.
func (s *Set) TaskFinished(id message.TaskID) {
	if src := s.at(id.Vertex); src != nil {
		src.finish(id.Subtask)
	}
}

// Progress takes the report of a source's task. It returns true if the source has run out of splits
// but expects more. What it lists next may then depend on a checkpoint of those so far.
func (s *Set) Progress(id message.TaskID, report message.Progress) (wantsCheckpoint bool) {
	src := s.at(id.Vertex)
	if report.SplitRequest {
		src.dealAt = time.Time{}
	}
	return src.progress(id.Subtask, report)
}

// Broadcast sends a command to every task of every source.
func (s *Set) Broadcast(body message.CommandBody) {
	for _, src := range s.sources {
		for subtask := range src.tasks {
			s.cfg.Send(message.TaskID{Vertex: src.vertex, Subtask: subtask}, body)
		}
	}
}

// Drain ends the input of all sources where it is. That cannot be undone.
func (s *Set) Drain() {
	s.draining = true
	s.Broadcast(message.Drain{})
}

// Draining reports whether the job is being drained, since this run or an earlier one.
func (s *Set) Draining() bool { return s.draining }

// Step starts the listings that are due, and tells the tasks of each source what is new. It
// returns when to call it again, or zero, and whether any source has moved on.
func (s *Set) Step(now time.Time) (next time.Time, moved bool) {
	for _, src := range s.sources {
		if watermark, _ := src.time(); watermark > src.unlisted {
			src.listAt = eventloop.Earliest(src.listAt, src.recheckAt)
		}
		if !src.listAt.IsZero() && !now.Before(src.listAt) {
			s.relist(src)
		}
		next = eventloop.Earliest(next, src.listAt)
		switch {
		case !src.changed, src.pinned != nil:
		case now.Before(src.dealAt):
			next = eventloop.Earliest(next, src.dealAt)
		default:
			src.deal(func(subtask int, news message.Splits) {
				s.cfg.Send(message.TaskID{Vertex: src.vertex, Subtask: subtask}, news)
			})
			// One report may be news for all tasks, so those of a wide source are gathered.
			src.dealAt = now.Add(message.ProgressPeriod(len(src.tasks)) - message.ProgressPeriod(1))
			moved = true
			if watermark, _ := src.time(); watermark != src.watermark {
				src.watermark = watermark
				src.movedAt = now
			}
		}
	}
	return next, moved
}

// AwaitsCheckpoint reports whether a source has listed splits that may not be read before a
// checkpoint has them.
func (s *Set) AwaitsCheckpoint() bool {
	return slices.ContainsFunc(s.sources, func(src *source) bool { return src.pinned != nil })
}

// Snapshot completes a checkpoint that has only the splits which the tasks have reported.
func (s *Set) Snapshot(m *snapshot.Metadata) {
	m.Drained = s.draining
	for _, src := range s.sources {
		op := &m.Operators[src.node]
		op.Splits, op.Exhausted = src.snapshot(op.Splits)
	}
}

// Completed takes the positions of a complete checkpoint, from which a lost task would go on.
func (s *Set) Completed(m *snapshot.Metadata) {
	for _, src := range s.sources {
		splits := m.Operators[src.node].Splits
		src.completed(splits)
		if src.pinned != nil && slices.ContainsFunc(splits, func(split snapshot.Split) bool { return split.ID == *src.pinned }) {
			src.pinned = nil
		}
	}
}

// NotifyCommitted tells the connectors of a checkpoint whose output is committed. It is the only
// method that may be called in the background.
func (s *Set) NotifyCommitted(ctx context.Context, m *snapshot.Metadata) error {
	for _, src := range s.sources {
		err := s.cfg.Guard.Call(ctx, src.name, func() error { return src.Checkpointed(ctx, m.Operators[src.node].Splits) })
		if err != nil {
			return err
		}
	}
	return nil
}

// Times returns how far each source with event time has come.
func (s *Set) Times() (times []diagnosis.SourceTime) {
	for _, src := range s.sources {
		if src.ByClock() {
			continue
		}
		t := diagnosis.SourceTime{Node: src.node, Highest: src.reached, Lowest: operator.EndOfTime, Owner: -1}
		if lowest, holder := src.active.Lowest(nil); lowest < t.Lowest {
			t.Lowest = lowest
			t.HasSplit = true
			t.Split = holder.Split.ID
			t.Owner = holder.Split.owner
		}
		if src.open > 0 || !src.listed {
			t.MovedAt = src.movedAt
			t.HasMaxLag = src.MaxLag() > 0
		}
		if src.open == 0 && !src.listed && !src.mayIdle {
			t.Lowest = src.reached
		}
		times = append(times, t)
	}
	return times
}
