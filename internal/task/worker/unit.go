package worker

import "github.com/weir/weir/internal/task/message"

// A reader may group its records into units, which no barrier divides. Whatever would stop the
// source in the middle of one waits for its end. The task meanwhile runs its loop as ever.

// trigger takes a source task's part of a checkpoint, or puts that off until the unit ends.
func (t *task) trigger(b message.Barrier) {
	switch {
	case !t.source.InUnit():
		t.checkpoint(b, nil)
	case t.deferred == nil || b.ID.Compare(t.deferred.ID) > 0:
		// The coordinator starts a checkpoint only when it has given up the last.
		t.deferred = &b
	}
}

// resting reports whether a pause has taken effect. In the middle of a unit it cannot, since the
// barrier that ends it would never come.
func (t *task) resting() bool { return t.paused && !t.source.InUnit() }

// stepSource gives the source a turn, and takes the checkpoint that has waited for it.
func (t *task) stepSource(now int64) (progress bool, next int64) {
	if t.source.InUnit() && (t.deferred != nil || t.paused) {
		t.source.YieldAfterUnit()
	}
	progress, next = t.source.Step(now)
	if b := t.deferred; b != nil && !t.source.InUnit() && !t.Failed() {
		t.deferred = nil
		t.checkpoint(*b, nil)
		return true, next
	}
	return progress, next
}
