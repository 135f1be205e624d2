package graph

import (
	"cmp"
	"maps"
	"slices"
)

const defaultSlotSharingGroup = "default"

// cloneSound returns a deep copy of g without the edges that cannot be
// followed. A valid graph has none of those, and so keeps its edge ids.
func cloneSound(g *StreamGraph) *StreamGraph {
	c := *g
	c.Nodes = slices.Clone(g.Nodes)
	for i := range c.Nodes {
		n := &c.Nodes[i]
		n.States = slices.Clone(n.States)
		n.Queryable = slices.Clone(n.Queryable)
	}
	c.Parameters = maps.Clone(g.Parameters)
	c.Artifacts = slices.Clone(g.Artifacts)
	c.Loops = slices.DeleteFunc(slices.Clone(g.Loops), func(l Loop) bool { return !g.leadsForward(Edge{From: l.Head, To: l.Tail}) })
	c.Edges = nil
	for _, e := range g.Edges {
		if g.leadsForward(e) {
			e.Select = slices.Clone(e.Select)
			c.Edges = append(c.Edges, e)
		}
	}
	return &c
}

func inheritJobSettings(g *StreamGraph) {
	for i := range g.Nodes {
		n := &g.Nodes[i]
		n.Parallelism = cmp.Or(n.Parallelism, g.Parallelism)
		n.MaxParallelism = cmp.Or(n.MaxParallelism, g.MaxParallelism)
		n.BufferTimeout = cmp.Or(n.BufferTimeout, g.BufferTimeout)
	}
}

func choosePartitioners(g *StreamGraph) {
	for i := range g.Edges {
		e := &g.Edges[i]
		if e.Partitioner != Unspecified {
			continue
		}
		e.Partitioner = Rebalance
		if g.Nodes[e.From].Parallelism == g.Nodes[e.To].Parallelism {
			e.Partitioner = Forward
		}
	}
}

func inheritSlotSharingGroups(g *StreamGraph) {
	for id, inputs := range g.inputs() {
		n := &g.Nodes[id]
		n.SlotSharingGroup = cmp.Or(n.SlotSharingGroup, commonGroup(g, inputs), defaultSlotSharingGroup)
	}
}

// commonGroup returns the slot sharing group that all the edges come from, or
// "" if there is no such group.
func commonGroup(g *StreamGraph, edges []EdgeID) string {
	var common string
	for i, id := range edges {
		group := g.Nodes[g.Edges[id].From].SlotSharingGroup
		if i > 0 && group != common {
			return ""
		}
		common = group
	}
	return common
}

func inheritMaxParallelism(g *StreamGraph, vertices []Vertex) {
	for _, v := range vertices {
		for _, id := range v.Nodes {
			g.Nodes[id].MaxParallelism = v.MaxParallelism
		}
	}
}
