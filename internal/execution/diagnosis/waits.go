package diagnosis

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/weir/weir/execution"
	"github.com/weir/weir/graph"
	"github.com/weir/weir/internal/task/message"
	"github.com/weir/weir/internal/task/operator"
)

// This file has the findings about what event time and checkpoints wait for.

// heldWatermarks finds the windows and timers that wait for a split which has fallen behind and stands
// still. One that moves is only delayed, and they fire in their time.
func (e *evidence) heldWatermarks(awaiting []graph.NodeID) (findings []execution.Finding) {
	if e.graph.Job.Staged {
		return nil // Time stands still at a blocking edge, whatever the splits do.
	}
	for _, node := range awaiting {
		sources := e.sourcesOf(node)
		if len(sources) == 0 {
			continue
		}
		slowest := slices.MinFunc(sources, func(a, b SourceTime) int { return cmp.Compare(a.Lowest, b.Lowest) })
		newest := slices.MaxFunc(sources, func(a, b SourceTime) int { return cmp.Compare(a.Highest, b.Highest) }).Highest
		name := e.name(slowest.Node)
		isBehind := operator.Plus(slowest.Lowest, heldBack.Milliseconds()) <= newest
		if !isBehind || e.stillFor(slowest) < quietTime || slices.ContainsFunc(findings, func(f execution.Finding) bool { return f.Operator == name }) {
			continue
		}
		f := execution.Finding{Trouble: execution.HeldWatermark, Operator: name, Subtask: slowest.Owner, Split: slowest.Split}
		who := fmt.Sprintf("Split %q of %q", f.Split, name)
		why := "it has given no watermark yet. If it is just quiet, use MaxLag or IdleAfter"
		switch {
		case !slowest.HasSplit:
			who = fmt.Sprintf("Source %q", name)
			why = "it has nothing to read. If it is just quiet, use MaxLag or IdleAfter"
		case slowest.Owner < 0:
			why = "it waits for a subtask to read it"
		case slowest.Lowest != operator.NoTime:
			at := time.UnixMilli(slowest.Lowest).UTC()
			why = fmt.Sprintf("it is at %s, %v behind the newest split", at.Format(time.RFC3339), rough(time.UnixMilli(newest).Sub(at)))
		}
		f.Text = fmt.Sprintf("%s holds back the watermark of %q: %s.", who, e.name(node), why)
		findings = append(findings, f)
	}
	return findings
}

// stillFor returns how long the watermark of a source has not moved.
func (e *evidence) stillFor(s SourceTime) time.Duration {
	if s.MovedAt.IsZero() {
		return age(e.subtasksOf(s.Node)[0])
	}
	return e.now.Sub(s.MovedAt)
}

func (e *evidence) subtasksOf(source graph.NodeID) []message.Sample {
	vertex := slices.IndexFunc(e.graph.Job.Vertices, func(v graph.Vertex) bool { return v.Nodes[0] == source })
	return e.subtasks(graph.VertexID(vertex))
}

// sourcesOf returns the times of the sources that lead to an operator.
func (e *evidence) sourcesOf(node graph.NodeID) []SourceTime {
	upstream := e.graph.Upstream(node)
	return slices.DeleteFunc(slices.Clone(e.sources), func(s SourceTime) bool { return !upstream[s.Node] })
}

// quietInputs finds the windows and timers that wait for a source whose traffic has stopped. It
// leaves out the sources that other findings name.
func (e *evidence) quietInputs(awaiting []graph.NodeID, others []execution.Finding) (findings []execution.Finding) {
	named := map[string]bool{}
	for _, f := range others {
		named[f.Operator] = true
	}
	for _, node := range awaiting {
		sources := slices.DeleteFunc(e.sourcesOf(node), func(s SourceTime) bool { return s.MovedAt.IsZero() })
		if len(sources) == 0 {
			continue
		}
		slowest := slices.MinFunc(sources, func(a, b SourceTime) int { return cmp.Compare(a.Lowest, b.Lowest) })
		name := e.name(slowest.Node)
		still := e.stillFor(slowest)
		if named[name] || still < quietTime || !e.isStarved(slowest.Node) {
			continue
		}
		named[name] = true
		advice := "To have them fire when traffic stops, give the source a MaxLag"
		if slowest.HasMaxLag {
			advice = "Its MaxLag moves time once that long has passed, and only while its readers show that they have read everything"
		}
		findings = append(findings, execution.Finding{Trouble: execution.QuietInput, Operator: name, Subtask: -1,
			Text: fmt.Sprintf("Windows or timers of %q wait for source %q, which has been quiet for %v. %s.", e.name(node), name, rough(still), advice)})
	}
	return findings
}

// awaitingWatermarks returns the operators that have a window or timer for event time to fire.
func (e *evidence) awaitingWatermarks() (nodes []graph.NodeID) {
	for task, sample := range e.samples {
		for i, op := range sample.Operators {
			if node := e.graph.JobVertex(task).Nodes[i]; op.AwaitsWatermark && !slices.Contains(nodes, node) {
				nodes = append(nodes, node)
			}
		}
	}
	return nodes
}

// isStarved reports whether the tasks of a source have mostly waited for input.
func (e *evidence) isStarved(source graph.NodeID) bool {
	return !slices.ContainsFunc(e.subtasksOf(source), func(s message.Sample) bool {
		return s.Rate >= 1 || s.Recent[message.Busy]+s.Recent[message.Blocked] > starved
	})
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
