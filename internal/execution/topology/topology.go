// Package topology adds to an ExecutionGraph what the parts of the scheduler look up in it. They
// all name a task by its index in the graph's vertices.
package topology

import (
	"github.com/weir/weir/execution"
	"github.com/weir/weir/graph"
	"github.com/weir/weir/internal/task/message"
)

// A Graph is an execution graph with its indexes. It never changes.
type Graph struct {
	*execution.Graph
	// These are by job vertex.
	firstTask     []int
	coLocatedWith []graph.VertexID
}

// New expands a job graph.
func New(job *graph.JobGraph) *Graph {
	g := &Graph{Graph: execution.NewGraph(job)}
	tasks := 0
	for id, v := range job.Vertices {
		g.firstTask = append(g.firstTask, tasks)
		g.coLocatedWith = append(g.coLocatedWith, job.CoLocatedWith(graph.VertexID(id)))
		tasks += v.Parallelism
	}
	return g
}

// Task returns the task that is one subtask of a job vertex.
func (g *Graph) Task(vertex graph.VertexID, subtask int) int { return g.firstTask[vertex] + subtask }

// Find is like Task, for a name that may come from another graph of the job.
func (g *Graph) Find(id message.TaskID) (task int, ok bool) {
	if int(id.Vertex) >= len(g.Job.Vertices) || id.Subtask >= g.Job.Vertices[id.Vertex].Parallelism {
		return 0, false
	}
	return g.Task(id.Vertex, id.Subtask), true
}

// ID returns the name that a task has in messages.
func (g *Graph) ID(task int) message.TaskID {
	return message.TaskID{Vertex: g.Vertices[task].JobVertex, Subtask: g.Vertices[task].Subtask}
}

// JobVertex returns the chain of operators that a task runs.
func (g *Graph) JobVertex(task int) *graph.Vertex { return &g.Job.Vertices[g.Vertices[task].JobVertex] }

// CoLocationGroup returns the vertex that stands for all those whose subtasks share slots with
// those of the task's vertex, number by number.
func (g *Graph) CoLocationGroup(task int) graph.VertexID {
	return g.coLocatedWith[g.Vertices[task].JobVertex]
}

// MemoryWeight returns a vertex's claim to memory for state. It is zero unless the vertex is keyed.
func (g *Graph) MemoryWeight(v graph.Vertex) int { return g.Job.Stream.Nodes[v.Nodes[0]].MemoryWeight }

// Lazy reports whether tasks start only once their input is ready, and so can take turns in a slot.
func (g *Graph) Lazy() bool { return g.Job.Stream.Schedule == graph.LazyFromSources }

// Upstream returns the set of all nodes whose records can reach a node, with the node itself.
func (g *Graph) Upstream(node graph.NodeID) map[graph.NodeID]bool {
	reached := map[graph.NodeID]bool{node: true}
	for queue := []graph.NodeID{node}; len(queue) > 0; queue = queue[1:] {
		for _, e := range g.Job.Stream.Edges {
			if e.To == queue[0] && !reached[e.From] {
				reached[e.From] = true
				queue = append(queue, e.From)
			}
		}
	}
	return reached
}
