package scheduler

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/weir/weir/execution"
	"github.com/weir/weir/graph"
	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/internal/task/message"
	"github.com/weir/weir/internal/task/operator"
)

// The findings about what event time and checkpoints wait for.

// heldWatermarks compares the splits that lead to each operator with windows or event-time timers.
func (c *chart) heldWatermarks() (findings []execution.Finding) {
	if c.graph.Job.Staged {
		return nil // time stands still at a blocking edge, whatever the splits do
	}
	stream := c.graph.Job.Stream
	for id, n := range stream.Nodes {
		if !slices.ContainsFunc(c.program.Nodes[id].Signature.States, func(s snapshot.State) bool {
			return s.Kind == snapshot.TimerState || s.Kind == snapshot.ScheduleState
		}) {
			continue
		}
		upstream := stream.Upstream(graph.NodeID(id))
		sources := slices.DeleteFunc(slices.Clone(c.sources), func(s sourceTime) bool { return !upstream[s.node] })
		if len(sources) == 0 {
			continue
		}
		slowest := slices.MinFunc(sources, func(a, b sourceTime) int { return cmp.Compare(a.lowest, b.lowest) })
		newest := slices.MaxFunc(sources, func(a, b sourceTime) int { return cmp.Compare(a.highest, b.highest) }).highest
		name := c.name(slowest.node)
		if operator.Plus(slowest.lowest, heldBack.Milliseconds()) > newest || slices.ContainsFunc(findings, func(f execution.Finding) bool { return f.Operator == name }) {
			continue
		}
		f := execution.Finding{Trouble: execution.HeldWatermark, Operator: name, Subtask: slowest.owner, Split: slowest.split}
		who := fmt.Sprintf("Split %q of %q", f.Split, name)
		why := "it has given no watermark yet. If it is just quiet, use IdleAfter"
		switch {
		case !slowest.hasSplit:
			who = fmt.Sprintf("Source %q", name)
			why = "it has nothing to read. If it is just quiet, use IdleAfter"
		case slowest.owner < 0:
			why = "it waits for a subtask to read it"
		case slowest.lowest != operator.NoTime:
			at := time.UnixMilli(slowest.lowest).UTC()
			why = fmt.Sprintf("it is at %s, %v behind the newest split", at.Format(time.RFC3339), rough(time.UnixMilli(newest).Sub(at)))
		}
		f.Text = fmt.Sprintf("%s holds back the watermark of %q: %s.", who, n.Name, why)
		findings = append(findings, f)
	}
	return findings
}

// straggler returns the task that a checkpoint waits for most, or -1. Of the first chain that
// has not taken its snapshots, since those after it wait for that, it is the subtask with the
// longest queue. Failing that, it is one that has not stored its part.
func (c *chart) straggler() int {
	acked, task := c.checkpoint.acked, -1
	for i, s := range c.samples {
		switch {
		case acked[i] || !s.Timing.Taken.IsZero():
		case task < 0:
			task = i
		case c.graph.Vertices[i].JobVertex == c.graph.Vertices[task].JobVertex && s.Queued > c.samples[task].Queued:
			task = i
		}
	}
	if task < 0 {
		return slices.Index(acked, false)
	}
	return task
}

func (c *chart) slowCheckpoint() []execution.Finding {
	p := c.checkpoint
	if p.id.IsZero() || c.now.Sub(p.started) < slowCheckpoint {
		return nil
	}
	f := execution.Finding{Trouble: execution.SlowCheckpoint, Subtask: -1}
	what := "the checkpoint storage, to write its metadata"
	switch task := c.straggler(); {
	case !p.complete.IsZero() && c.now.Sub(p.complete) < slowCheckpoint:
		return nil
	case !p.complete.IsZero():
		what = "its savepoints and clean-up"
		if len(c.commits) > 0 {
			f.Operator = c.commits[0]
			what = fmt.Sprintf("the commit of %q", f.Operator)
		}
		f.Text = fmt.Sprintf("Checkpoint %v has been complete for %v, and the next waits for %s.", p.id, rough(c.now.Sub(p.complete)), what)
		return []execution.Finding{f}
	case task >= 0:
		v, s := c.graph.Vertices[task], c.samples[task]
		head := c.graph.jobVertex(task).Nodes[0]
		busiest, _ := c.busiest(v.JobVertex, v.Subtask)
		why := "which has not got round to it"
		stuck, hangs := c.stuckIn(task)
		switch {
		case !s.Timing.Taken.IsZero():
			why = "which is uploading its state"
		case hangs:
			head, why = stuck, "which is stuck in a call"
		case !s.Timing.Snapshot.IsZero():
			head, why = busiest, "which is taking its snapshot"
		case s.Awaited != nil:
			edge := c.edge(s.Awaited.Vertex, v.JobVertex)
			f.Sender = c.name(edge.From)
			f.SenderSubtask = s.Awaited.Subtask
			ahead := "one batch"
			if s.Queued > 1 {
				ahead = fmt.Sprintf("about %d batches", s.Queued)
			}
			why = fmt.Sprintf("where the barrier from subtask %d of %q is queued behind %s", f.SenderSubtask, f.Sender, ahead)
			if blocked := s.Recent[message.Blocked]; blocked >= pressed {
				why += fmt.Sprintf(". That subtask of %q is blocked by what comes after it %s of the time", c.name(head), percent(blocked))
			}
			// A record that is being processed cannot be passed.
			if p.aligned && s.Queued > 1 && edge.Partitioner.SupportsUnaligned() {
				why += ". Unaligned checkpoints would pass the queue"
			}
		default:
			head = busiest
		}
		f.Operator = c.name(head)
		f.Subtask = v.Subtask
		what = fmt.Sprintf("subtask %d of %q, %s", f.Subtask, f.Operator, why)
	}
	f.Text = fmt.Sprintf("Checkpoint %v has taken %v, and waits for %s.", p.id, rough(c.now.Sub(p.started)), what)
	return []execution.Finding{f}
}

// stuckIn returns the operator in which a task's present attempt is stuck, if it is.
func (c *chart) stuckIn(task int) (_ graph.NodeID, ok bool) {
	for _, node := range c.graph.jobVertex(task).Nodes {
		if slices.ContainsFunc(c.stuck, func(s execution.Stuck) bool {
			return s.Operator == c.name(node) && s.Subtask == c.graph.Vertices[task].Subtask && c.now.Sub(s.Since) <= age(c.samples[task])
		}) {
			return node, true
		}
	}
	return 0, false
}

// edge returns one by which a chain feeds another.
func (c *chart) edge(from, to graph.VertexID) graph.Edge {
	job := c.graph.Job
	i := slices.IndexFunc(job.DataSets, func(set graph.DataSet) bool { return set.Producer == from && set.Consumer == to })
	return job.Stream.Edges[job.DataSets[i].Edge]
}
