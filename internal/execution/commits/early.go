package commits

import (
	"context"

	"github.com/weir/weir/graph"
	"github.com/weir/weir/internal/base/safe"
	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/internal/execution/eventloop"
)

// Early are the commits that have begun while their checkpoint is being written. Each sends its
// output, and then waits to hear whether the checkpoint is complete before it publishes any.
type Early map[graph.NodeID]*earlyCommit

type earlyCommit struct {
	// verdict is the outcome of the write, and is set when told is closed.
	told    chan struct{}
	verdict error
	// err is the outcome of the commit, and is set when done is closed.
	done chan struct{}
	err  error
}

// BeginEarly starts the commits of the sinks that allow it. It does not block.
func (s *Sinks) BeginEarly(loop *eventloop.Loop, m *snapshot.Metadata) Early {
	early := Early{}
	for id, op := range m.Operators {
		commit := s.Program.Nodes[id].CommitEarly
		if commit == nil || len(op.Txns) == 0 {
			continue
		}
		c := &earlyCommit{told: make(chan struct{}), done: make(chan struct{})}
		early[graph.NodeID(id)] = c
		loop.Go(func() {
			defer close(c.done)
			// The write and the commit may each take the whole timeout.
			ctx, cancel := safe.WithTimeout(loop.Context(), s.Guard.Clock, 2*s.Guard.Timeout)
			defer cancel()
			c.err = s.Guard.Call(ctx, op.Signature.Name, func() error {
				return commit(ctx, op.Previous, op.Txns, func() error { return c.await(ctx) })
			})
		})
	}
	return early
}

// CallOff ends the commits of a checkpoint that has failed, and waits for them. All are told first,
// since one sink may be waiting for a lock that another holds.
func (e Early) CallOff(cause error) {
	for _, c := range e {
		c.tell(cause)
	}
	for _, c := range e {
		_ = c.wait() // It has published nothing, and its transactions join the next checkpoint.
	}
}

func (c *earlyCommit) await(ctx context.Context) error {
	select {
	case <-c.told:
		return c.verdict
	case <-ctx.Done():
		return ctx.Err()
	}
}

// tell lets the sink publish, unless verdict is an error.
func (c *earlyCommit) tell(verdict error) {
	c.verdict = verdict
	close(c.told)
}

// wait returns the outcome of the commit, once it has ended.
func (c *earlyCommit) wait() error {
	<-c.done
	return c.err
}
