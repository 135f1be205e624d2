package main

import (
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weir/weir/savepoint"
)

func listCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "list PATH",
		Short:   "List the savepoints or checkpoints in a folder",
		Long:    "List the savepoints or checkpoints in a folder, oldest first. The exit code is 1 if\none of them cannot be read.",
		Example: "  weir savepoint list savepoints\n  weir savepoint list state --json | jq -r '.[-1].path'",
		Args:    cobra.ExactArgs(1),
		RunE: work(func(ctx context.Context, args []string) error {
			list, err := savepoint.List(ctx, args[0], schemes()...)
			if err != nil {
				return err
			}
			errs := []error{show(list, asJSON, describeList)}
			for _, s := range list {
				if s.Error != "" {
					errs = append(errs, errors.New(s.Error))
				}
			}
			return errors.Join(errs...)
		}),
	}
	jsonFlag(cmd, &asJSON)
	return cmd
}

func describeList(p *page, list []savepoint.Summary) {
	p.row("CREATED", "JOB", "KIND", "CHECKPOINT", "SIZE", "PATH")
	for _, s := range list {
		if s.Error != "" {
			p.row("-", "-", "unreadable", "-", "-", s.Path)
		} else {
			p.row(moment(s.Created), s.Job, kind(s), s.Checkpoint, size(s.Bytes), s.Path)
		}
	}
}

func kind(s savepoint.Summary) string {
	words := []string{s.Kind}
	if s.Edited {
		words = append(words, "edited")
	}
	if s.Terminal {
		words = append(words, "finished")
	}
	return strings.Join(words, ", ")
}
