package cdc

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/weir/weir"
)

// A batch goes from a [feed] to its reader.
type batch struct {
	events []event
	// open says that it ends in the middle of a unit. Otherwise position follows it.
	open     bool
	position position
}

const (
	// batchEvents is the number of full events at which a batch is handed over.
	batchEvents = 32
	// queuedBatches bounds what is read ahead of the job.
	queuedBatches = 16
	// watermarkStep is how often time moves. A reader whose time moves is polled as if it had records.
	watermarkStep = 250 * time.Millisecond
)

// A reader hands the job what its feed reads in the background.
type reader struct {
	position position
	batches  chan batch
	// checkpointed is the latest position that a complete checkpoint is known to hold.
	checkpointed atomic.Pointer[position]

	cancel context.CancelFunc
	// err is why the feed has ended, once done is closed.
	err  error
	done chan struct{}
}

// Open implements [weir.Source].
func (s *source) Open(ctx context.Context, split weir.Split[position], wake func()) (weir.Reader[event, position], error) {
	r := &reader{position: split.Position, batches: make(chan batch, queuedBatches), done: make(chan struct{})}
	r.Checkpointed(split.Position)
	ctx, r.cancel = context.WithCancel(ctx)
	monitor := s.monitor.Load()
	if monitor == nil {
		// No task runs. A job that was drained looks for further input, and takes none.
		r.cancel()
		r.done = nil
		return r, nil
	}
	f := &feed{source: s, monitor: monitor, reader: r, wake: wake, position: split.Position}
	go func() {
		defer wake()
		defer close(r.done)
		r.err = classify(f.run(ctx))
	}()
	return r, nil
}

// Read implements [weir.Reader].
func (r *reader) Read(out *weir.Collector[event]) error {
	select {
	case <-r.done:
		return r.err
	default:
	}
	// Without a watermark, no window would ever fire on a stream that is joined with a table.
	now := time.Now()
	out.Watermark(now.Truncate(watermarkStep).Add(-time.Millisecond))
	for more := true; more && len(r.batches) > 0; {
		b := <-r.batches
		out.BeginUnit()
		for _, e := range b.events {
			more = out.EmitAt(e, now)
		}
		if !b.open {
			r.position = b.position
			more = out.EndUnit()
		}
		out.Busy() // A batch without events may have others behind it.
	}
	return nil
}

// Position implements [weir.Reader].
func (r *reader) Position() position { return r.position }

// Checkpointed implements [weir.PositionListener].
func (r *reader) Checkpointed(p position) { r.checkpointed.Store(&p) }

// Close implements [weir.Reader].
func (r *reader) Close() error {
	r.cancel()
	if r.done != nil {
		<-r.done
	}
	return nil
}
