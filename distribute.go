package weir

import (
	"errors"
	"fmt"

	"github.com/weir/weir/graph"
	"github.com/weir/weir/internal/execution/launch"
	"github.com/weir/weir/internal/task/operator"
)

func init() {
	launch.Distribute = func(job launch.Job, d launch.Distribution) (launch.Spec, error) {
		j := job.(*Job)
		j.distribution = &d
		spec, err := j.spec()
		// A worker is not told the job's parallelism, and a forward edge may be valid only if that
		// equals an operator's own. So each of those is tried.
		for i := 0; err != nil && j.ceiling == 0 && i < len(j.nodes); i++ {
			if p := j.nodes[i].Parallelism; p > 1 {
				if _, _, mistake := j.compile(p); mistake == nil {
					j.cfg.Parallelism = p
					return j.spec()
				}
			}
		}
		return spec, err
	}
}

// checkDistributed finds what works only within one process.
func (j *Job) checkDistributed(plan *graph.JobGraph, program *operator.Program) error {
	if j.distribution == nil {
		return nil
	}
	var errs []error
	if j.cfg.Storage == nil {
		errs = append(errs, errors.New("a cluster needs a checkpoint folder that all its processes share, such as s3://bucket/prefix"))
	}
	nodes := plan.Stream.Nodes
	for id, n := range j.nodes {
		if n.embedded {
			errs = append(errs, fmt.Errorf("operator %q: an inbox takes records from its own process, so it cannot run in a cluster", nodes[id].Name))
		}
	}
	for id, e := range plan.Stream.Edges {
		// A chain comes apart when the job's parallelism changes, if only one end follows that.
		if plan.VertexOf(e.From) == plan.VertexOf(e.To) && j.nodes[e.From].Parallelism == j.nodes[e.To].Parallelism {
			continue
		}
		if _, cause := program.Codec(graph.EdgeID(id)); cause != nil {
			errs = append(errs, fmt.Errorf("operator %q: in a cluster its input from %q crosses a network: %w", nodes[e.To].Name, nodes[e.From].Name, cause))
		}
	}
	return errors.Join(errs...)
}
