package exchange

import (
	"slices"

	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/internal/task/message"
)

// A send never waits, so a barrier is in its consumer's inbox as soon as the
// producer has taken its snapshot. Once it is there on all channels, the consumer
// can take its own, together with what is queued ahead of the barriers.

// announce notes the arrival of a barrier. The caller holds the lock.
func (in *Inbox) announce(b *message.Barrier) {
	switch order := b.ID.Compare(in.newest); {
	case order > 0:
		in.newest, in.arrivals = b.ID, 1
	case order == 0:
		in.arrivals++
	default:
		return
	}
	if in.arrivals == len(in.channels) && b.MayPass != message.Nothing {
		in.complete.Store(b)
		in.consumer.Interrupt()
	}
}

// Arrived returns the newest barrier that may overtake and has come on all
// channels, or nil.
func (in *Inbox) Arrived() *message.Barrier { return in.complete.Load() }

// Ahead returns, in the order of their arrival, the elements that are queued
// before the barriers of a checkpoint. They stay in the inbox.
func (in *Inbox) Ahead(id snapshot.ID) (ahead []Element) {
	in.gather()
	before := make([]bool, len(in.channels))
	for _, e := range slices.Backward(slices.Concat(in.held, in.ready[in.next:])) {
		if e.Kind == Barrier {
			before[e.Channel] = before[e.Channel] || e.Barrier.ID == id
		} else if before[e.Channel] {
			ahead = append(ahead, e)
		}
	}
	slices.Reverse(ahead)
	return ahead
}

// Withdraw removes the barriers up to id, so that they do not pile up in front
// of a consumer that is held up, and releases all channels.
func (in *Inbox) Withdraw(id snapshot.ID) {
	in.Release()
	in.ready = slices.DeleteFunc(in.ready, func(e Element) bool {
		spent := e.Kind == Barrier && e.Barrier.ID.Compare(id) <= 0
		if spent {
			in.channels[e.Channel].dequeue()
		}
		return spent
	})
}

func (in *Inbox) gather() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.ready = append(in.ready, in.arrived...)
	clear(in.arrived)
	in.arrived = in.arrived[:0]
}
