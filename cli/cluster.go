package cli

import (
	"cmp"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/cluster/role"
)

// clusterCommands returns the commands "coordinator" and "worker", if package cluster is linked.
func (a App) clusterCommands(s *settings) ([]*cobra.Command, error) {
	if role.New == nil {
		return nil, nil
	}
	leads, works := role.New()
	leader := &cobra.Command{
		Use:   "coordinator [SAVEPOINT]",
		Short: "Lead a cluster, and run the job in the workers that join",
		Long: "Do as run does, or with a savepoint as restore does, but leave the tasks to workers. The job\n" +
			"rescales to their slots; --parallelism is the most that it uses.",
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) > 1 || len(args) == 1 && args[0] == "" {
				return fmt.Errorf("coordinator takes the path of at most one savepoint\nsee '%s --help'", cmd.CommandPath())
			} else if len(args) == 1 {
				s.cfg.Restore.Path = args[0]
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, _ []string) error { return a.run(cmd, s, leads) },
	}
	s.declareRewind(leader.Flags())
	worker := &cobra.Command{
		Use:   "worker",
		Short: "Run tasks for a cluster's leader",
		Long: "Run tasks for whichever process leads, until the job has finished. The job's own flags must\n" +
			"be the leader's. SIGINT or SIGTERM has the job take a checkpoint and move the tasks elsewhere.",
		RunE: func(cmd *cobra.Command, _ []string) error { return a.work(cmd, s, works) },
	}
	leading, working := newFlagSet(), newFlagSet()
	leads.Declare(leading)
	works.Declare(working)
	// The other settings reach a worker with its tasks.
	for _, name := range []string{"param", "backend", "checkpoint-dir"} {
		working.AddFlag(cmp.Or(s.planFlags.Lookup(name), s.runFlags.Lookup(name)))
	}
	return []*cobra.Command{leader, worker}, cmp.Or(
		addFlags(leader, s.own, leading, s.planFlags, s.runFlags),
		addFlags(worker, s.own, working),
	)
}

func (s *settings) process(job *weir.Job, c *console) role.Process {
	p := role.Process{Job: job, Flags: map[string]string{}, Logger: cmp.Or(s.cfg.Logger, c.logger())}
	s.own.VisitAll(func(f *pflag.Flag) { p.Flags[f.Name] = f.Value.String() })
	return p
}

func (a App) work(cmd *cobra.Command, s *settings, worker role.Worker) error {
	if err := checkRequired(cmd, a.Required); err != nil {
		return err
	}
	c := newConsole(cmd.ErrOrStderr())
	job, err := a.job(s, c)
	if err != nil {
		return err
	}
	p := s.process(job, c)
	if err := worker.Check(p); err != nil {
		return err
	}
	if err := worker.Run(cmd.Context(), p); err != nil {
		return failure{err}
	}
	return nil
}
