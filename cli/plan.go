package cli

import (
	"io"

	"github.com/spf13/cobra"

	"github.com/weir/weir"
	"github.com/weir/weir/execution"
	"github.com/weir/weir/graph"
	"github.com/weir/weir/internal/control/plan"
)

func (a App) planCommand(s *settings) *cobra.Command {
	formats := map[string]func(plan.Plan) string{"text": planText, "json": planJSON, "dot": planDot}
	layer, format := "job", "text"
	cmd := &cobra.Command{
		Use:   "plan",
		Short: "Print the job's graph",
		Long: "Print the job as operators (stream), chains (job), subtasks (execution) or subtasks\n" +
			"in slots (physical). It reads and writes no files.",
		Example: "  " + a.Name + " plan --layer physical --parallelism 2 --format dot | dot -Tsvg >plan.svg",
		RunE: func(cmd *cobra.Command, _ []string) error {
			job, err := a.job(s, newConsole(cmd.ErrOrStderr()))
			if err != nil {
				return err
			}
			p, err := newPlan(job, layer)
			if err != nil {
				return err
			}
			if _, err := io.WriteString(cmd.OutOrStdout(), formats[format](p)); err != nil {
				return failure{err}
			}
			return nil
		},
	}
	cmd.Flags().Var(oneOf(&layer, plan.Layers...), "layer", "which graph to print")
	cmd.Flags().Var(oneOf(&format, "text", "json", "dot"), "format", "how to print it")
	return cmd
}

// newPlan describes one layer of a job. For the physical layer, it places the tasks as a start would.
func newPlan(job *weir.Job, layer string) (plan.Plan, error) {
	g, err := job.Plan()
	if err != nil {
		return plan.Plan{}, err
	}
	p := plan.New(execution.NewGraph(g), layer)
	if layer != "physical" {
		return p, nil
	}
	placements, err := job.Placement()
	for i, at := range placements {
		n := &p.Nodes[i]
		n.Worker = at.Worker
		n.Slot = new(at.Slot)
		n.StateMemory = at.StateMemory
		if p.Schedule == graph.LazyFromSources {
			n.Stage = new(at.Stage)
		}
	}
	return p, err
}
