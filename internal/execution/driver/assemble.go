package driver

import (
	"slices"

	"github.com/weir/weir/graph"
	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/internal/task/operator"
)

// assemble joins the tasks' parts of the pending checkpoint into its metadata.
func (d *Driver) assemble() *snapshot.Metadata {
	m := *d.first
	m.ID = d.pending.id
	m.Origin = d.pending.id
	m.Created = d.Clock.Now()
	m.Terminal = d.pending.terminal
	m.Pinned = d.Pinned
	m.Operators = make([]snapshot.Operator, len(d.Program.Nodes))
	for i, node := range d.Program.Nodes {
		m.Operators[i] = snapshot.Operator{Signature: node.Signature, Counts: d.baseCounts[i]}
	}
	unaligned := make([]bool, len(m.Operators))
	// The tasks of each operator come in the order of their subtasks, which its lists depend on.
	for task, ack := range d.pending.acks {
		for node, part := range ack.Parts {
			op := &m.Operators[node]
			addPart(op, part)
			op.Counts = op.Counts.Plus(d.Tasks.Carried(task, node))
			unaligned[node] = unaligned[node] || part.ChannelState != nil && part.Unaligned
		}
	}
	for i := range m.Operators {
		op := &m.Operators[i]
		slices.SortStableFunc(op.Txns, func(a, b snapshot.Txn) int { return a.Checkpoint.Compare(b.Checkpoint) })
		if d.Program.Nodes[i].Confirm != nil {
			op.Previous = d.lastCommits[i]
			op.NoteLatest(m.Job)
		}
		if unaligned[i] {
			op.Edges = d.describeEdges(graph.NodeID(i), op)
		} else {
			op.ChannelState = nil
		}
	}
	d.Sources.Snapshot(&m)
	return &m
}

func addPart(op *snapshot.Operator, part snapshot.Part) {
	if part.Keyed != nil {
		op.Keyed = append(op.Keyed, *part.Keyed)
	}
	if part.Lists != nil {
		op.Lists = append(op.Lists, part.Lists)
	}
	if part.ChannelState != nil {
		op.ChannelState = append(op.ChannelState, *part.ChannelState)
	}
	op.Splits = append(op.Splits, part.Splits...)
	op.Txns = append(op.Txns, part.Txns...)
	op.Counts = op.Counts.Plus(part.Counts)
}

// describeEdges names the edges into an operator with channel state, so that a changed job can
// tell where the stored records belong.
func (d *Driver) describeEdges(node graph.NodeID, op *snapshot.Operator) (edges []snapshot.Edge) {
	stream := d.Graph.Job.Stream
	for i, id := range stream.EdgesInto(node) {
		edges = append(edges, operator.DescribeEdge(stream, id))
		if op.Queued(i) > 0 {
			c, _ := d.Program.Codec(id) // It has encoded those records, so it exists.
			edges[i].Record = new(c.Plan.Schema())
		}
	}
	return edges
}
