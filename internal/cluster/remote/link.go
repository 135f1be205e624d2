package remote

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"

	"github.com/weir/weir/internal/cluster/transport"
	"github.com/weir/weir/internal/codec"
	"github.com/weir/weir/internal/task/exchange"
	"github.com/weir/weir/internal/task/message"
	"github.com/weir/weir/restart"
)

// A link carries the pipelined channels between two workers that start with one attempt, in
// both directions. It accepts every message at once, which is safe because credits limit what
// each channel can send. A slow consumer therefore holds up neither other channels nor barriers.
type link struct {
	id   linkID
	ctx  context.Context // ctx ends when none of the link's tasks is left.
	end  context.CancelFunc
	fail func(message.TaskID, error)

	mu      sync.Mutex
	halves  map[channelKey]half
	conn    *transport.Conn
	waiting [][]byte // waiting holds what was posted before conn was attached.
}

// A half is this worker's end of a channel.
type half struct {
	*exchange.Channel
	task     message.TaskID
	outgoing bool
}

func newLink(ctx context.Context, id linkID, fail func(message.TaskID, error)) *link {
	l := &link{id: id, fail: fail, halves: map[channelKey]half{}}
	l.ctx, l.end = context.WithCancel(ctx)
	return l
}

// outgoing adds a channel from a task of this worker, before the link runs.
func (l *link) outgoing(key channelKey, task message.TaskID, pack func([]byte, exchange.Batch) ([]byte, error)) *exchange.Channel {
	var scratch []byte
	failed := false
	c := exchange.Outgoing(func(e exchange.Element) {
		if failed {
			return // No barrier may pass records that were not sent.
		}
		var err error
		scratch, err = appendElement(scratch[:0], key, e, pack)
		if len(scratch) > transport.MaxMessage { // Sending it would break the connection, which looks like an outage.
			err = fmt.Errorf("a batch of records: %w", codec.TooLarge(codec.MaxBytes))
		}
		if err != nil {
			failed = true
			l.fail(task, err)
			return
		}
		l.post(append([]byte(nil), scratch...))
		if cap(scratch) > keptScratch {
			scratch = nil
		}
	})
	l.halves[key] = half{c, task, true}
	return c
}

// keptScratch is the largest buffer that a channel holds on to.
const keptScratch = 64 << 10

// incoming adds a channel to a task of this worker, before the link runs.
func (l *link) incoming(key channelKey, task message.TaskID) *exchange.Channel {
	credit := appendHead(nil, key, creditKind)
	c := exchange.Incoming(func() { l.post(credit) })
	l.halves[key] = half{c, task, false}
	return c
}

func (l *link) post(m []byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.conn == nil {
		l.waiting = append(l.waiting, m)
	} else {
		l.conn.Post(m)
	}
}

// run uses a connection until that breaks, or the link ends.
func (l *link) run(c *transport.Conn) (err error) {
	if !l.attach(c) {
		return errors.New("the link has a connection already")
	}
	defer context.AfterFunc(l.ctx, func() { c.Close(nil) })()
	for err == nil {
		var m []byte
		m, err = c.Receive(transport.MaxMessage)
		if err == nil {
			err = l.deliver(m)
		}
	}
	l.broken(err)
	return err
}

func (l *link) attach(c *transport.Conn) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.conn != nil {
		return false
	}
	for _, m := range l.waiting {
		c.Post(m)
	}
	l.conn, l.waiting = c, nil
	return true
}

func (l *link) deliver(m []byte) error {
	key, e, err := parseElement(m)
	if err != nil {
		return err
	}
	l.mu.Lock()
	h, ok := l.halves[key]
	l.mu.Unlock()
	switch {
	case !ok: // The channel's task has been cancelled.
	case h.outgoing != (e.Kind == creditKind):
		return errMalformed
	case h.outgoing:
		h.Credit()
	default:
		h.Receive(e)
	}
	return nil
}

// broken fails the link's tasks. The peer also hangs up when its own tasks are cancelled. In that
// case the scheduler has already given up the tasks on this side, and ignores their failure.
func (l *link) broken(cause error) {
	tasks := map[message.TaskID]bool{}
	l.mu.Lock()
	for _, h := range l.halves {
		tasks[h.task] = true
	}
	l.mu.Unlock()
	for task := range tasks {
		l.fail(task, restart.Outage(cause))
	}
}

// drop removes the channels of cancelled tasks, and reports whether the link has ended.
func (l *link) drop(tasks map[message.TaskID]bool) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	maps.DeleteFunc(l.halves, func(_ channelKey, h half) bool { return tasks[h.task] })
	if len(l.halves) > 0 {
		return false
	}
	l.end()
	return true
}

// links holds a worker's links. The zero value is ready for use.
type links struct {
	mu    sync.Mutex
	all   map[linkID]*link
	added chan struct{} // added is closed when the next link is added.
}

func (ls *links) add(l *link) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if ls.all == nil {
		ls.all = map[linkID]*link{}
	}
	ls.all[l.id] = l
	if ls.added != nil {
		close(ls.added)
		ls.added = nil
	}
}

// await waits for a link, since the peer may have had its deployment first. If the link is
// never made, the peer's tasks get cancelled, and it hangs up.
func (ls *links) await(ctx context.Context, id linkID) (*link, error) {
	for {
		ls.mu.Lock()
		if ls.added == nil {
			ls.added = make(chan struct{})
		}
		l, added := ls.all[id], ls.added
		ls.mu.Unlock()
		if l != nil {
			return l, nil
		}
		select {
		case <-added:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

func (ls *links) drop(cancelled []message.TaskID) {
	tasks := map[message.TaskID]bool{}
	for _, id := range cancelled {
		tasks[id] = true
	}
	ls.mu.Lock()
	defer ls.mu.Unlock()
	maps.DeleteFunc(ls.all, func(_ linkID, l *link) bool { return l.drop(tasks) })
}
