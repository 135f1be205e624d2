package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/weir/weir/savepoint"
)

type verified struct {
	savepoint.Summary
	Entries int64 `json:"entries"`
}

func verifyCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "verify PATH",
		Short:   "Check a savepoint against its checksums and schemas",
		Example: "  weir savepoint verify /backup/before-upgrade",
		Args:    cobra.ExactArgs(1),
		RunE: work(func(ctx context.Context, args []string) error {
			summary, n, err := readAll(ctx, args[0], "verifying", (*savepoint.Savepoint).Verify)
			if err != nil {
				return err
			}
			return show(verified{summary, n}, asJSON, func(p *page, v verified) {
				p.row(v.Path + " is whole: " + entries(v.Entries) + ", " + size(v.Bytes))
			})
		}),
	}
	jsonFlag(cmd, &asJSON)
	return cmd
}
