// Package topologytest makes a graph for the tests of the scheduler's parts.
package topologytest

import (
	"testing"

	"github.com/weir/weir/graph"
	"github.com/weir/weir/internal/execution/topology"
)

// Pair returns the graph of a source "in" that feeds an operator "count". Tasks 0 and 1 are the
// source's, and 2 and 3 the operator's.
func Pair(t *testing.T, partitioner graph.Partitioner) *topology.Graph {
	t.Helper()
	stream := &graph.StreamGraph{
		Name: "job", Parallelism: 2, DisableChaining: true,
		Nodes: []graph.Node{{Name: "in"}, {Name: "count", Kind: graph.Operator}},
		Edges: []graph.Edge{{To: 1, Input: 1, Partitioner: partitioner}},
	}
	job, err := stream.JobGraph()
	if err != nil {
		t.Fatal(err)
	}
	return topology.New(job)
}
