// Package execution describes a job as it runs, in plain data: the [Graph] of its subtasks and
// their [Placement], and the [Status], [Metrics] and each [Finding] that a weir.Handle reports.
package execution

import "github.com/weir/weir/graph"

// A Graph is the parallel form of a job graph, as plain data.
type Graph struct {
	Job *graph.JobGraph
	// Vertices has one entry per subtask, by job vertex and then by subtask.
	Vertices []Vertex
	// Regions is the number of failover regions.
	Regions int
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
	var first []int
	for id, v := range job.Vertices {
		first = append(first, len(g.Vertices))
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
	g.findRegions(first)
	return g
}

// A Placement is where one subtask runs.
type Placement struct {
	Worker string
	// Slot counts from zero in each worker.
	Slot int
	// Stage counts from zero. Under a lazy schedule it is the turn in which the subtask
	// starts if all take equally long; a run may use other slots.
	Stage int
	// StateMemory is the subtask's share of the job's.
	StateMemory int64
}
