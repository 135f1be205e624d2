package cli

import (
	"fmt"

	"github.com/weir/weir/execution"
	"github.com/weir/weir/graph"
)

// A plan is one layer of a job. All layers share this shape, so that each
// format is written once.
type plan struct {
	Job   string `json:"job"`
	Layer string `json:"layer"`
	Nodes []node `json:"nodes"`
}

// A node is an operator, a chain or a subtask. Its ID is its index in the plan.
type node struct {
	ID               int      `json:"id"`
	Name             string   `json:"name"`
	Kind             string   `json:"kind,omitempty"`
	Description      string   `json:"description,omitempty"`
	Operators        []string `json:"operators,omitempty"`
	Subtask          *int     `json:"subtask,omitempty"`
	Region           *int     `json:"region,omitempty"`
	Parallelism      int      `json:"parallelism"`
	MaxParallelism   int      `json:"max_parallelism"`
	SlotSharingGroup string   `json:"slot_sharing_group"`
	Chaining         string   `json:"chaining,omitempty"`
	States           []string `json:"states,omitempty"`
	Worker           string   `json:"worker,omitempty"`
	Slot             *int     `json:"slot,omitempty"`
	Inputs           []input  `json:"inputs,omitempty"`
}

// An input comes from Count nodes in a row, starting at From. That keeps a plan
// from growing with the square of its parallelism.
type input struct {
	From        int               `json:"from"`
	Count       int               `json:"count"`
	Input       int               `json:"input"`
	Partitioner graph.Partitioner `json:"partitioner"`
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
		}
		if n.Chaining != graph.ChainDefault {
			nodes[id].Chaining = n.Chaining.String()
		}
	}
	for _, e := range g.Stream.Edges {
		nodes[e.To].Inputs = append(nodes[e.To].Inputs, edgeInput(e, int(e.From), 1))
	}
	return nodes
}

func jobLayer(g *graph.JobGraph) []node {
	nodes := make([]node, len(g.Vertices))
	for id, v := range g.Vertices {
		nodes[id] = chainNode(g, id, v)
		for _, set := range v.Inputs {
			nodes[id].Inputs = append(nodes[id].Inputs, dataSetInput(g, set, int(g.DataSets[set].Producer), 1))
		}
	}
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
	return nodes
}

// physicalLayer places the subtasks in the one worker that a process has. A slot
// holds the subtasks of one slot-sharing group that have the same number.
func physicalLayer(g *graph.JobGraph) []node {
	type place struct {
		group   string
		subtask int
	}
	slots := map[place]int{}
	nodes := executionLayer(g)
	for i, n := range nodes {
		p := place{n.SlotSharingGroup, *n.Subtask}
		if _, ok := slots[p]; !ok {
			slots[p] = len(slots)
		}
		nodes[i].Worker, nodes[i].Slot = "local", new(slots[p])
	}
	return nodes
}

func chainNode(g *graph.JobGraph, id int, v graph.Vertex) node {
	n := node{ID: id, Name: v.Name, Parallelism: v.Parallelism, MaxParallelism: v.MaxParallelism, SlotSharingGroup: v.SlotSharingGroup}
	for _, op := range v.Nodes {
		n.Operators = append(n.Operators, g.Stream.Nodes[op].Name)
	}
	return n
}

func edgeInput(e graph.Edge, from, count int) input {
	return input{From: from, Count: count, Input: e.Input, Partitioner: e.Partitioner, SideOutput: e.SideOutput, Select: e.Select}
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
	for _, n := range p.Nodes {
		if n.Slot == nil {
			return []section{{nodes: p.Nodes}}
		}
		if *n.Slot == len(sections) {
			title := fmt.Sprintf("worker %s, slot %d (group %s)", n.Worker, *n.Slot, printable(n.SlotSharingGroup))
			sections = append(sections, section{title: title})
		}
		sections[*n.Slot].nodes = append(sections[*n.Slot].nodes, n)
	}
	return sections
}
