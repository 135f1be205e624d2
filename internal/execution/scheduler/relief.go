package scheduler

import (
	"time"

	"github.com/weir/weir/graph"
	"github.com/weir/weir/internal/base/threshold"
	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/internal/task/message"
)

// relieve holds the sources back until the next checkpoint, for a sink that has been
// filling since a barrier. One that is on its way will do, unless it fails.
func (e *era) relieve(full message.Full) {
	if p := &e.pending; e.staged || e.coordinator == nil || p.open && p.id.Compare(full.Since) > 0 {
		return
	}
	e.observatory.update(func(v *view) { v.full, v.fullAt = full.Sink, e.Clock.Now() })
	e.coordinator.Request()
	e.tellSources(message.Pause{After: e.pending.id})
}

// bulkySinks returns those that keep their records in a checkpoint.
func (e *era) bulkySinks(m *snapshot.Metadata) (sinks []graph.NodeID) {
	bulk := e.Faults.Thresholds().BulkyTxns
	for id, op := range m.Operators {
		size := 0
		for _, txn := range op.Txns {
			size += len(txn.Value)
		}
		if size >= bulk {
			sinks = append(sinks, graph.NodeID(id))
		}
	}
	return sinks
}

// awaitCommit holds the sources back once such a sink's commit delays the next checkpoint,
// or each would be larger than the last. It returns when that would be, or zero.
func (e *era) awaitCommit(now time.Time) time.Time {
	p := &e.pending
	if p.committing.IsZero() || len(p.bulky) == 0 {
		return time.Time{}
	} else if due := p.started.Add(e.Checkpoints.Interval); now.Before(due) {
		return due
	}
	e.Faults.Thresholds().Cross(threshold.BulkyCommitAwaited)
	e.relieve(message.Full{Sink: p.bulky[0], Since: p.id})
	p.bulky = nil
	return time.Time{}
}
