package scheduler

import (
	"github.com/weir/weir/execution"
	"github.com/weir/weir/graph"
	"github.com/weir/weir/internal/checkpoint/snapshot"
)

type counts = map[graph.NodeID]snapshot.Counts

// A tally is what one subtask has counted in an era.
type tally struct {
	carried counts // by earlier attempts, up to the checkpoint that this one resumed
	current counts // by this attempt
	saved   counts // by all, up to the newest complete checkpoint
}

// report takes the counts of the attempt, which may have been overtaken by newer.
func (t *tally) report(c counts) {
	for node, n := range c {
		t.current[node] = t.current[node].Max(n)
	}
}

// save takes the attempt's part of a complete checkpoint.
func (t *tally) save(parts map[graph.NodeID]snapshot.Part) {
	t.saved = countsOf(parts)
	for node, n := range t.carried {
		t.saved[node] = t.saved[node].Plus(n)
	}
}

// rewind begins an attempt.
func (t *tally) rewind() { t.carried, t.current = t.saved, counts{} }

func countsOf(parts map[graph.NodeID]snapshot.Part) counts {
	c := make(counts, len(parts))
	for node, part := range parts {
		c[node] = part.Counts
	}
	return c
}

// publishCounts adds what the tasks have counted to what the era resumed.
func (e *era) publishCounts() {
	totals := append([]snapshot.Counts(nil), e.base...)
	for _, t := range e.tasks {
		for _, node := range e.Graph.Vertices[t.id.Vertex].Nodes {
			totals[node] = totals[node].Plus(t.carried[node]).Plus(t.current[node])
		}
	}
	e.status.Operators = make([]execution.OperatorStatus, len(totals))
	for i, c := range totals {
		e.status.Operators[i] = execution.OperatorStatus{
			Name: e.Program.Nodes[i].Signature.Name, Description: e.Graph.Stream.Nodes[i].Description,
			Read: c.Read, Written: c.Written, Late: c.Late, DeadLetters: c.DeadLetters, Future: c.Future,
		}
	}
	e.publish()
}
