package slots

import (
	"github.com/weir/weir/graph"
	"github.com/weir/weir/internal/execution/topology"
)

// Homes name the worker of a cluster that each subtask of a keyed node last ran in, because it
// may still have the subtask's files. They outlast restarts and rescales.
type Homes map[graph.NodeID][]string

// note records where a task starts.
func (h Homes) note(g *topology.Graph, task int, worker string) {
	v := g.JobVertex(task)
	if h == nil || g.MemoryWeight(*v) == 0 {
		return
	}
	if len(h[v.Nodes[0]]) != v.Parallelism {
		h[v.Nodes[0]] = make([]string, v.Parallelism)
	}
	h[v.Nodes[0]][g.Vertices[task].Subtask] = worker
}

// of returns the worker that had the middle of a task's keys, at whatever parallelism.
func (h Homes) of(g *topology.Graph, task int) string {
	v := g.JobVertex(task)
	before := h[v.Nodes[0]]
	if len(before) == 0 {
		return ""
	}
	return before[(2*g.Vertices[task].Subtask+1)*len(before)/(2*v.Parallelism)]
}

// placeAtHome gives bundles a slot where their state was, as far as there is room.
func (p *pool) placeAtHome(bundles []*bundle) {
	if len(p.homes) == 0 {
		return
	}
	byName := map[string]int{}
	for w, worker := range p.workers {
		byName[worker.Name] = w // If one has joined again, the last counts.
	}
	for _, b := range bundles {
		for _, task := range b.tasks {
			if w, ok := byName[p.homes.of(p.Graph, task)]; ok && b.slot == nil && p.spare(w) > 0 && fits(b.least, p.capacity(w)) {
				p.take(b, w)
			}
		}
	}
}
