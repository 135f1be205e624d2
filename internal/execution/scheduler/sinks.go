package scheduler

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/weir/weir/graph"
	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/internal/task/fault"
	"github.com/weir/weir/internal/task/message"
)

// recoverSinks commits the restore point's transactions again, and discards all
// others; only those of some tasks, unless that is nil. One sink follows another,
// so two that clash are refused the same way every time.
func (s *Scheduler) recoverSinks(ctx context.Context, first *snapshot.Metadata, tasks []message.TaskID) error {
	ctx, cancel := s.Clock.WithTimeout(ctx, s.Checkpoints.Timeout)
	defer cancel()
	for id, node := range s.Program.Nodes {
		if node.Committer == nil {
			continue
		}
		name := node.Signature.Name
		subtasks := s.subtasksOf(graph.NodeID(id), tasks)
		txns := first.Operator(name).Txns
		switch {
		case tasks == nil || len(subtasks) == s.Graph.Stream.Nodes[id].Parallelism:
			subtasks = nil
		case len(subtasks) == 0:
			continue
		default:
			txns = slices.DeleteFunc(slices.Clone(txns), func(t snapshot.Txn) bool { return !slices.Contains(subtasks, t.Subtask) })
		}
		err := s.between(ctx, fault.Recover, fault.Recovered, func() error {
			return s.call(ctx, name, func() error { return node.Committer.Recover(ctx, first, subtasks, txns) })
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *Scheduler) subtasksOf(node graph.NodeID, tasks []message.TaskID) (subtasks []int) {
	for _, t := range tasks {
		if slices.Contains(s.Graph.Vertices[t.Vertex].Nodes, node) {
			subtasks = append(subtasks, t.Subtask)
		}
	}
	return subtasks
}

// commitSinks commits the transactions of a checkpoint of this era.
func (s *Scheduler) commitSinks(ctx context.Context, m *snapshot.Metadata, early []*earlyCommit) error {
	var commits errgroup.Group
	for i, op := range m.Operators {
		if len(op.Txns) == 0 {
			// No later commit would notice that the last one has been lost.
			if m.Terminal && op.Previous != (snapshot.CommitID{}) {
				commits.Go(func() error {
					return s.call(ctx, op.Signature.Name, func() error { return s.Program.Nodes[i].Confirm(ctx, op.Previous) })
				})
			}
			continue
		}
		commits.Go(func() error {
			defer s.observatory.committing(op.Signature.Name)()
			return s.between(ctx, fault.Commit, fault.Committed, func() error {
				if early[i] != nil {
					return early[i].finish(nil)
				}
				return s.call(ctx, op.Signature.Name, func() error { return s.Program.Nodes[i].Committer.Commit(ctx, op.Previous, op.Txns) })
			})
		})
	}
	return commits.Wait()
}

// between does work between two steps at which a test may strike.
func (s *Scheduler) between(ctx context.Context, before, after fault.Step, work func() error) error {
	if err := s.Faults.Scheduler(ctx, before); err != nil {
		return err
	}
	if err := work(); err != nil {
		return err
	}
	return s.Faults.Scheduler(ctx, after)
}
