package scheduler

import (
	"context"

	"github.com/weir/weir/internal/checkpoint/snapshot"
)

// An earlyCommit has begun while its checkpoint is being written, and waits to hear how
// that has ended.
type earlyCommit struct {
	told, done   chan struct{}
	verdict, err error
}

// commitEarly starts the commits of the sinks that allow it. The result is by node, and
// nil for the others.
func (e *era) commitEarly(m *snapshot.Metadata) []*earlyCommit {
	commits := make([]*earlyCommit, len(m.Operators))
	for i, op := range m.Operators {
		commit := e.Program.Nodes[i].CommitEarly
		if commit == nil || len(op.Txns) == 0 {
			continue
		}
		c := &earlyCommit{told: make(chan struct{}), done: make(chan struct{})}
		commits[i] = c
		e.helpers.Go(func() {
			defer close(c.done)
			ctx, cancel := e.Clock.WithTimeout(e.ctx, 2*e.Checkpoints.Timeout) // the write's and its own
			defer cancel()
			c.err = e.call(ctx, op.Signature.Name, func() error { return commit(ctx, op.Previous, op.Txns, func() error { return c.await(ctx) }) })
		})
	}
	return commits
}

func (c *earlyCommit) await(ctx context.Context) error {
	select {
	case <-c.told:
		return c.verdict
	case <-ctx.Done():
		return ctx.Err()
	}
}

// finish lets the sink publish, unless verdict is an error, and waits for it.
func (c *earlyCommit) finish(verdict error) error {
	c.verdict = verdict
	close(c.told)
	<-c.done
	return c.err
}

// callOff ends the early commits of a checkpoint that has failed.
func callOff(commits []*earlyCommit, cause error) {
	for _, c := range commits {
		if c != nil {
			_ = c.finish(cause) // it has published nothing, and its transactions join the next
		}
	}
}
