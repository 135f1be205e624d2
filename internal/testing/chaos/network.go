package chaos

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/weir/weir/internal/task/message"
)

// echoes is the number of later checkpoints that an expendable message haunts.
const echoes = 3

// A network holds the messages that are under way in one process.
type network struct {
	ended chan struct{} // cuts all delays short

	wires       sync.Mutex
	connections map[message.TaskID]*connection // of each task's latest attempt
	haunts      []*haunt
	triggered   message.Barrier
}

// A connection carries the messages of one attempt at a task.
type connection struct {
	attempt          int
	commands, events lane
	broken           bool
	report           func(message.Event) // nil until the task has sent something
	// stale are copies of ordered messages, for the next attempt.
	staleCommands []message.Command
	staleEvents   []message.Event
}

// A haunt delivers a copy of an expendable message when a later checkpoint starts,
// which is when it could do the most harm.
type haunt struct {
	deliver func()
	left    int
}

// connection returns that of an attempt. The caller holds the lock.
func (n *network) connection(task message.TaskID, attempt int) *connection {
	c := n.connections[task]
	switch {
	case c == nil:
		c = &connection{attempt: attempt}
	case c.attempt < attempt:
		c = &connection{attempt: attempt, staleCommands: c.staleCommands, staleEvents: c.staleEvents}
	case c.attempt > attempt:
		return &connection{attempt: attempt} // it is over, so order no longer matters
	}
	n.connections[task] = c
	return c
}

func (p *process) Command(m message.Command, deliver func(message.Command)) {
	point := Command
	switch body := m.Body.(type) {
	case message.Trigger:
		point = Trigger
		p.haunt(body.Barrier)
	case message.Abort:
		point = Abort
	}
	f := p.reach(func() string { return fmt.Sprintf("%T to %s", m.Body, describe(m.Task)) }, point)

	p.wires.Lock()
	c := p.connection(m.Task, m.Attempt)
	stale := takeStale(&c.staleCommands, func(old message.Command) bool { return old.Attempt < m.Attempt })
	if f.Do == Echo && point == Command {
		c.staleCommands = append(c.staleCommands, m)
	}
	p.wires.Unlock()

	for _, old := range stale {
		deliver(old)
	}
	p.carry(c, &c.commands, m.Task, f, message.Expendable(m.Body), func() { deliver(m) })
}

func (p *process) Event(m message.Event, deliver func(message.Event)) {
	point := Event
	if _, ok := m.Body.(message.Ack); ok {
		point = Ack
	} else if message.Expendable(m.Body) {
		point = Report
	}
	f := p.reach(func() string { return fmt.Sprintf("%T from %s", m.Body, describe(m.Task)) }, point)

	p.wires.Lock()
	c := p.connection(m.Task, m.Attempt)
	c.report = deliver
	stale := takeStale(&c.staleEvents, func(old message.Event) bool { return old.Attempt < m.Attempt })
	if f.Do == Echo && point == Event {
		c.staleEvents = append(c.staleEvents, m)
	}
	p.wires.Unlock()

	for _, old := range stale {
		deliver(old)
	}
	p.carry(c, &c.events, m.Task, f, point != Event, func() { deliver(m) })
}

// takeStale removes the messages that are due from a list, and returns them.
func takeStale[M message.Command | message.Event](list *[]M, due func(M) bool) (taken []M) {
	for len(*list) > 0 && due((*list)[0]) {
		taken, *list = append(taken, (*list)[0]), (*list)[1:]
	}
	return taken
}

// carry does to one message what its fault says.
func (n *network) carry(c *connection, ordered *lane, task message.TaskID, f Fault, expendable bool, deliver func()) {
	n.wires.Lock()
	breaks := f.Do == Break && c.report != nil && !c.broken
	c.broken = c.broken || breaks
	broken, report := c.broken, c.report
	if f.Do == Echo && expendable {
		n.haunts = append(n.haunts, &haunt{deliver, echoes})
	}
	n.wires.Unlock()

	switch {
	case breaks:
		failed := message.Failed{Err: fmt.Errorf("%w: the connection broke", ErrInjected)}
		c.events.send(n.ended, 0, func() { report(message.Event{Attempt: c.attempt, Task: task, Body: failed}) })
	case broken || f.Do == Drop:
	case !expendable:
		ordered.send(n.ended, f.delay(), deliver)
	case f.Do == Repeat:
		deliver()
		fallthrough
	case f.Do == Delay:
		new(lane).send(n.ended, f.Wait, deliver)
	default:
		deliver()
	}
}

// haunt delivers the echoes, if b is the barrier of a new checkpoint.
func (n *network) haunt(b message.Barrier) {
	var due []func()
	n.wires.Lock()
	if b.ID != n.triggered.ID {
		n.triggered = b
		for _, h := range n.haunts {
			due = append(due, h.deliver)
			h.left--
		}
		n.haunts = slices.DeleteFunc(n.haunts, func(h *haunt) bool { return h.left == 0 })
	}
	n.wires.Unlock()
	for _, deliver := range due {
		deliver()
	}
}

func (p *process) Channel(from, to message.TaskID) func(deliver func()) {
	if !slices.ContainsFunc(p.Schedule.Faults, func(f Fault) bool { return f.At == Element }) {
		return nil
	}
	l := new(lane)
	where := func() string { return describe(from) + " to " + describe(to) }
	return func(deliver func()) { l.send(p.ended, p.reach(where, Element).delay(), deliver) }
}

func (f Fault) delay() time.Duration {
	if f.Do == Delay {
		return f.Wait
	}
	return 0
}
