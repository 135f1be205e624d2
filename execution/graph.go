// Package execution runs a job graph: it expands it into parallel tasks,
// deploys them, drives their checkpoints, and restarts them after a failure.
//
// Users meet [Status], [Listener] and, in plans, [Graph] and [Placement]. Package weir starts
// the [Scheduler].
package execution

import "github.com/weir/weir/graph"

// A Graph is the parallel form of a job graph, as plain data.
type Graph struct {
	Job *graph.JobGraph
	// Vertices has one entry per subtask, by job vertex and then by subtask.
	Vertices []Vertex
	// Regions is the number of failover regions.
	Regions int

	// By job vertex: the index of its first subtask, and [graph.JobGraph.CoLocatedWith].
	first   []int
	leaders []graph.VertexID
}

// A Vertex is one subtask of a job vertex.
type Vertex struct {
	JobVertex graph.VertexID
	Subtask   int
	// Inputs and Outputs follow those of the job vertex.
	Inputs, Outputs []Wiring
	// Region, from zero, is shared by the subtasks that restart together: those that
	// pipelined edges join, and those of a loop. In a staged job they also start together,
	// with those that are co-located. In any other, an indivisible node is in one region.
	Region int
}

// Wiring joins a subtask to a run of subtasks at the other end of a data set,
// so a graph takes space in proportion to its parallelism, not to its square.
type Wiring struct {
	DataSet  int
	Subtasks graph.Span
}

// NewGraph expands a job graph.
func NewGraph(job *graph.JobGraph) *Graph {
	g := &Graph{Job: job}
	for id, v := range job.Vertices {
		g.first, g.leaders = append(g.first, len(g.Vertices)), append(g.leaders, job.CoLocatedWith(graph.VertexID(id)))
		for subtask := range v.Parallelism {
			vertex := Vertex{JobVertex: graph.VertexID(id), Subtask: subtask}
			for _, i := range v.Inputs {
				vertex.Inputs = append(vertex.Inputs, Wiring{i, job.Producers(i, subtask)})
			}
			for _, i := range v.Outputs {
				vertex.Outputs = append(vertex.Outputs, Wiring{i, job.Consumers(i, subtask)})
			}
			g.Vertices = append(g.Vertices, vertex)
		}
	}
	g.findRegions()
	return g
}

func (g *Graph) jobVertex(task int) *graph.Vertex { return &g.Job.Vertices[g.Vertices[task].JobVertex] }

func (g *Graph) lazy() bool { return g.Job.Stream.Schedule == graph.LazyFromSources }
