// Package commits publishes the output of a job's sinks. Tasks only prepare transactions, and the
// scheduler commits them from the checkpoint's metadata. So a commit never needs a live writer, and
// a rescale or a finished task changes nothing about it.
package commits

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/weir/weir/graph"
	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/internal/execution/guard"
	"github.com/weir/weir/internal/task/fault"
	"github.com/weir/weir/internal/task/message"
	"github.com/weir/weir/internal/task/operator"
)

// Sinks are the sinks of a job. The methods block, and so are called in the background.
type Sinks struct {
	Program *operator.Program
	Guard   *guard.Guard
	Faults  fault.Injector
	// MarkCommitting is told of each commit, and the function that it returns of the end.
	MarkCommitting func(sink string) (done func())
}

// Recover commits the transactions of an epoch's first checkpoint again, and discards all others.
// Unless tasks is nil, it touches only the transactions of those tasks. One sink follows another,
// so two that clash are refused the same way every time.
func (s *Sinks) Recover(ctx context.Context, job *graph.JobGraph, first *snapshot.Metadata, tasks []message.TaskID) error {
	ctx, cancel := s.Guard.Bound(ctx)
	defer cancel()
	for id, node := range s.Program.Nodes {
		if node.Committer == nil {
			continue
		}
		name := node.Signature.Name
		subtasks := subtasksOf(job, graph.NodeID(id), tasks)
		txns := first.Operator(name).Txns
		switch {
		case tasks == nil || len(subtasks) == job.Stream.Nodes[id].Parallelism:
			subtasks = nil
		case len(subtasks) == 0:
			continue
		default:
			txns = slices.DeleteFunc(slices.Clone(txns), func(t snapshot.Txn) bool { return !slices.Contains(subtasks, t.Subtask) })
		}
		err := fault.Between(ctx, s.Faults, fault.Recover, fault.Recovered, func() error {
			return s.Guard.Call(ctx, name, func() error { return node.Committer.Recover(ctx, first, subtasks, txns) })
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// subtasksOf returns the numbers of those tasks that run a node.
func subtasksOf(job *graph.JobGraph, node graph.NodeID, tasks []message.TaskID) (subtasks []int) {
	for _, t := range tasks {
		if slices.Contains(job.Vertices[t.Vertex].Nodes, node) {
			subtasks = append(subtasks, t.Subtask)
		}
	}
	return subtasks
}

// Commit commits the transactions of a complete checkpoint, in all sinks side by side. early are
// the commits that have begun for it already.
func (s *Sinks) Commit(ctx context.Context, m *snapshot.Metadata, early Early) error {
	var commits errgroup.Group
	for id, op := range m.Operators {
		node, name := s.Program.Nodes[id], op.Signature.Name
		if len(op.Txns) == 0 {
			// No later commit would notice that the last one has been lost.
			if m.Terminal && op.Previous != (snapshot.CommitID{}) {
				commits.Go(func() error {
					return s.Guard.Call(ctx, name, func() error { return node.Confirm(ctx, op.Previous) })
				})
			}
			continue
		}
		commits.Go(func() error {
			done := s.MarkCommitting(name)
			defer done()
			return fault.Between(ctx, s.Faults, fault.Commit, fault.Committed, func() error {
				if begun := early[graph.NodeID(id)]; begun != nil {
					begun.tell(nil)
					return begun.wait()
				}
				return s.Guard.Call(ctx, name, func() error { return node.Committer.Commit(ctx, op.Previous, op.Txns) })
			})
		})
	}
	return commits.Wait()
}
