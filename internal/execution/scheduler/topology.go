package scheduler

import (
	"github.com/weir/weir/execution"
	"github.com/weir/weir/graph"
)

// A topology is an execution graph with what the scheduler looks up in it. A task is an
// index into its vertices.
type topology struct {
	*execution.Graph
	// By job vertex: its first task, and [graph.JobGraph.CoLocatedWith].
	first   []int
	leaders []graph.VertexID
}

func newTopology(job *graph.JobGraph) *topology {
	g, tasks := &topology{Graph: execution.NewGraph(job)}, 0
	for id, v := range job.Vertices {
		g.first, g.leaders = append(g.first, tasks), append(g.leaders, job.CoLocatedWith(graph.VertexID(id)))
		tasks += v.Parallelism
	}
	return g
}

func (g *topology) jobVertex(task int) *graph.Vertex {
	return &g.Job.Vertices[g.Vertices[task].JobVertex]
}

func (g *topology) lazy() bool { return g.Job.Stream.Schedule == graph.LazyFromSources }
