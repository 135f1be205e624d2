package scheduler

import (
	"context"
	"errors"
	"fmt"

	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/execution"
	"github.com/weir/weir/graph"
	"github.com/weir/weir/internal/base/safe"
	"github.com/weir/weir/internal/checkpoint/archive"
	"github.com/weir/weir/internal/execution/membership"
	"github.com/weir/weir/internal/execution/requests"
	"github.com/weir/weir/internal/execution/slots"
	"github.com/weir/weir/internal/task/message"
)

// The methods in this file may be called from any goroutine, also after the job's end.

var (
	errStandby = fmt.Errorf("%w: this instance is a standby", execution.ErrRefused)
	errStaged  = fmt.Errorf("%w: the job is staged, so its only checkpoint is its last", execution.ErrRefused)
)

// Stop asks the job to take a last checkpoint and end.
func (s *Scheduler) Stop() { s.guard.Stop() }

// Done is closed when the job has ended, and nothing of it is left running but
// what is [execution.Status.Stuck].
func (s *Scheduler) Done() <-chan struct{} { return s.done }

// Wait returns nil if the job has finished or stopped, and else why it failed.
func (s *Scheduler) Wait() error {
	<-s.done
	return s.err
}

// Checkpoint takes a checkpoint that starts after the call, and waits until it
// is committed.
func (s *Scheduler) Checkpoint(ctx context.Context) (checkpoint.ID, error) {
	result := s.ask(ctx, requests.Request{})
	return result.ID, result.Err
}

// Savepoint is like Checkpoint, and also copies it. If the job is then to stop or be drained, it
// waits for the end too.
func (s *Scheduler) Savepoint(ctx context.Context, then requests.Sequel) (path string, err error) {
	ends := then != requests.CarryOn
	if err := s.checkSavepoint(ctx, ends); err != nil {
		return "", err
	}
	result := s.ask(ctx, requests.Request{Savepoint: true, Then: then})
	if ends && result.Path != "" {
		select {
		case <-s.done:
		case <-ctx.Done():
		}
	}
	return result.Path, result.Err
}

// checkSavepoint looks for the likeliest faults first, since a drain cannot be undone.
func (s *Scheduler) checkSavepoint(ctx context.Context, ends bool) error {
	switch {
	case s.staged:
		return errStaged
	case s.spec.SavepointDir == "":
		return fmt.Errorf("%w: the job has no folder for savepoints; start it with --savepoint-dir (Config.SavepointDir)", execution.ErrRefused)
	case s.standingBy():
		return errStandby
	}
	for _, n := range s.spec.Program.Nodes {
		if !ends || n.Lister == nil {
			continue
		}
		if err := safe.Call(n.Lister.CheckStop); err != nil {
			return fmt.Errorf("%w: a source cannot be stopped: %s: %w", execution.ErrRefused, n.Signature.Name, err)
		}
	}
	return safe.Call(func() error { return archive.Prepare(ctx, s.spec.SavepointDir, s.spec.Schemes) })
}

// Rescale restarts the job, from a new checkpoint, with another graph of the same
// operators. It waits until that runs.
func (s *Scheduler) Rescale(ctx context.Context, to *graph.JobGraph) error {
	if err := s.checkRoom(to); err != nil {
		return fmt.Errorf("%w: %w", execution.ErrRefused, err)
	}
	if to.Staged && !s.staged {
		return fmt.Errorf("%w: at that parallelism an edge would be blocking", execution.ErrRefused)
	}
	return s.ask(ctx, requests.Request{Then: requests.Rescale, Graph: to}).Err
}

// checkRoom returns why a graph does not fit the workers, or nil.
func (s *Scheduler) checkRoom(job *graph.JobGraph) error {
	if s.spec.Cluster != nil {
		return membership.CheckRoom(job, s.spec.Cluster)
	}
	_, err := slots.Place(job, s.spec.Workers, 0)
	return err
}

// Query returns the encoded state that a keyed node has for a key, which is given by its
// canonical bytes. It is nil if there is none. Query waits through restarts and rescales.
func (s *Scheduler) Query(ctx context.Context, node graph.NodeID, state string, key []byte) ([]byte, error) {
	if s.standingBy() {
		return nil, errStandby
	}
	value, err := s.queries.Query(ctx, s.done, node, message.Query{State: state, Key: key})
	return value, s.explainEnd(err)
}

func (s *Scheduler) ask(ctx context.Context, r requests.Request) requests.Result {
	switch {
	case s.standingBy():
		return requests.Result{Err: errStandby}
	case s.staged:
		return requests.Result{Err: errStaged}
	}
	result := s.requests.Ask(ctx, s.done, r)
	result.Err = s.explainEnd(result.Err)
	return result
}

// explainEnd adds the job's own failure to the error of a call that its end has cut off.
func (s *Scheduler) explainEnd(err error) error {
	if err == execution.ErrEnded { //nolint:errorlint // a wrapped one may be another job's
		return errors.Join(err, s.Wait())
	}
	return err
}

func (s *Scheduler) standingBy() bool { return s.status.published.Load().State == execution.Standby }
