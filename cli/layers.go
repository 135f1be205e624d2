package cli

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/weir/weir"
	"github.com/weir/weir/execution"
	"github.com/weir/weir/graph"
)

// A plan is one layer of a job. All layers share this shape, so that each
// format is written once.
type plan struct {
	Job      string             `json:"job"`
	ID       string             `json:"id,omitempty"`
	Layer    string             `json:"layer"`
	Schedule graph.ScheduleMode `json:"schedule"`
	Staged   bool               `json:"staged,omitempty"`
	// Parameters has only their names, since a value may be secret.
	Parameters []string `json:"parameters,omitempty"`
	Artifacts  []string `json:"artifacts,omitempty"`
	Nodes      []node   `json:"nodes"`
}

func newPlan(job *weir.Job, layer string) (plan, error) {
	g, err := job.Plan()
	if err != nil {
		return plan{}, err
	}
	p := plan{Job: g.Name, ID: g.Stream.ID, Layer: layer, Schedule: g.Stream.Schedule, Staged: g.Staged, Parameters: slices.Sorted(maps.Keys(g.Stream.Parameters))}
	for _, a := range g.Stream.Artifacts {
		p.Artifacts = append(p.Artifacts, a.Name)
	}
	switch layer {
	case "stream":
		p.Nodes = streamLayer(g)
	case "job":
		p.Nodes = jobLayer(g)
	case "execution":
		p.Nodes = executionLayer(g)
	default:
		p.Nodes, err = physicalLayer(job, g)
	}
	return p, err
}

// A node is an operator, a chain or a subtask. Its ID is its index in the plan.
type node struct {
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
	MinResources       resources `json:"min_resources,omitzero"`
	PreferredResources resources `json:"preferred_resources,omitzero"`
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
	Inputs      []input `json:"inputs,omitempty"`
}

type resources struct {
	CPU    float64 `json:"cpu"`
	Memory int64   `json:"memory"`
}

// An input comes from Count nodes in a row, starting at From. That keeps a plan
// from growing with the square of its parallelism.
type input struct {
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

func streamLayer(g *graph.JobGraph) []node {
	nodes := make([]node, len(g.Stream.Nodes))
	for id, n := range g.Stream.Nodes {
		nodes[id] = node{
			ID: id, Name: n.Name, Kind: n.Kind.String(), Description: n.Description, States: n.States,
			Parallelism: n.Parallelism, MaxParallelism: n.MaxParallelism, SlotSharingGroup: n.SlotSharingGroup,
			CoLocationGroup: n.CoLocationGroup, MinResources: resources(n.MinResources), PreferredResources: resources(n.PreferredResources),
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
func (n *node) describeInput(g *graph.JobGraph, id graph.NodeID) {
	head := g.Stream.Nodes[id]
	n.MemoryWeight, n.Queryable = head.MemoryWeight, head.Queryable
	blocked := slices.ContainsFunc(g.Stream.EdgesInto(id), func(e graph.EdgeID) bool { return g.Stream.Edges[e].Shuffle == graph.Blocking })
	if blocked && g.Stream.Schedule == graph.LazyFromSources {
		n.InputConstraint = head.InputConstraint.String()
	}
}

// closeLoops adds the back edges. first gives an operator's node, or its first subtask's.
func closeLoops(g *graph.JobGraph, nodes []node, first func(graph.NodeID) int) {
	for _, l := range g.Stream.Loops {
		head, tail, subtasks := first(l.Head), first(l.Tail), 1
		if nodes[head].Subtask != nil {
			subtasks = nodes[head].Parallelism
		}
		for i := range subtasks {
			if nodes[tail+i].FeedsBackTo = new(head + i); l.Timeout > 0 {
				nodes[tail+i].LoopTimeout = l.Timeout.String()
			}
		}
	}
}

func jobLayer(g *graph.JobGraph) []node {
	nodes := make([]node, len(g.Vertices))
	for id, v := range g.Vertices {
		nodes[id] = chainNode(g, id, v)
		for _, set := range v.Inputs {
			nodes[id].Inputs = append(nodes[id].Inputs, dataSetInput(g, set, int(g.DataSets[set].Producer), 1))
		}
	}
	closeLoops(g, nodes, func(n graph.NodeID) int { return int(g.VertexOf(n)) })
	return nodes
}

func executionLayer(g *graph.JobGraph) []node {
	expanded := execution.NewGraph(g)
	vertices := expanded.Vertices
	nodes := make([]node, len(vertices))
	first := map[graph.VertexID]int{} // producers come before their consumers
	for id, v := range vertices {
		first[v.JobVertex] = id - v.Subtask
		nodes[id] = chainNode(g, id, g.Vertices[v.JobVertex])
		if nodes[id].Subtask = new(v.Subtask); expanded.Regions > 1 {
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

func physicalLayer(job *weir.Job, g *graph.JobGraph) ([]node, error) {
	placements, err := job.Placement()
	nodes := executionLayer(g)
	for i, p := range placements {
		n := &nodes[i]
		if n.Worker, n.Slot, n.StateMemory = p.Worker, new(p.Slot), p.StateMemory; g.Stream.Schedule == graph.LazyFromSources {
			n.Stage = new(p.Stage)
		}
	}
	return nodes, err
}

func chainNode(g *graph.JobGraph, id int, v graph.Vertex) node {
	n := node{ID: id, Name: v.Name, Parallelism: v.Parallelism, MaxParallelism: v.MaxParallelism, SlotSharingGroup: v.SlotSharingGroup}
	n.CoLocationGroup, n.MinResources, n.PreferredResources = v.CoLocationGroup, resources(v.MinResources), resources(v.PreferredResources)
	n.describeInput(g, v.Nodes[0])
	for _, op := range v.Nodes {
		n.Operators = append(n.Operators, g.Stream.Nodes[op].Name)
	}
	return n
}

func edgeInput(e graph.Edge, from, count int) input {
	return input{From: from, Count: count, Input: e.Input, Partitioner: e.Partitioner, Blocking: e.Shuffle == graph.Blocking, SideOutput: e.SideOutput, Select: e.Select}
}

func dataSetInput(g *graph.JobGraph, index, from, count int) input {
	set := g.DataSets[index]
	in := edgeInput(g.Stream.Edges[set.Edge], from, count)
	in.DataSet, in.Pattern = new(index), set.Pattern.String()
	return in
}

// A section is the nodes of one slot or, without a title, all of them.
type section struct {
	title string
	nodes []node
}

func (p plan) sections() (sections []section) {
	if p.Nodes[0].Slot == nil {
		return []section{{nodes: p.Nodes}}
	}
	nodes := slices.Clone(p.Nodes)
	slices.SortStableFunc(nodes, func(a, b node) int {
		return cmp.Or(cmp.Compare(a.Worker, b.Worker), *a.Slot-*b.Slot, cmp.Compare(a.SlotSharingGroup, b.SlotSharingGroup), a.stage()-b.stage())
	})
	for _, n := range nodes {
		title := fmt.Sprintf("worker %s, slot %d (group %s)", printable(n.Worker), *n.Slot, printable(n.SlotSharingGroup))
		if len(sections) == 0 || sections[len(sections)-1].title != title {
			sections = append(sections, section{title: title})
		}
		last := &sections[len(sections)-1]
		last.nodes = append(last.nodes, n)
	}
	return sections
}

func (n node) stage() int {
	if n.Stage == nil {
		return 0
	}
	return *n.Stage
}
