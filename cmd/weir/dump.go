package main

import (
	"context"
	"os"

	"github.com/spf13/cobra"

	"github.com/weir/weir/savepoint"
)

func dumpCommand() *cobra.Command {
	var filter savepoint.Filter
	cmd := &cobra.Command{
		Use:   "dump PATH",
		Short: "Print a savepoint's state as JSON Lines",
		Long:  "Print a savepoint's state as JSON Lines, in no particular order. 'edit --put' reads\nthem back.",
		Example: `  weir savepoint dump savepoints/before-upgrade >state.jsonl
  weir savepoint dump state --operator totals --key Oslo`,
		Args: cobra.ExactArgs(1),
		RunE: work(func(ctx context.Context, args []string) error {
			s, err := savepoint.Open(ctx, args[0], schemes()...)
			if err != nil {
				return err
			}
			if p := newProgress(); isRegular(os.Stdout) {
				defer p.clear()
				s.Progress = p.counting("reading")
			}
			return s.Dump(ctx, os.Stdout, filter)
		}),
	}
	cmd.Flags().StringVar(&filter.Operator, "operator", "", "only the operator with this `NAME`")
	cmd.Flags().StringVar(&filter.State, "state", "", "only the states with this `NAME`")
	cmd.Flags().Func("key", "only this `KEY`, in JSON; a string needs no quotes", func(key string) error {
		filter.Key = &key
		return nil
	})
	cmd.Flags().Bool("json", false, "changes nothing: a dump is always JSON Lines")
	return cmd
}

// isRegular reports whether f is a regular file. With a terminal or a pipe, a progress
// line would get mixed up with the output.
func isRegular(f *os.File) bool {
	info, err := f.Stat()
	return err == nil && info.Mode().IsRegular()
}
