// Package cli gives a job's binary the commands run, restore and plan. Package cluster
// adds two more.
//
//	func main() {
//		var input string
//		cli.Main(cli.App{
//			Name:     "card-limits",
//			Flags:    func(f *pflag.FlagSet) { f.StringVar(&input, "input", "", "folder of payments") },
//			Required: []string{"input"},
//			Build: func(job *weir.Job) error {
//				payments := weir.From(job, "payments", file.JSONLines[Payment](input))
//				...
//			},
//		})
//	}
//
// Every flag can also be set in the environment: --checkpoint-dir as
// WEIR_CHECKPOINT_DIR. docs/cli.md lists the flags.
package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/weir/weir"
)

// An App is a job as a program.
type App struct {
	// Name names both the command and the job.
	Name string
	// Short and Example go into the help.
	Short, Example string
	// Config holds the settings that have no flag, and the defaults of the others.
	Config weir.Config
	// Flags declares the job's own flags.
	Flags func(*pflag.FlagSet)
	// Required names the flags without which the job cannot run. A plan
	// does not ask for them.
	Required []string
	// Build adds the operators, once the flags are parsed. It should do no I/O,
	// since it also runs for a plan.
	Build func(*weir.Job) error
	// Hints are printed below a failure that wraps their error. They let a
	// program name the flag that cures an error of a library.
	Hints map[error]string
}

// These are the exit codes other than 0.
const (
	exitFailed = 1
	exitUsage  = 2
	exitSignal = 128 // The signal's number is added, as shells do.
)

// Main runs the process's command line, and exits. SIGINT or SIGTERM stops a
// running job with a last checkpoint; a second signal exits at once.
func Main(app App) {
	ctx, stop := context.WithCancel(context.Background())
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		<-signals
		stop()
		number, _ := (<-signals).(syscall.Signal)
		os.Exit(exitSignal + int(number))
	}()
	os.Exit(app.Execute(ctx, os.Args[1:], os.Stdout, os.Stderr))
}

// Execute is [Main] without signals or an exit. The end of ctx stops the job.
// It returns 0 if the job finished or was stopped, 1 if it failed or a dry run was
// refused, and 2 for a mistake in the command line or in the job's definition.
func (a App) Execute(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	root, err := a.command()
	if err == nil {
		root.SetArgs(append([]string{}, args...)) // cobra takes nil to mean os.Args
		root.SetOut(stdout)
		root.SetErr(stderr)
		var cmd *cobra.Command
		cmd, err = root.ExecuteContextC(ctx)
		if err != nil && cmd == root {
			err = commandMissing(root, args, err)
		}
	}
	if err == nil {
		return 0
	}
	fmt.Fprintf(stderr, "%s: %v\n", a.Name, err)
	for cause, hint := range a.Hints {
		if errors.Is(err, cause) {
			fmt.Fprintln(stderr, hint)
		}
	}
	if errors.As(err, new(failure)) {
		return exitFailed
	}
	return exitUsage
}

// commandMissing explains a command line that has none of the commands.
func commandMissing(root *cobra.Command, args []string, err error) error {
	hint := fmt.Sprintf("use '%s run FLAGS', or from a savepoint '%[1]s restore SAVEPOINT FLAGS'", root.Name())
	if len(args) > 0 && strings.HasPrefix(args[0], "-") {
		// cobra would call a flag of run unknown, or take its value for a command.
		return fmt.Errorf("a command must come first: %s\nsee '%s --help'", hint, root.Name())
	}
	return fmt.Errorf("%s\n%s", strings.TrimSpace(err.Error()), hint)
}

// A failure is an error of a command that was given correctly.
type failure struct{ error }

func (f failure) Unwrap() error { return f.error }

func (a App) command() (*cobra.Command, error) {
	if a.Name == "" || a.Build == nil {
		return nil, errors.New("a cli.App needs a Name and a Build function")
	}
	own := newFlagSet()
	if a.Flags != nil {
		a.Flags(own)
	}
	for _, name := range a.Required {
		f := own.Lookup(name)
		if f == nil {
			return nil, fmt.Errorf("the required flag --%s is not declared", name)
		}
		f.Usage += " (required)"
	}

	root := &cobra.Command{Use: a.Name, Short: a.Short, Example: a.Example, SilenceErrors: true, SilenceUsage: true}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w\nsee '%s --help'", err, cmd.CommandPath())
	})
	s := newSettings(a.Config, own)
	run := a.runCommand(s)
	restore := a.restoreCommand(s)
	plan := a.planCommand(s)
	roles, err := a.clusterCommands(s)
	if err := cmp.Or(
		addFlags(run, own, s.planFlags, s.runFlags),
		addFlags(restore, own, s.planFlags, s.runFlags),
		addFlags(plan, own, s.planFlags),
		err,
	); err != nil {
		return nil, err
	}
	for _, cmd := range append([]*cobra.Command{run, restore, plan}, roles...) {
		cmd.Long += "\n\nEvery flag can also be set in the environment: --max-parallelism as WEIR_MAX_PARALLELISM."
		if cmd.Args == nil {
			cmd.Args = cobra.NoArgs
		}
		cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
			// Only flags on the command line count as given, since a variable may be meant for another command.
			var given []string
			cmd.Flags().Visit(func(f *pflag.Flag) { given = append(given, f.Name) })
			if err := readEnvironment(cmd.Flags()); err != nil || cmd == plan {
				return err
			}
			return s.listener.checkNeeded(given)
		}
		root.AddCommand(cmd)
	}
	return root, nil
}

// job builds the job that the flags describe.
func (a App) job(s *settings, c *console) (*weir.Job, error) {
	cfg, err := s.config()
	if err != nil {
		return nil, err
	}
	if cfg.Logger == nil {
		cfg.Logger = c.logger()
	}
	job := weir.NewJob(a.Name, cfg)
	return job, a.Build(job)
}
