// Package role is how package cluster gives package cli two more commands, without cli
// linking it or either exporting anything.
package role

import (
	"context"
	"log/slog"

	"github.com/spf13/pflag"

	"github.com/weir/weir"
)

// New returns the roles with their flags unset. It is nil unless package cluster is linked.
var New func() (Coordinator, Worker)

// A Process is a job as its command line has built it.
type Process struct {
	Job *weir.Job
	// Flags are the values of the job's own.
	Flags  map[string]string
	Logger *slog.Logger
}

// A Coordinator makes a job run its tasks in workers.
type Coordinator interface {
	Declare(*pflag.FlagSet)
	// Check finds the mistakes in the flags, and in the job, without any I/O on a network.
	Check(Process) error
	// Prepare comes before the job's start, and end after its end.
	Prepare(Process) (end func(finished bool), err error)
}

// A Worker runs tasks.
type Worker interface {
	Declare(*pflag.FlagSet)
	Check(Process) error
	// Run returns when the job has finished, or after ctx has ended.
	Run(context.Context, Process) error
}
