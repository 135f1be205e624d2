package execution

import (
	"slices"

	"github.com/weir/weir/graph"
)

// findRegions numbers the sets of subtasks that must restart together. It is a
// union-find whose root is always the lowest index.
func (g *Graph) findRegions() {
	parent, start := make([]int, len(g.Vertices)), g.first
	for i := range parent {
		parent[i] = i
	}
	root := func(i int) int {
		for ; parent[i] != i; i = parent[i] {
			parent[i] = parent[parent[i]]
		}
		return i
	}
	join := func(a, b int) {
		a, b = root(a), root(b)
		parent[max(a, b)] = min(a, b)
	}
	for i, v := range g.Vertices {
		if !g.Job.Staged && g.indivisible(v.JobVertex) || g.Job.Stream.LoopOf(g.jobVertex(i).Nodes[0]) != nil {
			join(i, start[v.JobVertex])
		}
		if g.lazy() {
			join(i, start[g.leaders[v.JobVertex]]+v.Subtask)
		}
		// A run of subtasks shares its peers, so each side's first stands for the rest.
		for _, in := range v.Inputs {
			if set := g.Job.DataSets[in.DataSet]; set.Shuffle == graph.Pipelined {
				join(i, start[set.Producer]+in.Subtasks.Start)
			}
		}
		for _, out := range v.Outputs {
			if set := g.Job.DataSets[out.DataSet]; set.Shuffle == graph.Pipelined {
				join(i, start[set.Consumer]+out.Subtasks.Start)
			}
		}
	}
	for i := range g.Vertices {
		if r := root(i); r < i {
			g.Vertices[i].Region = g.Vertices[r].Region
		} else {
			g.Vertices[i].Region = g.Regions
			g.Regions++
		}
	}
}

func (g *Graph) indivisible(vertex graph.VertexID) bool {
	return slices.ContainsFunc(g.Job.Vertices[vertex].Nodes, func(n graph.NodeID) bool { return g.Job.Stream.Nodes[n].Indivisible })
}
