package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/weir/weir/savepoint"
)

func disposeCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "dispose PATH",
		Short: "Delete a savepoint",
		Long: "Delete the files that a savepoint's metadata names, and then its folder. Checkpoints\n" +
			"are refused, and other files in the folder are left.",
		Example: "  weir savepoint dispose savepoints/before-upgrade",
		Args:    cobra.ExactArgs(1),
		RunE:    work(func(ctx context.Context, args []string) error { return savepoint.Dispose(ctx, args[0], schemes()...) }),
	}
}
