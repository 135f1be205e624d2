package exchange

import "github.com/weir/weir/internal/checkpoint/snapshot"

// An Aligner decides what a task does about the barriers on its channels: it
// holds each channel back from its barrier on, until all have sent theirs.
// It is a state machine without I/O.
type Aligner struct {
	channels int
	current  snapshot.ID // being aligned, if waiting is not zero
	waiting  int
	retired  snapshot.ID // barriers up to this one mean nothing any more
}

// A Step is what the task must do, in this order.
type Step struct {
	Release  bool // all channels
	Block    bool // the barrier's channel
	Snapshot bool
}

// NewAligner returns an aligner for a task with this many channels.
func NewAligner(channels int) *Aligner { return &Aligner{channels: channels} }

// Barrier takes a barrier from a channel that is not blocked.
func (a *Aligner) Barrier(id snapshot.ID) Step {
	if !a.Awaits(id) {
		return Step{}
	}
	var step Step
	if id != a.current {
		// The coordinator starts a checkpoint only when it has given up the last.
		step.Release = a.waiting > 0
		a.current, a.waiting = id, a.channels
	}
	a.waiting--
	if a.waiting > 0 {
		step.Block = true
		return step
	}
	a.retired = id
	return Step{Release: true, Snapshot: true}
}

// Awaits reports whether a checkpoint is still to be taken.
func (a *Aligner) Awaits(id snapshot.ID) bool {
	return id.Compare(a.retired) > 0 && id.Compare(a.current) >= 0
}

// Abort takes the news that a checkpoint has failed, or has been taken ahead of
// its turn: before, among or after its barriers.
func (a *Aligner) Abort(id snapshot.ID) Step {
	if id.Compare(a.retired) > 0 {
		a.retired = id
	}
	if a.waiting == 0 || id.Compare(a.current) < 0 {
		return Step{}
	}
	a.waiting = 0
	return Step{Release: true}
}
