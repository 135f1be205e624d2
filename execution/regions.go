package execution

import (
	"github.com/weir/weir/graph"
)

// findRegions numbers the sets of subtasks that must restart together. It is a
// union-find whose root is always the lowest index. start has the index of each job vertex's first subtask.
func (g *Graph) findRegions(start []int) {
	parent := make([]int, len(g.Vertices))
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
		if !g.Job.Staged && g.Job.Indivisible(v.JobVertex) || g.Job.Stream.LoopOf(g.Job.Vertices[v.JobVertex].Nodes[0]) != nil {
			join(i, start[v.JobVertex])
		}
		if g.Job.Stream.Schedule == graph.LazyFromSources {
			join(i, start[g.Job.CoLocatedWith(v.JobVertex)]+v.Subtask)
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
