package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/weir/weir/savepoint"
)

func editCommand() *cobra.Command {
	var out string
	var s script
	cmd := &cobra.Command{
		Use:   "edit PATH --out NEW [CHANGE...]",
		Short: "Write a changed copy of a savepoint",
		Long: "Write a changed copy of a savepoint. Changes may be repeated, and are made in the\n" +
			"order given. Those to \"the operator\" follow an --operator that names it. With no\n" +
			"change, this turns a checkpoint into a savepoint.",
		Example: `  weir savepoint edit old --out new --rename-operator sums=totals
  weir savepoint edit old --out new --operator totals --delete-key Oslo --drop-state seen
  weir savepoint dump old --key Oslo | sed s/Oslo/Bergen/ | weir savepoint edit old --out new --put -`,
		Args:    cobra.ExactArgs(1),
		PreRunE: func(*cobra.Command, []string) error { return cmp.Or(required("out", out), s.checkOperatorUsed()) },
		RunE:    work(func(ctx context.Context, args []string) error { return edit(ctx, args[0], out, s.changes) }),
	}
	cmd.Flags().SortFlags = false
	cmd.Flags().StringVar(&out, "out", "", "the `NEW` savepoint's folder, which must not exist (required)")
	s.declare(cmd.Flags())
	return cmd
}

func edit(ctx context.Context, path, out string, changes []change) (err error) {
	// Save would refuse too, but only after all the work.
	if _, err := os.Lstat(out); err == nil {
		return fmt.Errorf("%s exists already", out)
	}
	s, err := savepoint.Open(ctx, path, schemes()...)
	if err != nil {
		return err
	}
	p := newProgress()
	defer p.clear()
	s.Progress = p.counting("reading")
	e := savepoint.Edit(s)
	defer func() { err = errors.Join(err, e.Close()) }()
	for _, c := range changes {
		if err := c.apply(ctx, e); err != nil {
			return fmt.Errorf("%s: %w", c.flag, err)
		}
	}
	p.show("writing")
	return e.Save(ctx, out, schemes()...)
}
