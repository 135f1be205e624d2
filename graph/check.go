package graph

import (
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/weir/weir/internal/keygroup"
)

var (
	// ErrForwardChangesParallelism is the mistake of an explicit [Forward] edge
	// between nodes of unequal parallelism.
	ErrForwardChangesParallelism = errors.New("a forward edge cannot change the parallelism")

	// ErrParallelismAboveMax is the mistake of a vertex with more subtasks than
	// key groups.
	ErrParallelismAboveMax = errors.New("parallelism is above the max parallelism")
)

// mistakes collects what is wrong with a graph.
type mistakes []error

func (m *mistakes) add(subject, format string, args ...any) {
	*m = append(*m, fmt.Errorf("%s: %w", subject, fmt.Errorf(format, args...)))
}

func (m *mistakes) requireInRange(subject, setting string, n int) {
	if !inRange(n) {
		m.add(subject, "%s %d is outside 1..%d", setting, n, keygroup.Max)
	}
}

func inRange(parallelism int) bool { return 1 <= parallelism && parallelism <= keygroup.Max }

// label names a node in a message, even one that has no name or does not exist.
func (g *StreamGraph) label(id NodeID) string {
	if !g.has(id) || g.Nodes[id].Name == "" {
		return fmt.Sprintf("node %d", id)
	}
	return fmt.Sprintf("%s %q", g.Nodes[id].Kind, g.Nodes[id].Name)
}

func checkJob(g *StreamGraph) (m mistakes) {
	job := fmt.Sprintf("job %q", g.Name)
	m.requireInRange(job, "parallelism", g.Parallelism)
	if g.MaxParallelism != 0 {
		m.requireInRange(job, "max parallelism", g.MaxParallelism)
	}
	if !slices.ContainsFunc(g.Nodes, func(n Node) bool { return n.Kind == Source }) {
		m.add(job, "has no source")
	}
	if int(g.Schedule) >= len(scheduleNames) || int(g.Shuffle) >= len(shuffleNames) {
		m.add(job, "unknown schedule %s or shuffle mode %s", g.Schedule, g.Shuffle)
	}
	for _, l := range g.Loops {
		if e := (Edge{From: l.Head, To: l.Tail}); !g.leadsForward(e) {
			m.add(g.edgeLabel(e), "a loop's tail must be a later node than its head")
		}
	}
	return m
}

func checkArtifacts(g *StreamGraph) (m mistakes) {
	for i, a := range g.Artifacts {
		artifact := fmt.Sprintf("artifact %q", a.Name)
		if a.Name == "" || a.Path == "" || !utf8.ValidString(a.Name) {
			m.add(artifact, "needs a name of valid UTF-8, and a path")
		} else if slices.ContainsFunc(g.Artifacts[:i], func(other Artifact) bool { return other.Name == a.Name }) {
			m.add(artifact, "the name is used more than once")
		}
	}
	return m
}

func checkNodes(g *StreamGraph) (m mistakes) {
	inputs := g.inputs()
	uses := make(map[string]int, len(g.Nodes))
	for id, n := range g.Nodes {
		node := g.label(NodeID(id))
		uses[n.Name]++
		if n.Name == "" {
			m.add(node, "has no name")
		} else if uses[n.Name] == 2 {
			m.add(node, "the name is used more than once")
		}
		if n.Parallelism != 0 {
			m.requireInRange(node, "parallelism", n.Parallelism)
		}
		if n.MaxParallelism != 0 {
			m.requireInRange(node, "max parallelism", n.MaxParallelism)
		}
		if int(n.Kind) >= len(kindNames) {
			m.add(node, "unknown kind")
		}
		if int(n.Chaining) >= len(chainingNames) {
			m.add(node, "unknown chaining %s", n.Chaining)
		}
		if int(n.InputConstraint) >= len(constraintNames) {
			m.add(node, "unknown input constraint %s", n.InputConstraint)
		}
		if n.Kind != Source && len(inputs[id]) == 0 {
			m.add(node, "has no input")
		}
	}
	return m
}

func checkEdges(g *StreamGraph) (m mistakes) {
	for _, e := range g.Edges {
		edge := g.edgeLabel(e)
		switch {
		case !g.has(e.From) || !g.has(e.To):
			m.add(edge, "no such node")
		case e.From >= e.To:
			m.add(edge, "out of order: an edge must lead to a later node")
		case g.Nodes[e.From].Kind == Sink && e.SideOutput == "":
			m.add(edge, "a sink has no output other than side outputs")
		case g.Nodes[e.To].Kind == Source:
			m.add(edge, "a source takes no input")
		}
		if e.Input != 1 && e.Input != 2 {
			m.add(edge, "input %d is neither 1 nor 2", e.Input)
		}
		if int(e.Partitioner) >= len(partitionerNames) {
			m.add(edge, "unknown partitioner %s", e.Partitioner)
		}
		if int(e.Shuffle) >= len(shuffleNames) {
			m.add(edge, "unknown shuffle mode %s", e.Shuffle)
		}
	}
	return m
}

func (g *StreamGraph) edgeLabel(e Edge) string {
	return g.label(e.From) + " → " + g.label(e.To)
}

// The checks below take a resolved graph. They pass over settings that are out
// of range, which have been reported already.

func checkForwardEdges(g *StreamGraph) (m mistakes) {
	for _, e := range g.Edges {
		from, to := g.Nodes[e.From].Parallelism, g.Nodes[e.To].Parallelism
		if e.Partitioner == Forward && from != to && inRange(from) && inRange(to) {
			m.add(g.edgeLabel(e), "%w (%d to %d); rebalance or rescale instead", ErrForwardChangesParallelism, from, to)
		}
	}
	return m
}

func checkMaxParallelism(g *StreamGraph, vertices []Vertex) (m mistakes) {
	for _, v := range vertices {
		if v.Parallelism > v.MaxParallelism && inRange(v.Parallelism) && inRange(v.MaxParallelism) {
			m.add(g.label(v.Nodes[0]), "%w (%d > %d)", ErrParallelismAboveMax, v.Parallelism, v.MaxParallelism)
		}
	}
	return m
}
