package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/weir/weir"
)

// dryRun prints what a start would do, and fails if it would be refused.
func dryRun(ctx context.Context, job *weir.Job, out io.Writer) error {
	report, refusal := job.DryRun(ctx)
	var b strings.Builder
	if report.From != "" {
		fmt.Fprintf(&b, "from %s\n", printable(report.From))
	} else if refusal == nil {
		b.WriteString("there is no checkpoint to resume\n")
	}
	if len(report.States) > 0 {
		b.WriteString("\n" + fates(report.States) + "\n")
	}
	for _, note := range report.Notes {
		b.WriteString(printable(note) + "\n")
	}
	if report.Rewinds {
		b.WriteString("this rewinds: output committed since then would be repeated\n")
	}
	if refusal == nil {
		b.WriteString("sources and sinks were not opened, so their own checks are still to come\nthe start would go ahead\n")
	}
	if _, err := io.WriteString(out, b.String()); cmp.Or(refusal, err) != nil {
		return failure{cmp.Or(refusal, err)}
	}
	return nil
}

func fates(states []weir.RestoredState) string {
	var b strings.Builder
	table := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "OPERATOR\tSTATE\tFATE")
	for _, s := range states {
		fate := string(s.Fate)
		if fate == "empty" {
			fate = "starts empty"
		}
		if len(s.Details) > 0 {
			fate += ": " + strings.Join(s.Details, "; ")
		}
		fmt.Fprintf(table, "%s\t%s\t%s\n", printable(s.Operator), printable(cmp.Or(s.State, "(all)")), printable(fate))
	}
	_ = table.Flush() // Writing to a Builder does not fail.
	return b.String()
}
