package deployment

import (
	"github.com/weir/weir/graph"
	"github.com/weir/weir/internal/checkpoint/snapshot"
)

type counts = map[graph.NodeID]snapshot.Counts

// A tally is what one subtask has counted in a run. An attempt counts from zero, and a restart
// forgets what it had counted since the last checkpoint.
type tally struct {
	// carried is from earlier attempts, up to the checkpoint that this one has resumed.
	carried counts
	// current is from this attempt.
	current counts
	// saved is from all attempts, up to the newest complete checkpoint.
	saved counts
}

// report takes the counts of the attempt. Newer ones may have arrived before them.
func (t *tally) report(c counts) {
	for node, n := range c {
		t.current[node] = t.current[node].Max(n)
	}
}

// rewind begins an attempt.
func (t *tally) rewind() {
	t.carried = t.saved
	t.current = counts{}
}

func countsOf(parts map[graph.NodeID]snapshot.Part) counts {
	c := make(counts, len(parts))
	for node, part := range parts {
		c[node] = part.Counts
	}
	return c
}

// Acknowledged takes the counts in a task's part of a checkpoint.
func (d *Tasks) Acknowledged(task int, parts map[graph.NodeID]snapshot.Part) {
	d.tasks[task].counts.report(countsOf(parts))
}

// Completed takes a task's part of a checkpoint that is now complete.
func (d *Tasks) Completed(task int, parts map[graph.NodeID]snapshot.Part) {
	t := &d.tasks[task].counts
	t.saved = countsOf(parts)
	for node, n := range t.carried {
		t.saved[node] = t.saved[node].Plus(n)
	}
}

// Carried returns what the task's earlier attempts in this run have counted for one of its nodes.
func (d *Tasks) Carried(task int, node graph.NodeID) snapshot.Counts {
	return d.tasks[task].counts.carried[node]
}

// AddCounts adds all that has been counted in this run to totals, which is by node.
func (d *Tasks) AddCounts(totals []snapshot.Counts) {
	for i, t := range d.tasks {
		for _, node := range d.cfg.Graph.JobVertex(i).Nodes {
			totals[node] = totals[node].Plus(t.counts.carried[node]).Plus(t.counts.current[node])
		}
	}
}
