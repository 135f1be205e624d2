// Package exchange carries records between tasks: in pooled, typed batches,
// through bounded channels, in order with watermarks and barriers.
package exchange

import (
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/weir/weir/internal/base/mailbox"
	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/internal/task/message"
)

const (
	// maxCapacity is the number of elements at which a channel is full, unless its [window]
	// says fewer. Its producer then stops between two records until half of them are gone.
	maxCapacity = 8
	// overdraft is the number at which it stops even in the middle of a record.
	overdraft = 4 * maxCapacity
)

// Kind says what an [Element] is.
type Kind uint8

// The kinds of element.
const (
	Records Kind = iota
	Watermark
	Idle
	Active
	Barrier
	End   // of records; barriers still follow
	Probe // of a loop
)

// An Element is one item in a channel.
type Element struct {
	Kind      Kind
	Channel   int
	Batch     Batch
	Watermark int64
	Barrier   *message.Barrier
}

// An Inbox is the receiving end of all channels into one task. Elements come
// out in the order of their arrival, except that blocked channels wait.
type Inbox struct {
	consumer *mailbox.Signal
	channels []*Channel

	mu      sync.Mutex
	arrived []Element
	// The newest barrier to arrive, and on how many channels it has.
	newest   snapshot.ID
	arrivals int
	complete atomic.Pointer[message.Barrier]

	// The rest belongs to the consumer.
	ready   []Element
	next    int // in ready
	held    []Element
	blocked []bool
}

// NewInbox returns an inbox without channels, which wakes consumer.
func NewInbox(consumer *mailbox.Signal) *Inbox { return &Inbox{consumer: consumer} }

// A Channel leads from one producer to one inbox.
type Channel struct {
	// Carry, if set, has each element delivered, in order.
	Carry func(deliver func())
	// Producer is woken when there is room again.
	Producer *mailbox.Signal
	// export, if set, takes the place of an inbox, and taken that of a producer.
	export    func(Element)
	taken     func()
	unbounded bool

	inbox  *Inbox
	index  int
	queued atomic.Int32
	// resumeAt is the number of elements at which a producer that has stopped goes on.
	resumeAt atomic.Int32
}

// Attach adds a channel, before either end runs. Channels count from zero.
func (in *Inbox) Attach(c *Channel) {
	c.inbox, c.index = in, len(in.channels)
	in.channels = append(in.channels, c)
	in.blocked = append(in.blocked, false)
}

// Spill returns a channel that is never full. Its producer calls write with each
// batch, which that must not keep. All other elements are dropped.
func Spill(write func(Batch)) *Channel {
	return &Channel{unbounded: true, export: func(e Element) {
		if e.Kind == Records {
			write(e.Batch)
		}
	}}
}

// send never waits. It returns the number of elements now in the channel.
func (c *Channel) send(e Element) (n int32) {
	e.Channel = c.index
	if !c.unbounded {
		n = c.queued.Add(1)
	}
	switch {
	case c.export != nil:
		c.export(e)
		if e.Kind == Records {
			e.Batch.release()
		}
	case c.Carry != nil:
		c.carry(e)
	default:
		c.inbox.deliver(e)
	}
	return n
}

// carry is apart from send, whose element would otherwise escape to the heap.
func (c *Channel) carry(e Element) { c.Carry(func() { c.inbox.deliver(e) }) }

func (in *Inbox) deliver(e Element) {
	in.mu.Lock()
	in.arrived = append(in.arrived, e)
	if e.Kind == Barrier {
		in.announce(e.Barrier)
	}
	in.mu.Unlock()
	in.consumer.Wake()
}

// hasRoom reports whether a producer that has stopped can go on.
func (c *Channel) hasRoom() bool { return c.queued.Load() <= c.resumeAt.Load() }

// dequeue reports whether it has woken the producer.
func (c *Channel) dequeue() bool {
	room := c.queued.Add(-1) == c.resumeAt.Load()
	if c.taken != nil {
		c.taken()
		return false
	} else if room {
		c.Producer.Wake()
	}
	return room
}

// Poll returns the next element, if there is one.
func (in *Inbox) Poll() (Element, bool) {
	for {
		if in.next == len(in.ready) {
			clear(in.ready)
			in.mu.Lock()
			in.ready, in.arrived, in.next = in.arrived, in.ready[:0], 0
			in.mu.Unlock()
			if len(in.ready) == 0 {
				return Element{}, false
			}
		}
		e := in.ready[in.next]
		in.next++
		if in.blocked[e.Channel] {
			in.held = append(in.held, e) // it keeps its place in the channel
			continue
		}
		if in.channels[e.Channel].dequeue() {
			// On busy cores the producer would wait until the inbox is empty. Then chance,
			// not the order of arrival, shares the consumer among its producers, and they
			// drift apart in event time, which keeps more windows open.
			runtime.Gosched()
		}
		return e, true
	}
}

// Queued returns the number of elements in a channel. It may be called from any goroutine.
func (in *Inbox) Queued(channel int) int { return int(in.channels[channel].queued.Load()) }

// HasRecords reports whether any are queued, also on a blocked channel.
func (in *Inbox) HasRecords() bool {
	in.gather()
	records := func(e Element) bool { return e.Kind == Records }
	return slices.ContainsFunc(in.ready[in.next:], records) || slices.ContainsFunc(in.held, records)
}

// Block holds back a channel's elements until Release.
func (in *Inbox) Block(channel int) { in.blocked[channel] = true }

// Release unblocks all channels.
func (in *Inbox) Release() {
	clear(in.blocked)
	in.ready = append(in.held, in.ready[in.next:]...)
	in.next = 0
	in.held = nil
}
