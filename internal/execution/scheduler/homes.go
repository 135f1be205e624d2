package scheduler

import "github.com/weir/weir/graph"

// homes name the worker that each subtask of a keyed node last ran in, which may still
// have its files. They are nil within one process, whose workers share those.
type homes map[graph.NodeID][]string

// note records where a task starts.
func (h homes) note(g *topology, task int, worker string) {
	v := g.jobVertex(task)
	if h == nil || g.weight(*v) == 0 {
		return
	}
	if len(h[v.Nodes[0]]) != v.Parallelism {
		h[v.Nodes[0]] = make([]string, v.Parallelism)
	}
	h[v.Nodes[0]][g.Vertices[task].Subtask] = worker
}

// of returns the worker that had the middle of a task's keys, at whatever parallelism.
func (h homes) of(g *topology, task int) string {
	v := g.jobVertex(task)
	before := h[v.Nodes[0]]
	if len(before) == 0 {
		return ""
	}
	return before[(2*g.Vertices[task].Subtask+1)*len(before)/(2*v.Parallelism)]
}

// sendHome gives bundles a slot where their state was, as far as there is room.
func (p *slotPool) sendHome(bundles []*bundle) {
	if len(p.homes) == 0 {
		return
	}
	byName := map[string]int{}
	for w, worker := range p.workers {
		byName[worker.Name] = w // the last, if one has joined again
	}
	for _, b := range bundles {
		for _, task := range b.tasks {
			if w, ok := byName[p.homes.of(p.topology, task)]; ok && b.slot == nil && p.spare(w) > 0 && fits(b.least, p.capacity(w)) {
				p.take(b, w)
			}
		}
	}
}
