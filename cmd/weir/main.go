// Weir reads and edits savepoints, and controls running jobs, without any of a
// job's code. See docs/cli.md.
package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/weir/weir/storage"
	"github.com/weir/weir/storage/s3"
)

// These are the exit codes other than 0. The last two are what shells report for
// SIGINT and SIGPIPE.
const (
	exitFailed      = 1
	exitUsage       = 2
	exitInterrupted = 130
	exitBrokenPipe  = 141
)

// An exit is an error with a code of its own. Without a cause it prints nothing.
type exit struct {
	code  int
	cause error
}

func (e exit) Error() string { return fmt.Sprint(e.cause) }
func (e exit) Unwrap() error { return e.cause }

func main() { os.Exit(run()) }

func run() int {
	// A signal or a closed pipe only ends the work, which then removes its
	// temporary files. A second signal kills the process.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	context.AfterFunc(ctx, stop)
	signal.Ignore(syscall.SIGPIPE)

	cmd, err := rootCommand().ExecuteContextC(ctx)
	e, wasRun := errors.AsType[exit](err)
	switch {
	case err == nil:
		return 0
	case ctx.Err() != nil:
		e = exit{exitInterrupted, errors.New("interrupted")}
	case errors.Is(err, syscall.EPIPE) && errors.As(err, new(*fs.PathError)):
		e = exit{code: exitBrokenPipe}
	case !wasRun:
		e = exit{exitUsage, fmt.Errorf("%w\nsee '%s --help'", err, cmd.CommandPath())}
	}
	if e.cause != nil {
		lines := strings.Split(e.Error(), "\n")
		for i := range lines {
			lines[i] = harmless(strings.ReplaceAll(lines[i], "\t", "  "))
		}
		fmt.Fprintln(os.Stderr, "weir:", strings.Join(lines, "\n"))
	}
	return e.code
}

func rootCommand() *cobra.Command {
	savepoint := &cobra.Command{
		Use:   "savepoint",
		Short: "Take, read and change savepoints",
		Long: "Take, read and change savepoints. Commands that read one also take a retained\n" +
			"checkpoint's file, or a job's checkpoint folder for the newest in it. Any path may be\n" +
			"s3://bucket/prefix, with the usual AWS settings.",
		// Without these, cobra answers a misspelt command with help and success.
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	savepoint.AddCommand(triggerCommand(), listCommand(), inspectCommand(), verifyCommand(),
		disposeCommand(), dumpCommand(), diffCommand(), editCommand())
	root := &cobra.Command{
		Use:   "weir",
		Short: "Read and edit savepoints, and control running jobs",
		Example: `  weir status --job 127.0.0.1:8081
  path=$(weir savepoint trigger --job 127.0.0.1:8081 --stop)
  weir savepoint inspect "$path"`,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.AddCommand(savepoint, restoreCommand(), statusCommand(), checkpointsCommand(), cancelCommand(), rescaleCommand(), queryCommand(), uiCommand(), versionCommand())
	return root
}

// schemes returns the URL schemes that are accepted in place of a path.
func schemes() []storage.Scheme { return []storage.Scheme{s3.New(s3.Options{})} }

// work marks the errors of a command's body, to tell them from cobra's, which are
// mistakes in the command line.
func work(body func(ctx context.Context, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		err := body(cmd.Context(), args)
		if err == nil || errors.As(err, new(exit)) {
			return err
		}
		return exit{exitFailed, err}
	}
}

// required refuses an empty value too, which is most often a shell variable that
// was not set.
func required(flag, value string) error {
	if value == "" {
		return fmt.Errorf("missing --%s", flag)
	}
	return nil
}
