package graph

import "time"

// A StreamGraph is a job as it was written.
type StreamGraph struct {
	Name string
	// ID tells this job from others of its name. It may be empty.
	ID string
	// Parameters are settings that operators can read.
	Parameters map[string]string
	Artifacts  []Artifact
	Schedule   ScheduleMode
	// Shuffle, if Blocking, applies to all edges that are neither chained nor in a loop.
	Shuffle ShuffleMode
	// Parallelism applies to the nodes that set none. It must be at least 1.
	Parallelism int
	// MaxParallelism applies to the nodes that set none. If it is 0 too, each
	// vertex gets a default that leaves its parallelism room to grow.
	MaxParallelism int
	// DisableChaining gives every node a vertex of its own.
	DisableChaining bool
	// BufferTimeout applies to the nodes that set none.
	BufferTimeout time.Duration
	// Nodes are in topological order: every edge leads to a later node.
	Nodes []Node
	Edges []Edge
	Loops []Loop
}

// An Artifact is a file or a folder that operators open by name.
type Artifact struct{ Name, Path string }

// A NodeID is an index into [StreamGraph.Nodes].
type NodeID int

// A Node is a source, an operator or a sink.
type Node struct {
	// Name is required, and unique in the job.
	Name string
	Kind Kind
	// Description says what the node does, such as "tumbling window 10s".
	Description string
	// Parallelism is the number of subtasks; 0 means the job's.
	Parallelism int
	// MaxParallelism is the number of key groups; 0 means the job's. Only that
	// of the first node in a chain counts.
	MaxParallelism int
	// SlotSharingGroup names the nodes that may share a slot. If empty it is
	// the group of the node's inputs if they all agree, and else "default".
	SlotSharingGroup string
	// CoLocationGroup, unless empty, names the nodes whose subtasks of one number
	// must share a slot.
	CoLocationGroup string
	// MinResources are what a subtask needs. It gets PreferredResources, which are no
	// less, if a slot has them.
	MinResources, PreferredResources Resources
	// MemoryWeight is a keyed node's share of its slot's state memory; 0 means 1.
	MemoryWeight    int
	InputConstraint InputConstraint
	Chaining        Chaining
	// BufferTimeout bounds the wait of a record in a partly filled batch on
	// the node's outgoing edges; 0 means the job's.
	BufferTimeout time.Duration
	// States names the state that the node declares.
	States []string
	// Queryable names the states that can be read while the job runs.
	Queryable []string
	// SetsTimers says that the node can emit when time passes.
	SetsTimers bool
	// Indivisible says that the subtasks can only restart together.
	Indivisible bool
}

// An EdgeID is an index into [StreamGraph.Edges].
type EdgeID int

// An Edge is a stream from one node to another. Several edges into the same
// input are a union; they may even come from the same node.
type Edge struct {
	From, To NodeID
	// Input is the input of To that the edge feeds: 1 or 2.
	Input       int
	Partitioner Partitioner
	Shuffle     ShuffleMode
	// SideOutput names the side output of From that the edge reads. It is
	// empty for the main output.
	SideOutput string
	// Select lists the names that the edge takes from an output selector.
	Select []string
}

// leadsForward reports whether e joins a node of g to a later one.
func (g *StreamGraph) leadsForward(e Edge) bool {
	return g.has(e.From) && g.has(e.To) && e.From < e.To
}

func (g *StreamGraph) has(id NodeID) bool { return 0 <= id && int(id) < len(g.Nodes) }

// EdgesInto returns the edges into a node, in order.
func (g *StreamGraph) EdgesInto(node NodeID) (edges []EdgeID) {
	for id, e := range g.Edges {
		if e.To == node {
			edges = append(edges, EdgeID(id))
		}
	}
	return edges
}

// inputs returns the edges into each node.
func (g *StreamGraph) inputs() [][]EdgeID {
	inputs := make([][]EdgeID, len(g.Nodes))
	for id, e := range g.Edges {
		if g.has(e.To) {
			inputs[e.To] = append(inputs[e.To], EdgeID(id))
		}
	}
	return inputs
}
