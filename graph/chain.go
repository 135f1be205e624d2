package graph

import (
	"cmp"

	"github.com/weir/weir/internal/keygroup"
)

// chain groups the nodes of a resolved graph into vertices, and returns the
// vertex of each node too. Only heads have inputs from other vertices, so
// vertices in the order of their heads are in topological order.
func chain(g *StreamGraph) (vertices []Vertex, vertexOf []VertexID) {
	vertexOf = make([]VertexID, len(g.Nodes))
	for id, inputs := range g.inputs() {
		n := g.Nodes[id]
		if len(inputs) == 1 && chainable(g, g.Edges[inputs[0]], vertices[vertexOf[g.Edges[inputs[0]].From]]) {
			vertexOf[id] = vertexOf[g.Edges[inputs[0]].From]
			v := &vertices[vertexOf[id]]
			v.Name += " → " + n.Name
			v.Nodes = append(v.Nodes, NodeID(id))
			v.Chained = append(v.Chained, inputs[0])
			v.CoLocationGroup = cmp.Or(v.CoLocationGroup, n.CoLocationGroup)
			v.MinResources = v.MinResources.Plus(n.MinResources)
			v.PreferredResources = v.PreferredResources.Plus(n.PreferredResources)
			continue
		}
		vertexOf[id] = VertexID(len(vertices))
		vertices = append(vertices, Vertex{
			Name:               n.Name,
			Nodes:              []NodeID{NodeID(id)},
			Parallelism:        n.Parallelism,
			MaxParallelism:     cmp.Or(n.MaxParallelism, keygroup.Default(n.Parallelism)),
			SlotSharingGroup:   n.SlotSharingGroup,
			CoLocationGroup:    n.CoLocationGroup,
			MinResources:       n.MinResources,
			PreferredResources: n.PreferredResources,
		})
	}
	return vertices, vertexOf
}

// chainable reports whether e, the only edge into its target, joins the vertex
// that it comes from.
func chainable(g *StreamGraph, e Edge, v Vertex) bool {
	from, to := g.Nodes[e.From], g.Nodes[e.To]
	return (to.Chaining == AlwaysChain || to.Chaining == ChainDefault && !g.DisableChaining) &&
		e.Partitioner == Forward && e.Shuffle == Pipelined &&
		from.Parallelism == to.Parallelism &&
		from.SlotSharingGroup == to.SlotSharingGroup &&
		(v.CoLocationGroup == "" || to.CoLocationGroup == "" || v.CoLocationGroup == to.CoLocationGroup) &&
		from.Chaining != DisableChaining
}
