package scheduler

import (
	"slices"

	"github.com/weir/weir/graph"
	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/internal/task/operator"
)

// assemble joins the tasks' parts of the pending checkpoint.
func (e *era) assemble() *snapshot.Metadata {
	p, m := &e.pending, *e.first
	m.ID, m.Origin, m.Created, m.Terminal, m.Pinned = p.id, p.id, e.Clock.Now(), p.terminal, e.Pinned
	m.Drained = e.draining
	m.Operators = make([]snapshot.Operator, len(e.Program.Nodes))
	for i, node := range e.Program.Nodes {
		m.Operators[i] = snapshot.Operator{Signature: node.Signature, Counts: e.base[i]}
	}
	unaligned := make([]bool, len(m.Operators))
	for task, parts := range p.parts { // in the order of the subtasks
		for node, part := range parts {
			op := &m.Operators[node]
			if part.Keyed != nil {
				op.Keyed = append(op.Keyed, *part.Keyed)
			}
			if part.Lists != nil {
				op.Lists = append(op.Lists, part.Lists)
			}
			if part.ChannelState != nil {
				op.ChannelState = append(op.ChannelState, *part.ChannelState)
				unaligned[node] = unaligned[node] || part.Unaligned
			}
			op.Splits = append(op.Splits, part.Splits...)
			op.Txns = append(op.Txns, part.Txns...)
			op.Counts = op.Counts.Plus(e.tasks[task].carried[node]).Plus(part.Counts)
		}
	}
	for i := range m.Operators {
		op := &m.Operators[i]
		slices.SortStableFunc(op.Txns, func(a, b snapshot.Txn) int { return a.Checkpoint.Compare(b.Checkpoint) })
		if e.Program.Nodes[i].Confirm != nil {
			op.Previous = e.lastCommits[i]
			op.NoteLatest(m.Job)
		}
		if unaligned[i] {
			op.Edges = e.describeEdges(graph.NodeID(i), op)
		} else {
			op.ChannelState = nil
		}
	}
	for _, src := range e.sources {
		op := &m.Operators[src.node]
		op.Splits, op.Exhausted = src.snapshot(op.Splits)
	}
	return &m
}

func (e *era) describeEdges(node graph.NodeID, op *snapshot.Operator) (edges []snapshot.Edge) {
	for i, id := range e.Graph.Stream.EdgesInto(node) {
		edges = append(edges, operator.DescribeEdge(e.Graph.Stream, id))
		if op.Queued(i) > 0 {
			c, _ := e.Program.Codec(id) // it has encoded those records
			edges[i].Record = new(c.Schema())
		}
	}
	return edges
}
