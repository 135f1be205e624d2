package execution

import (
	"github.com/weir/weir/graph"
	"github.com/weir/weir/internal/snapshot"
)

func countsOf(parts map[graph.NodeID]snapshot.Part) map[graph.NodeID]snapshot.Counts {
	counts := make(map[graph.NodeID]snapshot.Counts, len(parts))
	for node, part := range parts {
		counts[node] = part.Counts
	}
	return counts
}

// publishCounts adds what the tasks have counted to what the epoch resumed.
func (e *epoch) publishCounts() {
	totals := make([]snapshot.Counts, len(e.Program.Nodes))
	for _, task := range e.counts {
		for node, counts := range task {
			totals[node] = totals[node].Plus(counts)
		}
	}
	e.status.Operators = make([]OperatorStatus, len(totals))
	for i, node := range e.Program.Nodes {
		name := node.Signature.Name
		c := totals[i].Plus(e.first.Operator(name).Counts)
		e.status.Operators[i] = OperatorStatus{name, c.Read, c.Written, c.Late, c.DeadLetters, c.Future}
	}
	e.publish()
}
