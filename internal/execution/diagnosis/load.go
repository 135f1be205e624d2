package diagnosis

import (
	"fmt"
	"slices"

	"github.com/weir/weir/execution"
	"github.com/weir/weir/graph"
	"github.com/weir/weir/internal/task/message"
)

// This file has the findings about how the work is spread.

// bottlenecks prefers a saturated chain that holds others back to a source that only
// reads as fast as it can.
func (e *evidence) bottlenecks() []execution.Finding {
	var holding, reading, inTurns []execution.Finding
	job, sourcesBlocked := e.graph.Job, false
	for id, v := range job.Vertices {
		vertex := graph.VertexID(id)
		if _, blocked := e.most(vertex, message.Blocked); len(v.Inputs) == 0 && blocked >= pressed {
			sourcesBlocked = true
		}
		subtask, busy := e.most(vertex, message.Busy)
		node, share := e.busiest(vertex, subtask)
		held, most, piped := e.feeder(v)
		if busy < saturated {
			subtasks := e.subtasks(vertex)
			if each := mean(subtasks, message.Busy); most >= saturated && each*float64(len(subtasks)) >= saturated && mean(subtasks, message.Blocked) < pressed {
				inTurns = append(inTurns, execution.Finding{Trouble: execution.Bottleneck, Operator: e.name(node), Subtask: -1,
					Text: fmt.Sprintf("%q is the bottleneck: its subtasks are busy only %s of the time, but %q waits for one after another %s of the time.", e.name(node), percent(each), held, percent(most))})
			}
			continue
		}
		f := execution.Finding{Trouble: execution.Bottleneck, Operator: e.name(node), Subtask: subtask}
		f.Text = fmt.Sprintf("%q is the bottleneck: its subtask %d is busy %s of the time", f.Operator, subtask, percent(busy))
		if len(v.Nodes) > 1 && share > 0 {
			f.Text += fmt.Sprintf(", %s of that in this operator", percent(share))
		}
		if most >= pressed {
			f.Text += fmt.Sprintf(", and %q waits for it %s of the time.", held, percent(most))
			holding = append(holding, f)
			continue
		}
		f.Text += "."
		if !piped {
			reading = append(reading, f)
		}
	}
	switch {
	case len(holding) > 0:
		return holding
	case sourcesBlocked && !e.pausedAt.IsZero() && (e.now.Sub(e.pausedAt) < heldBack || !e.checkpoint.ID.IsZero()):
		return []execution.Finding{{Trouble: execution.Bottleneck, Operator: e.name(e.pausedBy), Subtask: -1,
			Text: fmt.Sprintf("%q is the bottleneck: its buffers fill faster than they are committed, so the sources are paused.", e.name(e.pausedBy))}}
	case len(reading) > 0:
		return reading
	case len(inTurns) > 0:
		return inTurns
	}
	return e.crowding()
}

// crowding finds tasks that together want more than the cores, although none is saturated.
// Busy tasks may only be waiting for I/O, so some goroutine must be waiting for a core too.
func (e *evidence) crowding() []execution.Finding {
	var total, most float64
	var heaviest graph.VertexID
	for id := range graph.VertexID(len(e.graph.Job.Vertices)) {
		subtasks := e.subtasks(id)
		busy := mean(subtasks, message.Busy) * float64(len(subtasks))
		total += busy
		if busy > most {
			heaviest, most = id, busy
		}
	}
	if e.runnable == 0 || total < saturated*float64(e.cores) || age(e.samples[0]) < settled {
		return nil
	}
	subtask, _ := e.most(heaviest, message.Busy)
	node, _ := e.busiest(heaviest, subtask)
	return []execution.Finding{{Trouble: execution.Bottleneck, Operator: e.name(node), Subtask: -1,
		Text: fmt.Sprintf("The cores are the bottleneck: %.1f tasks are busy on average, on %d. The chain of %q takes %s of that time.", total, e.cores, e.name(node), percent(most/total))}}
}

// feeder returns the most blocked of the operators that feed a chain through channels, if any do.
func (e *evidence) feeder(v graph.Vertex) (name string, blocked float64, piped bool) {
	job := e.graph.Job
	for _, set := range v.Inputs {
		if in := job.DataSets[set]; in.Shuffle == graph.Pipelined {
			piped = true
			if _, share := e.most(in.Producer, message.Blocked); share > blocked {
				name, blocked = e.name(job.Stream.Edges[in.Edge].From), share
			}
		}
	}
	return name, blocked, piped
}

func (e *evidence) skews() (findings []execution.Finding) {
	for id, v := range e.graph.Job.Vertices {
		subtasks := e.subtasks(graph.VertexID(id))
		total := 0.0
		top := 0
		for i, s := range subtasks {
			total += s.Rate
			if s.Rate > subtasks[top].Rate {
				top = i
			}
		}
		// Skew that a forward edge only passes on has its cause further up, and a global edge is meant to.
		causes := slices.ContainsFunc(v.Inputs, func(set int) bool {
			in := e.graph.Job.DataSets[set]
			return in.Pattern == graph.AllToAll && in.Shuffle == graph.Pipelined && e.graph.Job.Stream.Edges[in.Edge].Partitioner != graph.Global
		})
		rate := subtasks[top].Rate
		if !causes || len(subtasks) == 1 || rate < leastRate || rate < skewed*(total-rate)/float64(len(subtasks)-1) {
			continue
		}
		if age(subtasks[top]) < settled || mean(slices.Concat(subtasks[:top], subtasks[top+1:]), message.Idle) < starved {
			continue
		}
		f := execution.Finding{Trouble: execution.Skew, Operator: e.name(v.Nodes[0]), Subtask: top}
		f.Text = fmt.Sprintf("%q is skewed: its subtask %d gets %s of the records, where an even share is %s.", f.Operator, top, percent(rate/total), percent(1/float64(len(subtasks))))
		if e.graph.MemoryWeight(v) > 0 {
			f.Text += " Look for a hot key."
		}
		findings = append(findings, f)
	}
	return findings
}
