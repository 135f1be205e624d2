// Package role lets package cluster add the leader's and the worker's commands to package cli.
// Through it, cli does not link cluster, and neither has to export anything to the other.
package role

import (
	"context"
	"log/slog"

	"github.com/spf13/pflag"

	"github.com/weir/weir"
)

// New returns the roles with their flags unset. It is nil unless package cluster is linked.
var New func() (Leader, Worker)

// A Process is a job as its command line has built it.
type Process struct {
	Job *weir.Job
	// Flags holds the values of the job's own flags, by name.
	Flags  map[string]string
	Logger *slog.Logger
}

// A Leader makes a job run its tasks in workers.
type Leader interface {
	Declare(*pflag.FlagSet)
	// Check finds the mistakes in the flags, and in the job, without any I/O on a network.
	Check(Process) error
	// Prepare is called before the job starts. Call end once the job has ended.
	Prepare(Process) (end func(finished bool), err error)
}

// A Worker runs tasks.
type Worker interface {
	Declare(*pflag.FlagSet)
	Check(Process) error
	// Run returns when the job has finished, or after ctx has ended.
	Run(context.Context, Process) error
}
