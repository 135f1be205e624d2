package graph

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// A Loop leads the records that reach each subtask of Tail back to the subtask of Head with the
// same number. That back edge is not among [StreamGraph.Edges].
type Loop struct {
	Head, Tail NodeID
	// Timeout, unless zero, drains the job once the loop has been idle for so long.
	Timeout time.Duration
	// Body is set in a job graph. It lists the nodes on the ways from Head to Tail,
	// with both of those, in order.
	Body []NodeID
}

// LoopOf returns the loop that a node of a job graph is in, or nil.
func (g *StreamGraph) LoopOf(node NodeID) *Loop {
	if i := slices.IndexFunc(g.Loops, func(l Loop) bool { return slices.Contains(l.Body, node) }); i >= 0 {
		return &g.Loops[i]
	}
	return nil
}

// loopAround returns the loop that both ends of an edge are in, or nil.
func (g *StreamGraph) loopAround(e Edge) *Loop {
	if l := g.LoopOf(e.From); l == g.LoopOf(e.To) {
		return l
	}
	return nil
}

// closeLoops finds each loop's body, and places its tail beside its head. A head
// starts a chain, since it decides when to take more input.
func closeLoops(g *StreamGraph) {
	for i := range g.Loops {
		l := &g.Loops[i]
		head, tail := &g.Nodes[l.Head], &g.Nodes[l.Tail]
		head.Chaining = max(head.Chaining, StartNewChain)
		head.CoLocationGroup = cmp.Or(head.CoLocationGroup, "loop "+head.Name)
		tail.Parallelism = head.Parallelism
		tail.SlotSharingGroup = head.SlotSharingGroup
		tail.CoLocationGroup = head.CoLocationGroup

		after := reach(l.Head, g.Edges, func(e Edge) (NodeID, NodeID) { return e.From, e.To })
		before := reach(l.Tail, g.Edges, func(e Edge) (NodeID, NodeID) { return e.To, e.From })
		l.Body = nil
		for id := range NodeID(len(g.Nodes)) {
			if after[id] && before[id] {
				l.Body = append(l.Body, id)
			}
		}
	}
}

// reach returns start, and all that the links lead to from there.
func reach[N comparable, L any](start N, links []L, ends func(L) (from, to N)) map[N]bool {
	reached := map[N]bool{start: true}
	for grown := true; grown; {
		grown = false
		for _, link := range links {
			if from, to := ends(link); reached[from] && !reached[to] {
				reached[to] = true
				grown = true
			}
		}
	}
	return reached
}

// checkLoops refuses what would keep a loop from knowing which records are in it.
func checkLoops(job *JobGraph) (m mistakes) {
	g := job.Stream
	for i := range g.Loops {
		l := &g.Loops[i]
		loop := fmt.Sprintf("loop %q", g.Nodes[l.Head].Name)
		switch {
		case len(l.Body) == 0:
			m.add(loop, "what it feeds back does not come from its own stream")
		case l.Timeout < 0:
			m.add(loop, "its timeout is %v; it cannot be negative", l.Timeout)
		case l.Timeout > 0 && job.Staged:
			m.add(loop, "it has a timeout, but a staged job ends with its input")
		}
		for _, id := range l.Body {
			if other := g.LoopOf(id); other != l {
				m.add(loop, "it overlaps loop %q; loops can only follow each other", g.Nodes[other.Head].Name)
				break
			}
			if g.Nodes[id].SetsTimers {
				m.add(loop, "%s has timers or windows, which could feed records back after the loop has ended; put it before or after the loop", g.label(id))
			}
		}
		for _, e := range g.Edges {
			switch {
			case e.To == l.Head || !slices.Contains(l.Body, e.To):
			case !slices.Contains(l.Body, e.From):
				m.add(loop, "%s enters it from outside; add that stream to the loop's input instead", g.edgeLabel(e))
			case e.Shuffle == Blocking:
				m.add(loop, "%s is blocking, so each end would wait for the other", g.edgeLabel(e))
			case e.Partitioner == Rescale:
				m.add(loop, "%s rescales, so a barrier could come round without having set out; rebalance instead", g.edgeLabel(e))
			}
		}
	}
	return m
}
