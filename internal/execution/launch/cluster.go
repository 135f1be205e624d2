package launch

import (
	"context"
	"time"

	"github.com/weir/weir/graph"
	"github.com/weir/weir/internal/base/watchdog"
	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/internal/task/message"
)

// A Runner is a worker as the scheduler sees it, in this process or another. No method
// waits for it. See package worker.
type Runner interface {
	Deploy(context.Context, message.Deployment) (start func())
	Send(message.Command)
	Cancel(tasks []message.TaskID, patience time.Duration) (wait func() error)
	Release(message.PartitionID)
	Sample(id message.TaskID, attempt int, checkpoint snapshot.ID) message.Sample
}

// A Member is a worker in another process, for as long as one connection to it lasts.
type Member interface {
	Runner
	Offer() graph.Worker
	// Leaving reports whether it will end as soon as it has no tasks.
	Leaving() bool
	// Lost returns why it is gone, or nil. A lost member drops what it is sent.
	Lost() error
}

// A Roster is the members at one moment. It never changes.
type Roster struct {
	Members []Member
	// Settled is when they will have been the same for long enough to act on.
	Settled time.Time
}

// A Cluster is workers that come and go. Its methods may be called concurrently.
type Cluster interface {
	// Open admits workers from now on. Neither function may block.
	Open(report func(message.Event), changed func())
	// Roster returns another pointer whenever a member has come, is leaving or is lost.
	Roster() *Roster
	// Stuck returns the calls in the workers that do not return.
	Stuck() []watchdog.Stuck
}

// A Distribution is what the leader of a cluster adds to a job.
type Distribution struct {
	Cluster Cluster
	// Elect, if set, waits until this process leads, or ctx ends. lead ends when it no
	// longer does.
	Elect func(ctx context.Context) (lead context.Context, ok bool)
}

// A Job is a *weir.Job, which this package cannot name.
type Job interface {
	Plan() (*graph.JobGraph, error)
}

// Distribute makes a job part of a cluster, and returns its spec or why it cannot run on
// one. A worker gives the zero distribution. Package weir sets it, so as to export nothing.
var Distribute func(Job, Distribution) (Spec, error)
