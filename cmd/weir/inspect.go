package main

import (
	"context"
	"maps"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir/weir/savepoint"
)

func inspectCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "inspect PATH",
		Short:   "Describe a savepoint's operators, states and source positions",
		Example: "  weir savepoint inspect savepoints/before-upgrade\n  weir savepoint inspect state --json | jq '.operators[].keys'",
		Args:    cobra.ExactArgs(1),
		RunE: work(func(ctx context.Context, args []string) error {
			_, report, err := readAll(ctx, args[0], "reading", (*savepoint.Savepoint).Inspect)
			if err != nil {
				return err
			}
			return show(report, asJSON, describeReport)
		}),
	}
	jsonFlag(cmd, &asJSON)
	return cmd
}

func describeReport(p *page, r savepoint.Report) {
	p.field("job", r.Job)
	p.field("kind", kind(r.Summary))
	p.field("checkpoint", r.Checkpoint)
	p.field("created", moment(r.Created))
	p.field("size", size(r.Bytes))
	for _, name := range slices.Sorted(maps.Keys(r.Pinned)) {
		p.field("pinned", name+" "+strconv.Quote(r.Pinned[name]))
	}
	for _, op := range r.Operators {
		p.row()
		describeOperator(p, op)
	}
}

func describeOperator(p *page, op savepoint.OperatorReport) {
	p.row("operator " + op.Name + " (" + op.Kind + ")")
	p.field("  settings", op.Settings)
	if op.KeyType != "" {
		p.field("  key type", op.KeyType)
		p.field("  keys", number(op.Keys))
		p.field("  watermark", watermark(op.Watermark))
	}
	p.row()
	p.row("  STATE", "KIND", "KEYS", "ENTRIES", "SIZE", "TYPE")
	for _, s := range op.States {
		p.row("  "+s.Name, s.Kind, number(s.Keys), number(s.Entries), size(s.Bytes), s.Type)
	}
	if len(op.Largest) > 0 {
		p.row()
		p.row("  LARGEST KEYS", "SIZE")
	}
	for _, k := range op.Largest {
		p.row("  "+string(k.Key), size(k.Bytes))
	}
	if len(op.Splits) > 0 {
		p.row()
		p.row("  SPLIT", "DONE", "WATERMARK", "POSITION")
	}
	for _, s := range op.Splits {
		p.row("  "+s.ID, strconv.FormatBool(s.Done), watermark(s.Watermark), string(s.Position))
	}
}

func watermark(ms *int64) string {
	switch {
	case ms == nil:
		return "none"
	case *ms == math.MaxInt64:
		return "end of time"
	}
	return time.UnixMilli(*ms).UTC().Format(time.RFC3339Nano)
}
