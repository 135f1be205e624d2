package diagnosis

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

// This file has the findings about what event time and checkpoints wait for.

// heldWatermarks compares the splits that lead to each operator with windows or event-time timers.
func (e *evidence) heldWatermarks() (findings []execution.Finding) {
	if e.graph.Job.Staged {
		return nil // Time stands still at a blocking edge, whatever the splits do.
	}
	stream := e.graph.Job.Stream
	for id, n := range stream.Nodes {
		if !slices.ContainsFunc(e.program.Nodes[id].Signature.States, func(s snapshot.State) bool {
			return s.Kind == snapshot.TimerState || s.Kind == snapshot.ScheduleState
		}) {
			continue
		}
		upstream := e.graph.Upstream(graph.NodeID(id))
		sources := slices.DeleteFunc(slices.Clone(e.sources), func(s SourceTime) bool { return !upstream[s.Node] })
		if len(sources) == 0 {
			continue
		}
		slowest := slices.MinFunc(sources, func(a, b SourceTime) int { return cmp.Compare(a.Lowest, b.Lowest) })
		newest := slices.MaxFunc(sources, func(a, b SourceTime) int { return cmp.Compare(a.Highest, b.Highest) }).Highest
		name := e.name(slowest.Node)
		if operator.Plus(slowest.Lowest, heldBack.Milliseconds()) > newest || slices.ContainsFunc(findings, func(f execution.Finding) bool { return f.Operator == name }) {
			continue
		}
		f := execution.Finding{Trouble: execution.HeldWatermark, Operator: name, Subtask: slowest.Owner, Split: slowest.Split}
		who := fmt.Sprintf("Split %q of %q", f.Split, name)
		why := "it has given no watermark yet. If it is just quiet, use IdleAfter"
		switch {
		case !slowest.HasSplit:
			who = fmt.Sprintf("Source %q", name)
			why = "it has nothing to read. If it is just quiet, use IdleAfter"
		case slowest.Owner < 0:
			why = "it waits for a subtask to read it"
		case slowest.Lowest != operator.NoTime:
			at := time.UnixMilli(slowest.Lowest).UTC()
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
func (e *evidence) straggler() int {
	acked, task := e.checkpoint.Acked, -1
	for i, s := range e.samples {
		switch {
		case acked[i] || !s.Timing.Taken.IsZero():
		case task < 0:
			task = i
		case e.graph.Vertices[i].JobVertex == e.graph.Vertices[task].JobVertex && s.Queued > e.samples[task].Queued:
			task = i
		}
	}
	if task < 0 {
		return slices.Index(acked, false)
	}
	return task
}

func (e *evidence) slowCheckpoint() []execution.Finding {
	p := e.checkpoint
	if p.ID.IsZero() || e.now.Sub(p.Started) < slowCheckpoint {
		return nil
	}
	f := execution.Finding{Trouble: execution.SlowCheckpoint, Subtask: -1}
	what := "the checkpoint storage, to write its metadata"
	switch task := e.straggler(); {
	case !p.Complete.IsZero() && e.now.Sub(p.Complete) < slowCheckpoint:
		return nil
	case !p.Complete.IsZero():
		what = "its savepoints and clean-up"
		if len(e.committing) > 0 {
			f.Operator = e.committing[0]
			what = fmt.Sprintf("the commit of %q", f.Operator)
		}
		f.Text = fmt.Sprintf("Checkpoint %v has been complete for %v, and the next waits for %s.", p.ID, rough(e.now.Sub(p.Complete)), what)
		return []execution.Finding{f}
	case task >= 0:
		v, s := e.graph.Vertices[task], e.samples[task]
		head := e.graph.JobVertex(task).Nodes[0]
		busiest, _ := e.busiest(v.JobVertex, v.Subtask)
		why := "which has not got round to it"
		stuck, hangs := e.stuckIn(task)
		switch {
		case !s.Timing.Taken.IsZero():
			why = "which is uploading its state"
		case hangs:
			head, why = stuck, "which is stuck in a call"
		case !s.Timing.Snapshot.IsZero():
			head, why = busiest, "which is taking its snapshot"
		case s.Awaited != nil:
			edge := e.edge(s.Awaited.Vertex, v.JobVertex)
			f.Sender = e.name(edge.From)
			f.SenderSubtask = s.Awaited.Subtask
			ahead := "one batch"
			if s.Queued > 1 {
				ahead = fmt.Sprintf("about %d batches", s.Queued)
			}
			why = fmt.Sprintf("where the barrier from subtask %d of %q is queued behind %s", f.SenderSubtask, f.Sender, ahead)
			if blocked := s.Recent[message.Blocked]; blocked >= pressed {
				why += fmt.Sprintf(". That subtask of %q is blocked by what comes after it %s of the time", e.name(head), percent(blocked))
			}
			// A record that is being processed cannot be passed.
			if p.Aligned && s.Queued > 1 && operator.SupportsUnaligned(edge) {
				why += ". Unaligned checkpoints would pass the queue"
			}
		default:
			head = busiest
		}
		f.Operator = e.name(head)
		f.Subtask = v.Subtask
		what = fmt.Sprintf("subtask %d of %q, %s", f.Subtask, f.Operator, why)
	}
	f.Text = fmt.Sprintf("Checkpoint %v has taken %v, and waits for %s.", p.ID, rough(e.now.Sub(p.Started)), what)
	return []execution.Finding{f}
}

// stuckIn returns the operator in which a task's present attempt is stuck, if it is.
func (e *evidence) stuckIn(task int) (_ graph.NodeID, ok bool) {
	for _, node := range e.graph.JobVertex(task).Nodes {
		if slices.ContainsFunc(e.stuck, func(s execution.Stuck) bool {
			return s.Operator == e.name(node) && s.Subtask == e.graph.Vertices[task].Subtask && e.now.Sub(s.Since) <= age(e.samples[task])
		}) {
			return node, true
		}
	}
	return 0, false
}

// edge returns one by which a chain feeds another.
func (e *evidence) edge(from, to graph.VertexID) graph.Edge {
	job := e.graph.Job
	i := slices.IndexFunc(job.DataSets, func(set graph.DataSet) bool { return set.Producer == from && set.Consumer == to })
	return job.Stream.Edges[job.DataSets[i].Edge]
}
