package worker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weir/weir/graph"
	"github.com/weir/weir/internal/base/safe"
	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/internal/codec"
	"github.com/weir/weir/internal/state"
	"github.com/weir/weir/internal/task/exchange"
	"github.com/weir/weir/internal/task/fault"
	"github.com/weir/weir/internal/task/message"
	"github.com/weir/weir/internal/task/operator"
)

// An upload is the part of a task's checkpoint that runs in the background. Only
// the head of a chain has keyed state or a channel state.
type upload struct {
	message.Barrier
	parts map[graph.NodeID]snapshot.Part
	// capture is nil without keyed state, and records are the channel state.
	capture *state.Capture
	records []snapshot.Record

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

// checkpoint takes the task's snapshot, between two records or timers, and starts its upload.
// queued is the input that an unaligned barrier has overtaken, and nil for an aligned one.
func (t *task) checkpoint(b message.Barrier, queued *channelState) {
	if t.upload != nil && b.ID.Compare(t.upload.ID) <= 0 {
		return // The barrier is a repeat, or has come late.
	}
	t.chain.flushOperators()
	if t.Failed() || !t.survives(fault.Snapshot) {
		return
	}
	t.recordTiming(b.ID, func(timing *message.Timing, now time.Time) { timing.Snapshot = now })
	t.Interrupts.Away(t.upload.abandon)
	t.stopped = b.Last
	t.paused = false
	if !t.Graph.Staged {
		if t.headedLoop() != nil {
			t.Feedback.Log(b.ID)
		}
		// Tasks downstream can take their snapshots while this one does.
		t.chain.broadcast(exchange.Element{Kind: exchange.Barrier, Barrier: &b})
	}

	// A failure below drops the capture without a cut. That is safe, because the state of a failed
	// task is closed without being written.
	u := &upload{Barrier: b, parts: map[graph.NodeID]snapshot.Part{}, done: make(chan struct{})}
	for i, l := range t.chain.links {
		if t.Failed() {
			return // The task may have hung in the last call, and been left behind.
		}
		var s operator.Snapshot
		err := l.call(func() (err error) {
			s, err = l.Snapshot(b)
			return err
		})
		if err != nil {
			l.env.Fail(err)
			return
		}
		s.Counts = l.env.Counts
		if i == 0 && t.input != nil {
			s.Unaligned = queued != nil
			if !s.Unaligned {
				queued = &channelState{watermark: t.input.watermark}
			}
			u.capture = s.Capture
			u.records = queued.records
			s.ChannelState = queued.describe(l)
		}
		u.parts[l.node] = s.Part
	}
	if !t.survives(fault.Prepared) {
		return
	}
	t.recordTiming(b.ID, func(timing *message.Timing, now time.Time) { timing.Taken = now })
	t.setActivity(message.Busy, t.Clock.Now())
	if t.finished || b.Last {
		// The last sample is taken as soon as this checkpoint is acknowledged, so the gauges cannot
		// wait.
		t.gaugeAt = 0
		t.updateGauges(t.Now())
	}

	var ctx context.Context
	ctx, u.cancel = context.WithCancel(t.Context)
	t.upload = u
	if u.capture == nil && len(u.records) == 0 {
		close(u.done)
		t.reportUpload(ctx, u, nil)
		return
	}
	go func() {
		defer close(u.done)
		t.reportUpload(ctx, u, t.save(ctx, u))
		u.capture, u.records = nil, nil
	}()
}

// A fatal is an upload's error that has left the task's state unusable, so that declining the
// checkpoint is not enough.
type fatal struct{ error }

// reportUpload tells the scheduler how the task's part of a checkpoint has ended.
func (t *task) reportUpload(ctx context.Context, u *upload, err error) {
	var timing message.Timing
	if err == nil {
		timing = t.recordTiming(u.ID, func(timing *message.Timing, now time.Time) {
			timing.Stored = now
			if u.capture != nil {
				t.meter.sample.Operators[0].StateStored = u.parts[t.vertex.Nodes[0]].Keyed.Size()
			}
		})
	}
	f, isFatal := errors.AsType[fatal](err)
	switch {
	case isFatal:
		t.Send(message.Failed{Err: f.error})
	case err != nil && t.Graph.Staged, errors.Is(err, codec.ErrTooLarge), errors.As(err, new(state.EncodeError)):
		t.Send(message.Failed{Err: err})
	case err != nil && ctx.Err() != nil:
		// The checkpoint has ended, or the task has. A decline could overtake the task's failure, and hide its cause.
	case err != nil:
		t.Send(message.Decline{ID: u.ID, Err: err})
	case t.Graph.Staged:
		t.Send(message.Finished{Parts: u.parts, Timing: timing})
	default:
		t.Send(message.Ack{ID: u.ID, Parts: u.parts, Timing: timing, Completed: u.Completed})
	}
}

// save uploads keyed state and the channel state.
func (t *task) save(ctx context.Context, u *upload) error {
	head := t.chain.links[0]
	part := u.parts[head.node]
	to := state.Destination{Storage: t.Storage, ID: u.ID, Prefix: fmt.Sprintf("%d-%d", head.node, t.Subtask)}
	var uploads errgroup.Group
	if c := u.capture; c != nil {
		if err := safe.Call(c.Cut); err != nil {
			return fatal{head.env.Wrap(errors.Join(err, safe.Call(c.Close)))}
		}
		uploads.Go(func() error {
			return errors.Join(safe.Call(func() (err error) {
				part.Keyed, part.Uploaded, err = c.Upload(ctx, to)
				return err
			}), safe.Call(c.Close))
		})
	}
	if len(u.records) > 0 {
		uploads.Go(func() error {
			return safe.Call(func() error {
				f, err := snapshot.Pack(ctx, t.Storage, to.Path("records"), func(w io.Writer) error {
					return snapshot.WriteRecords(w, u.records, t.Thresholds.FileBlock)
				})
				part.ChannelState.File = &f
				return err
			})
		})
	}
	if err := uploads.Wait(); err != nil {
		return head.env.Wrap(err)
	}
	if len(u.records) > 0 {
		part.Uploaded += part.ChannelState.File.Size
	}
	u.parts[head.node] = part
	return nil
}

// abort stops work on a checkpoint that has failed.
func (t *task) abort(id snapshot.ID) {
	if t.deferred != nil && t.deferred.ID == id {
		t.deferred = nil
	}
	if t.upload != nil && t.upload.ID == id {
		t.upload.cancel()
	}
	if t.headedLoop() != nil {
		t.Feedback.Unlog(id)
	}
	if t.input != nil && t.input.aligner.Abort(id).Release {
		t.inbox.Release()
	}
}
