package cli

import (
	"io"

	"github.com/spf13/cobra"
)

func (a App) planCommand(s *settings) *cobra.Command {
	formats := map[string]func(plan) string{"text": plan.text, "json": plan.json, "dot": plan.dot}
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
	cmd.Flags().Var(oneOf(&layer, "stream", "job", "execution", "physical"), "layer", "which graph to print")
	cmd.Flags().Var(oneOf(&format, "text", "json", "dot"), "format", "how to print it")
	return cmd
}
