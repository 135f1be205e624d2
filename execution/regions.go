package execution

import (
	"slices"

	"github.com/weir/weir/graph"
)

// findRegions numbers the sets of subtasks that must restart together. It is a
// union-find whose root is always the lowest index.
func (g *Graph) findRegions() {
	parent, start := make([]int, len(g.Vertices)), make([]int, len(g.Job.Vertices))
	for i, v := range g.Vertices {
		parent[i], start[v.JobVertex] = i, i-v.Subtask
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
		if slices.ContainsFunc(g.Job.Vertices[v.JobVertex].Nodes, func(n graph.NodeID) bool { return g.Job.Stream.Nodes[n].Indivisible }) {
			join(i, start[v.JobVertex])
		}
		// A run of subtasks shares its peers, so each side's first stands for the rest.
		for _, in := range v.Inputs {
			join(i, start[g.Job.DataSets[in.DataSet].Producer]+in.Subtasks.Start)
		}
		for _, out := range v.Outputs {
			join(i, start[g.Job.DataSets[out.DataSet].Consumer]+out.Subtasks.Start)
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
