package worker

import (
	"context"
	"errors"
	"fmt"

	"github.com/weir/weir/graph"
	"github.com/weir/weir/internal/exchange"
	"github.com/weir/weir/internal/message"
	"github.com/weir/weir/internal/operator"
	"github.com/weir/weir/internal/snapshot"
	"github.com/weir/weir/internal/state"
)

// An upload is the part of a task's checkpoint that runs in the background.
type upload struct {
	id     snapshot.ID
	cancel context.CancelFunc
	done   chan struct{}
}

// abandon stops an upload, which may be nil or over, and waits for it.
func (u *upload) abandon() {
	if u != nil {
		u.cancel()
		<-u.done
	}
}

// checkpoint takes the task's snapshot, between two records.
func (t *task) checkpoint(b message.Barrier) {
	if t.Failed() || t.upload != nil && b.ID.Compare(t.upload.id) <= 0 {
		return
	}
	t.upload.abandon()
	t.stopped = b.Last
	// Tasks downstream can take their snapshots while this one does.
	t.chain.broadcast(exchange.Element{Kind: exchange.Barrier, Barrier: &b})

	parts := map[graph.NodeID]snapshot.Part{}
	var keyed *link // only the head of a chain can be keyed
	var capture *state.Capture
	for _, l := range t.chain.links {
		var s operator.Snapshot
		if err := operator.Protect(func() (err error) { s, err = l.Snapshot(b); return err }); err != nil {
			l.env.Fail(err)
			break
		}
		if s.Capture != nil {
			keyed, capture = l, s.Capture
		}
		s.Counts = l.env.Counts
		parts[l.node] = s.Part
	}
	if t.Err != nil {
		return // the space is closed without being written to, so a capture needs no cut
	}

	ctx, cancel := context.WithCancel(t.Context)
	u := &upload{b.ID, cancel, make(chan struct{})}
	t.upload = u
	if capture == nil {
		close(u.done)
		t.Send(message.Ack{ID: b.ID, Parts: parts})
		return
	}
	go func() {
		defer close(u.done)
		t.Send(t.save(ctx, b, keyed, capture, parts))
	}()
}

// save uploads keyed state, and returns what to tell the scheduler.
func (t *task) save(ctx context.Context, b message.Barrier, l *link, c *state.Capture, parts map[graph.NodeID]snapshot.Part) message.EventBody {
	if err := operator.Protect(c.Cut); err != nil {
		return message.Failed{Err: l.env.Wrap(errors.Join(err, c.Close()))}
	}
	part := parts[l.node]
	err := operator.Protect(func() (err error) {
		part.Keyed, part.Uploaded, err = c.Upload(ctx, state.Destination{
			Storage:   t.worker.Storage,
			ID:        b.ID,
			Completed: b.Completed,
			Prefix:    fmt.Sprintf("%d-%d", l.node, t.Subtask),
		})
		return err
	})
	if err = errors.Join(err, c.Close()); err != nil {
		return message.Decline{ID: b.ID, Err: l.env.Wrap(err)}
	}
	parts[l.node] = part
	return message.Ack{ID: b.ID, Parts: parts}
}

// abort stops work on a checkpoint that has failed.
func (t *task) abort(id snapshot.ID) {
	if t.upload != nil && t.upload.id == id {
		t.upload.cancel()
	}
	if t.input != nil && t.input.aligner.Abort(id).Release {
		t.inbox.Release()
	}
}
