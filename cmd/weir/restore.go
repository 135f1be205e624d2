package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/weir/weir/savepoint"
)

func restoreCommand() *cobra.Command {
	var dir string
	var rewind bool
	cmd := &cobra.Command{
		Use:   "restore SAVEPOINT --checkpoint-dir DIR",
		Short: "Have a job's next run start from a savepoint",
		Long: "Copy a savepoint into the checkpoint folder of a job that is not running, so that its\n" +
			"next plain run starts from it. Newer checkpoints that descend from it are kept, and\n" +
			"others are refused, unless --rewind is given.",
		Example: "  weir restore savepoints/before-upgrade --checkpoint-dir state",
		Args:    cobra.ExactArgs(1),
		PreRunE: func(*cobra.Command, []string) error { return required("checkpoint-dir", dir) },
		RunE: work(func(ctx context.Context, args []string) error {
			p := newProgress()
			p.show("copying")
			installed, err := savepoint.Install(ctx, args[0], dir, rewind, schemes()...)
			p.clear()
			switch {
			case err != nil:
				return err
			case !installed && rewind:
				note("%s has gone back to %s already; the next run resumes its newest checkpoint", dir, args[0])
			case !installed:
				note("%s descends from %s already; the next run resumes its newest checkpoint, and going back takes --rewind", dir, args[0])
			case rewind:
				note("the next run on %s starts from %s, and repeats the output committed since then", dir, args[0])
			default:
				note("the next run on %s starts from %s", dir, args[0])
			}
			return nil
		}),
	}
	cmd.Flags().StringVar(&dir, "checkpoint-dir", "", "the job's checkpoint folder, `DIR` (required)")
	cmd.Flags().BoolVar(&rewind, "rewind", false, "go back in spite of newer checkpoints, and repeat the output since")
	_ = cmd.MarkFlagDirname("checkpoint-dir") // This fails only for a flag that is not declared.
	return cmd
}
