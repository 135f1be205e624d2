package execution

import (
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/weir/weir/internal/snapshot"
)

// recoverSinks commits the restore point's transactions again, and discards all
// others. One sink follows another, so two that clash are refused the same way
// every time.
func (e *epoch) recoverSinks(ctx context.Context) error {
	for _, node := range e.Program.Nodes {
		if node.Committer == nil {
			continue
		}
		name := node.Signature.Name
		if err := call(name, func() error { return node.Committer.Recover(ctx, e.first, e.first.Operator(name).Txns) }); err != nil {
			return err
		}
	}
	return nil
}

// commitSinks commits the transactions of a checkpoint of this epoch.
func (e *epoch) commitSinks(ctx context.Context, m *snapshot.Metadata) error {
	var commits errgroup.Group
	for i, op := range m.Operators {
		if len(op.Txns) > 0 {
			commits.Go(func() error {
				return call(op.Signature.Name, func() error { return e.Program.Nodes[i].Committer.Commit(ctx, op.Txns) })
			})
		}
	}
	return commits.Wait()
}
