package control

import (
	"github.com/weir/weir"
	"github.com/weir/weir/execution"
	"github.com/weir/weir/internal/control/api"
	"github.com/weir/weir/internal/control/plan"
)

// planOf describes the graph that runs now. A subtask that has no slot is not placed.
func planOf(job *weir.Handle, layer string) plan.Plan {
	p := plan.New(job.Metrics().Graph, layer)
	if layer != "physical" {
		return p
	}
	// Attempts are matched by name, since during a rescale they may be those of another graph.
	type task struct {
		vertex  string
		subtask int
	}
	attempts := map[task]execution.Attempt{}
	for _, a := range job.Status().Attempts {
		attempts[task{a.Vertex, a.Subtask}] = a
	}
	for i, n := range p.Nodes {
		if a := attempts[task{n.Name, *n.Subtask}]; a.Worker != "" {
			p.Nodes[i].Worker = a.Worker
			p.Nodes[i].Slot = &a.Slot
		}
	}
	return p
}

func statesOf(job *weir.Handle) api.States {
	out := api.States{Queryable: []api.State{}}
	for _, n := range job.Metrics().Graph.Job.Stream.Nodes {
		for _, state := range n.Queryable {
			out.Queryable = append(out.Queryable, api.State{Operator: n.Name, State: state})
		}
	}
	return out
}
