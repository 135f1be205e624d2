package driver

import (
	"time"

	"github.com/weir/weir/graph"
	"github.com/weir/weir/internal/base/threshold"
	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/internal/task/message"
)

// Some sinks keep their output in the checkpoint until it is committed. Nothing downstream pushes
// back on them, so the driver pauses the sources in their place.

// PauseSources holds the sources back until the next checkpoint, for a sink that has been filling
// since a barrier. A later checkpoint that is on its way will do, unless it fails.
func (d *Driver) PauseSources(full message.Full) {
	p := &d.pending
	if d.Graph.Job.Staged || !d.started || p.open && p.id.Compare(full.Since) > 0 {
		return
	}
	d.Observer.SourcesPaused(full.Sink)
	d.coordinator.Request()
	d.Sources.Broadcast(message.Pause{After: p.id})
}

// PauseForSlowCommit holds the sources back once the commit of much output delays the next
// checkpoint, or each would be larger than the last. It returns when that would be, or zero.
func (d *Driver) PauseForSlowCommit(now time.Time) (next time.Time) {
	p := &d.pending
	if p.committing.IsZero() || len(p.bulky) == 0 {
		return time.Time{}
	}
	if due := p.started.Add(d.Checkpoints.Interval); now.Before(due) {
		return due
	}
	d.Thresholds.Cross(threshold.BulkyCommitAwaited)
	d.PauseSources(message.Full{Sink: p.bulky[0], Since: p.id})
	p.bulky = nil
	return time.Time{}
}

// bulkySinks returns the sinks that have much output in a checkpoint.
func (d *Driver) bulkySinks(m *snapshot.Metadata) (sinks []graph.NodeID) {
	for id, op := range m.Operators {
		size := 0
		for _, txn := range op.Txns {
			size += len(txn.Value)
		}
		if size >= d.Thresholds.BulkyTxns {
			sinks = append(sinks, graph.NodeID(id))
		}
	}
	return sinks
}
