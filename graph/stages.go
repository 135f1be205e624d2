package graph

import (
	"cmp"
	"slices"
)

func chooseSchedule(job *JobGraph) {
	g := job.Stream
	fitting := Eager
	blocks := slices.ContainsFunc(job.DataSets, func(set DataSet) bool { return set.Shuffle == Blocking })
	if blocks {
		fitting = LazyFromSources
	}
	g.Schedule = cmp.Or(g.Schedule, fitting)
	job.Staged = blocks || g.Schedule == LazyFromSources
}

// checkStages refuses a blocking edge whose producer cannot finish before its consumer
// has started, and constraints that have nothing to decide.
func checkStages(job *JobGraph) (m mistakes) {
	g := job.Stream
	waits := startOrder(job)
	for _, set := range job.DataSets {
		e := g.Edges[set.Edge]
		if set.Shuffle != Blocking || g.loopAround(e) != nil {
			continue
		}
		startsLater := reach(set.Consumer, waits, func(w [2]VertexID) (_, _ VertexID) { return w[0], w[1] })
		if startsLater[set.Producer] {
			m.add(g.edgeLabel(e), "the edge is blocking, but pipelined edges or a co-location group keep its sender from finishing "+
				"before its receiver starts; make the other ways between them blocking too")
		}
	}
	for id, inputs := range g.inputs() {
		blocked := slices.ContainsFunc(inputs, func(e EdgeID) bool { return g.Edges[e].Shuffle == Blocking })
		if g.Nodes[id].InputConstraint == AnyInput && (!blocked || g.Schedule != LazyFromSources) {
			m.add(g.label(NodeID(id)), "its input constraint needs a blocking input and a lazy schedule")
		}
	}
	return m
}

// startOrder returns the pairs of vertices of which the second cannot start before
// the first.
func startOrder(job *JobGraph) (pairs [][2]VertexID) {
	together := func(a, b VertexID) { pairs = append(pairs, [2]VertexID{a, b}, [2]VertexID{b, a}) }
	for _, set := range job.DataSets {
		if set.Shuffle == Blocking {
			pairs = append(pairs, [2]VertexID{set.Producer, set.Consumer})
		} else {
			together(set.Producer, set.Consumer)
		}
	}
	for id, v := range job.Vertices {
		if v.CoLocationGroup != "" && job.Stream.Schedule == LazyFromSources {
			together(VertexID(id), job.CoLocatedWith(VertexID(id)))
		}
	}
	return pairs
}

// CoLocatedWith returns the widest vertex of a vertex's co-location group, which
// without a group is the vertex itself.
func (g *JobGraph) CoLocatedWith(vertex VertexID) VertexID {
	group := g.Vertices[vertex].CoLocationGroup
	if group == "" {
		return vertex
	}
	widest := -1
	for id, v := range g.Vertices {
		if v.CoLocationGroup == group && (widest < 0 || v.Parallelism > g.Vertices[widest].Parallelism) {
			widest = id
		}
	}
	return VertexID(widest)
}
