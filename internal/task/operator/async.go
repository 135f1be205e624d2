package operator

import (
	"context"
	"slices"
	"sync"

	"github.com/weir/weir/internal/base/mailbox"
	"github.com/weir/weir/internal/base/safe"
	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/internal/state"
)

// AsyncSpec is what an [Async] is built from.
type AsyncSpec[I, O any] struct {
	Concurrency int
	Ordered     bool
	// Call runs on a goroutine of its own, and returns when its context ends.
	Call   func(context.Context, I) (O, error)
	Emit   func(O, int64)
	Failed func(I, int64, error)
}

// Async runs calls beside the task. A checkpoint holds the records whose
// results have not been emitted, and a restore calls for them again.
type Async[I, O any] struct {
	*Local
	spec AsyncSpec[I, O]
	// queue holds the requests in the order of their arrival. It can exceed Concurrency, since one
	// record upstream may emit several before the task stops. Those beyond started wait for their
	// call.
	queue    []*request[I, O]
	started  int
	released int64 // released is the output's watermark.

	answers *mailbox.Box[*request[I, O]]
	ctx     context.Context
	cancel  context.CancelFunc
	calls   sync.WaitGroup
}

// InFlight is the stored part of a request.
type InFlight[I any] struct {
	Record I
	Time   int64
}

type request[I, O any] struct {
	InFlight[I]
	// watermark is the one that came before the record. No later one passes until the result is
	// emitted.
	watermark int64
	done      bool
	// The call sets these before it puts the request in answers.
	result        O
	err, panicked error
}

// NewAsync makes l an asynchronous operator.
func NewAsync[I, O any](l *Local, spec AsyncSpec[I, O]) *Async[I, O] {
	a := &Async[I, O]{Local: l, spec: spec, released: NoTime, answers: mailbox.New[*request[I, O]](l.Env.Interrupts)}
	DeclareList(l, "in flight", snapshot.SplitListState, func() (all []InFlight[I]) {
		for _, r := range a.queue {
			all = append(all, r.InFlight)
		}
		return all
	}, func(all []InFlight[I]) {
		for _, f := range all {
			a.queue = append(a.queue, &request[I, O]{InFlight: f, watermark: NoTime})
		}
	})
	Input(l, func(v I) {
		a.queue = append(a.queue, &request[I, O]{InFlight: InFlight[I]{v, l.Time}, watermark: l.watermark})
		a.start()
		if a.Full() {
			l.Env.Interrupts.Interrupt()
		}
	})
	l.OnOpen = append(l.OnOpen, func(ctx context.Context) error {
		a.ctx, a.cancel = context.WithCancel(ctx)
		return nil
	})
	l.OnClose = append(l.OnClose, func() error {
		a.cancel()
		a.calls.Wait()
		return nil
	})
	return a
}

// start starts calls for the waiting requests, as far as Concurrency allows.
func (a *Async[I, O]) start() {
	for ; a.started < min(len(a.queue), a.spec.Concurrency); a.started++ {
		r := a.queue[a.started]
		a.calls.Add(1)
		safe.Go(func() error {
			r.result, r.err = a.spec.Call(a.ctx, r.Record)
			return nil
		}, func(panicked error) {
			r.panicked = panicked
			a.answers.Put(r)
			a.calls.Done()
		})
	}
}

// Full implements [Throttle].
func (a *Async[I, O]) Full() bool { return len(a.queue) >= a.spec.Concurrency }

// Held implements [Holder].
func (a *Async[I, O]) Held() int64 {
	held := int64(EndOfTime)
	for _, r := range a.queue {
		held = min(held, Plus(r.Time, -1))
	}
	return held
}

// Advance implements [Advancer].
func (a *Async[I, O]) Advance(watermark int64) int64 {
	a.released = a.Local.Advance(watermark)
	if len(a.queue) > 0 {
		a.released = a.queue[0].watermark
	}
	return a.released
}

// Tick implements [Ticker].
func (a *Async[I, O]) Tick(int64) int64 {
	for _, r := range a.answers.Take() {
		r.done = true
		if r.panicked != nil {
			a.Env.Fail(r.panicked)
		}
	}
	// In ordered mode, a result also waits until the watermark that came before it has passed.
	waiting, emitted := false, 0
	for i, r := range a.queue[:a.started] {
		waiting = !r.done || a.spec.Ordered && (waiting || r.watermark > a.released)
		if waiting || a.Env.Failed() {
			continue
		}
		if r.err != nil {
			a.spec.Failed(r.Record, r.Time, r.err)
		} else {
			a.spec.Emit(r.result, r.Time)
		}
		a.queue[i] = nil
		emitted++
	}
	if emitted > 0 {
		a.queue = slices.DeleteFunc(a.queue, func(r *request[I, O]) bool { return r == nil })
		a.started -= emitted
	}
	a.start()
	if len(a.queue) > 0 && a.queue[0].done {
		a.Env.Interrupts.Wake() // The result waits only for its watermark.
	}
	return state.Never
}
