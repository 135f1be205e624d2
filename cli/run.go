package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir/weir"
	"github.com/weir/weir/execution"
	"github.com/weir/weir/internal/cluster/role"
)

func (a App) runCommand(s *settings) *cobra.Command {
	return &cobra.Command{
		Use:   "run",
		Short: "Run the job, or resume it",
		Long: "Run the job until its input ends. With --checkpoint-dir, the same command resumes it\n" +
			"after a stop or a crash. SIGINT or SIGTERM stops it with a last checkpoint.",
		Example: a.Example,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 {
				return fmt.Errorf("run takes only flags, not %q\nto start from a savepoint, use '%s restore SAVEPOINT FLAGS'", args[0], a.Name)
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, _ []string) error { return a.run(cmd, s, nil) },
	}
}

func (a App) restoreCommand(s *settings) *cobra.Command {
	cmd := a.runCommand(s)
	cmd.Use = "restore SAVEPOINT"
	cmd.Short = "Run the job from a savepoint or a retained checkpoint"
	cmd.Example = "  " + a.Name + " restore savepoints/before-upgrade --checkpoint-dir state --dry-run"
	cmd.Long = "Run the job from a savepoint or a retained checkpoint. After a crash, the same command\n" +
		"resumes the newer checkpoints that descend from it."
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if len(args) != 1 || args[0] == "" {
			return fmt.Errorf("restore takes the path of one savepoint\nsee '%s --help'", cmd.CommandPath())
		}
		s.cfg.Restore.Path = args[0]
		return nil
	}
	s.declareRewind(cmd.Flags())
	return cmd
}

// run runs the job. Its tasks run in this process if leader is nil, and otherwise in workers.
func (a App) run(cmd *cobra.Command, s *settings, leader role.Leader) error {
	if err := checkRequired(cmd, a.Required); err != nil {
		return err
	}
	ctx, c := cmd.Context(), newConsole(cmd.ErrOrStderr())
	job, err := a.job(s, c)
	if err != nil {
		return err
	}
	// Start would report these mistakes too, but they have an exit code of their own.
	p := s.process(job, c)
	if leader != nil {
		err = leader.Check(p)
	} else {
		_, err = job.Plan()
	}
	if err != nil {
		return err
	}
	if err := s.listener.load(p.Logger); err != nil {
		return err
	}
	if s.dryRun {
		return dryRun(ctx, job, cmd.OutOrStdout())
	}

	began, end := time.Now(), func(bool) {}
	if leader != nil {
		end, err = leader.Prepare(p)
		if err != nil {
			return failure{err}
		}
	}
	h, served, err := s.listener.start(ctx, job, c)
	if err != nil {
		end(false)
		return failure{err}
	}
	watch(ctx, h, c)
	end(h.Status().State == execution.Finished)
	<-served
	if err := h.Wait(); err != nil {
		return failure{err}
	}
	fmt.Fprint(c, summary(h.Status(), time.Since(began), s.cfg.CheckpointDir != "" || s.cfg.Storage != nil))
	return nil
}

// watch keeps the user informed until the job has ended.
func watch(ctx context.Context, h *weir.Handle, c *console) {
	defer c.show("")
	ticker := time.NewTicker(250 * time.Millisecond)
	defer ticker.Stop()
	var meter meter
	stopping := ctx.Done()
	for {
		select {
		case <-h.Done():
			return
		case <-stopping:
			stopping = nil
			fmt.Fprintln(c, "stopping with a last checkpoint; a second signal exits at once")
		case now := <-ticker.C:
			c.show(meter.progress(h.Status(), now))
		}
	}
}
