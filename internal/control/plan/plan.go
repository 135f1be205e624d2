// Package plan describes a job at each of its four layers, for the plan command and the
// control API.
package plan

import (
	"maps"
	"slices"

	"github.com/weir/weir/execution"
	"github.com/weir/weir/graph"
)

// Layers go from the job as it was written to the job as it runs.
var Layers = []string{"stream", "job", "execution", "physical"}

// A Plan is one layer of a job. All layers share this shape, so that each
// format is written once.
type Plan struct {
	Job      string             `json:"job"`
	ID       string             `json:"id,omitempty"`
	Layer    string             `json:"layer"`
	Schedule graph.ScheduleMode `json:"schedule"`
	Staged   bool               `json:"staged,omitempty"`
	// Parameters has only their names, since a value may be secret.
	Parameters []string `json:"parameters,omitempty"`
	Artifacts  []string `json:"artifacts,omitempty"`
	Nodes      []Node   `json:"nodes"`
}

// New returns one of the [Layers] of a graph. The nodes of the physical layer are left
// for the caller to place.
func New(expanded *execution.Graph, layer string) Plan {
	g := expanded.Job
	p := Plan{Job: g.Name, ID: g.Stream.ID, Layer: layer, Schedule: g.Stream.Schedule, Staged: g.Staged, Parameters: slices.Sorted(maps.Keys(g.Stream.Parameters))}
	for _, a := range g.Stream.Artifacts {
		p.Artifacts = append(p.Artifacts, a.Name)
	}
	switch layer {
	case "stream":
		p.Nodes = streamLayer(g)
	case "job":
		p.Nodes = jobLayer(g)
	default:
		p.Nodes = executionLayer(expanded)
	}
	return p
}

// A Node is an operator, a chain or a subtask. Its ID is its index in the plan.
type Node struct {
	ID                 int       `json:"id"`
	Name               string    `json:"name"`
	Kind               string    `json:"kind,omitempty"`
	Description        string    `json:"description,omitempty"`
	Operators          []string  `json:"operators,omitempty"`
	Subtask            *int      `json:"subtask,omitempty"`
	Region             *int      `json:"region,omitempty"`
	Parallelism        int       `json:"parallelism"`
	MaxParallelism     int       `json:"max_parallelism"`
	SlotSharingGroup   string    `json:"slot_sharing_group"`
	CoLocationGroup    string    `json:"co_location_group,omitempty"`
	MinResources       Resources `json:"min_resources,omitzero"`
	PreferredResources Resources `json:"preferred_resources,omitzero"`
	MemoryWeight       int       `json:"memory_weight,omitempty"`
	InputConstraint    string    `json:"input_constraint,omitempty"`
	Chaining           string    `json:"chaining,omitempty"`
	States             []string  `json:"states,omitempty"`
	Queryable          []string  `json:"queryable,omitempty"`
	// FeedsBackTo is the node at the other end of a loop's back edge.
	FeedsBackTo *int    `json:"feeds_back_to,omitempty"`
	LoopTimeout string  `json:"loop_timeout,omitempty"`
	Stage       *int    `json:"stage,omitempty"`
	StateMemory int64   `json:"state_memory,omitempty"`
	Worker      string  `json:"worker,omitempty"`
	Slot        *int    `json:"slot,omitempty"`
	Inputs      []Input `json:"inputs,omitempty"`
}

// Resources are [graph.Resources], with names for JSON.
type Resources struct {
	CPU    float64 `json:"cpu"`
	Memory int64   `json:"memory"`
}

// An Input comes from Count nodes in a row, starting at From. That keeps a plan
// from growing with the square of its parallelism.
type Input struct {
	From        int               `json:"from"`
	Count       int               `json:"count"`
	Input       int               `json:"input"`
	Partitioner graph.Partitioner `json:"partitioner"`
	Blocking    bool              `json:"blocking,omitempty"`
	SideOutput  string            `json:"side_output,omitempty"`
	Select      []string          `json:"select,omitempty"`
	DataSet     *int              `json:"data_set,omitempty"`
	Pattern     string            `json:"pattern,omitempty"`
}

func streamLayer(g *graph.JobGraph) []Node {
	nodes := make([]Node, len(g.Stream.Nodes))
	for id, n := range g.Stream.Nodes {
		nodes[id] = Node{
			ID: id, Name: n.Name, Kind: n.Kind.String(), Description: n.Description, States: n.States,
			Parallelism: n.Parallelism, MaxParallelism: n.MaxParallelism, SlotSharingGroup: n.SlotSharingGroup,
			CoLocationGroup: n.CoLocationGroup, MinResources: Resources(n.MinResources), PreferredResources: Resources(n.PreferredResources),
		}
		nodes[id].describeInput(g, graph.NodeID(id))
		if n.Chaining != graph.ChainDefault {
			nodes[id].Chaining = n.Chaining.String()
		}
	}
	for _, e := range g.Stream.Edges {
		nodes[e.To].Inputs = append(nodes[e.To].Inputs, edgeInput(e, int(e.From), 1))
	}
	closeLoops(g, nodes, func(n graph.NodeID) int { return int(n) })
	return nodes
}

// describeInput adds what only the head of a chain can have.
func (n *Node) describeInput(g *graph.JobGraph, id graph.NodeID) {
	head := g.Stream.Nodes[id]
	n.MemoryWeight = head.MemoryWeight
	n.Queryable = head.Queryable
	blocked := slices.ContainsFunc(g.Stream.EdgesInto(id), func(e graph.EdgeID) bool { return g.Stream.Edges[e].Shuffle == graph.Blocking })
	if blocked && g.Stream.Schedule == graph.LazyFromSources {
		n.InputConstraint = head.InputConstraint.String()
	}
}

// closeLoops adds the back edges. first returns the index of an operator's node, or of the
// node of its first subtask.
func closeLoops(g *graph.JobGraph, nodes []Node, first func(graph.NodeID) int) {
	for _, l := range g.Stream.Loops {
		head := first(l.Head)
		tail := first(l.Tail)
		subtasks := 1
		if nodes[head].Subtask != nil {
			subtasks = nodes[head].Parallelism
		}
		for i := range subtasks {
			nodes[tail+i].FeedsBackTo = new(head + i)
			if l.Timeout > 0 {
				nodes[tail+i].LoopTimeout = l.Timeout.String()
			}
		}
	}
}

func jobLayer(g *graph.JobGraph) []Node {
	nodes := make([]Node, len(g.Vertices))
	for id, v := range g.Vertices {
		nodes[id] = chainNode(g, id, v)
		for _, set := range v.Inputs {
			nodes[id].Inputs = append(nodes[id].Inputs, dataSetInput(g, set, int(g.DataSets[set].Producer), 1))
		}
	}
	closeLoops(g, nodes, func(n graph.NodeID) int { return int(g.VertexOf(n)) })
	return nodes
}

func executionLayer(expanded *execution.Graph) []Node {
	g, vertices := expanded.Job, expanded.Vertices
	nodes := make([]Node, len(vertices))
	first := map[graph.VertexID]int{} // Producers come before their consumers.
	for id, v := range vertices {
		first[v.JobVertex] = id - v.Subtask
		nodes[id] = chainNode(g, id, g.Vertices[v.JobVertex])
		nodes[id].Subtask = new(v.Subtask)
		if expanded.Regions > 1 {
			nodes[id].Region = new(v.Region)
		}
		for _, w := range v.Inputs {
			from := first[g.DataSets[w.DataSet].Producer] + w.Subtasks.Start
			nodes[id].Inputs = append(nodes[id].Inputs, dataSetInput(g, w.DataSet, from, w.Subtasks.End-w.Subtasks.Start))
		}
	}
	closeLoops(g, nodes, func(n graph.NodeID) int { return first[g.VertexOf(n)] })
	return nodes
}

func chainNode(g *graph.JobGraph, id int, v graph.Vertex) Node {
	n := Node{ID: id, Name: v.Name, Parallelism: v.Parallelism, MaxParallelism: v.MaxParallelism, SlotSharingGroup: v.SlotSharingGroup}
	n.CoLocationGroup = v.CoLocationGroup
	n.MinResources = Resources(v.MinResources)
	n.PreferredResources = Resources(v.PreferredResources)
	n.describeInput(g, v.Nodes[0])
	for _, op := range v.Nodes {
		n.Operators = append(n.Operators, g.Stream.Nodes[op].Name)
	}
	return n
}

func edgeInput(e graph.Edge, from, count int) Input {
	return Input{From: from, Count: count, Input: e.Input, Partitioner: e.Partitioner, Blocking: e.Shuffle == graph.Blocking, SideOutput: e.SideOutput, Select: e.Select}
}

func dataSetInput(g *graph.JobGraph, index, from, count int) Input {
	set := g.DataSets[index]
	in := edgeInput(g.Stream.Edges[set.Edge], from, count)
	in.DataSet, in.Pattern = new(index), set.Pattern.String()
	return in
}
