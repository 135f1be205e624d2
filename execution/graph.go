// Package execution runs a job graph: it expands it into parallel tasks,
// deploys them, drives their checkpoints, and restarts them after a failure.
//
// Users meet [Status], [Listener] and, in plans, [Graph]. Package weir starts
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
}

// A Vertex is one subtask of a job vertex.
type Vertex struct {
	JobVertex graph.VertexID
	Subtask   int
	// Inputs and Outputs follow those of the job vertex.
	Inputs, Outputs []Wiring
	// Region, from zero, is shared by the subtasks that restart together: those that
	// records flow between, and those of an indivisible node.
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
		for subtask := range v.Parallelism {
			vertex := Vertex{JobVertex: graph.VertexID(id), Subtask: subtask}
			for _, i := range v.Inputs {
				set := job.DataSets[i]
				vertex.Inputs = append(vertex.Inputs, Wiring{i, set.Pattern.Producers(subtask, job.Vertices[set.Producer].Parallelism, v.Parallelism)})
			}
			for _, i := range v.Outputs {
				set := job.DataSets[i]
				vertex.Outputs = append(vertex.Outputs, Wiring{i, set.Pattern.Consumers(subtask, v.Parallelism, job.Vertices[set.Consumer].Parallelism)})
			}
			g.Vertices = append(g.Vertices, vertex)
		}
	}
	g.findRegions()
	return g
}
