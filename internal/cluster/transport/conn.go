// Package transport joins the processes of a cluster. A connection is one gRPC stream of
// messages in each direction, with heartbeats, between peers that have proven who they are.
package transport

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/benbjohnson/clock"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/weir/weir/internal/base/mailbox"
)

// MaxMessage is the size of the longest message. A sink's transaction may take 1 GiB.
const MaxMessage = 1<<30 + 64<<20

// beats is the number of heartbeats in one timeout.
const beats = 5

var errClosed = errors.New("the connection was closed")

// A Refusal is the error of a peer that rejects this process for good, so that trying again is useless.
type Refusal string

func (r Refusal) Error() string { return string(r) }

// A Conn is one end of a connection. Only one goroutine may call Receive. The other methods are
// safe for concurrent use.
type Conn struct {
	// Peer is the address of the other end.
	Peer string

	ctx     context.Context
	cancel  context.CancelCauseFunc
	stream  stream
	timeout time.Duration
	clock   clock.Clock
	silence *clock.Timer // silence runs while this end waits for the other.
	signal  *mailbox.Signal
	posted  *mailbox.Box[post]
	written chan struct{} // written is closed when write has returned.
}

// A stream is the client's or the server's end of a gRPC stream.
type stream interface {
	SendMsg(any) error
	RecvMsg(any) error
}

// A post is an item in the send queue. It is either a message, or a marker whose flushed channel
// is closed once the messages before it have been sent.
type post struct {
	message []byte
	flushed chan struct{}
}

// newConn returns a connection that has no stream yet, and whose silence timer is running.
func (e Endpoint) newConn(ctx context.Context, peer string) *Conn {
	c := &Conn{Peer: peer, timeout: e.Timeout, clock: e.Clock, signal: mailbox.NewSignal(), written: make(chan struct{})}
	c.ctx, c.cancel = context.WithCancelCause(ctx)
	c.posted = mailbox.New[post](c.signal)
	c.silence = e.Clock.AfterFunc(e.Timeout, func() { c.cancel(fmt.Errorf("nothing has been heard from it for %v", e.Timeout)) })
	return c
}

// Context ends with the connection. Its cause says why.
func (c *Conn) Context() context.Context { return c.ctx }

// Close ends the connection, and drops the messages that have not been sent. cause may be nil.
func (c *Conn) Close(cause error) {
	if cause == nil {
		cause = errClosed
	}
	c.cancel(cause)
}

// Post queues a message, and takes ownership of its bytes. It never blocks, so the caller's
// protocol must limit how much is queued.
func (c *Conn) Post(message []byte) {
	if len(message) > MaxMessage {
		c.Close(tooLong(MaxMessage))
	} else if c.ctx.Err() == nil {
		c.posted.Put(post{message: message})
	}
}

func tooLong(limit int) error {
	return fmt.Errorf("a message is longer than the limit of %d bytes", limit)
}

// Flush waits until the peer's flow control has let all posted messages be sent.
func (c *Conn) Flush() error {
	flushed := make(chan struct{})
	c.posted.Put(post{flushed: flushed})
	select {
	case <-flushed:
		return nil
	case <-c.ctx.Done():
		return context.Cause(c.ctx)
	}
}

// write sends messages and heartbeats until the connection ends. gRPC does not say why a send
// has failed, so it is left to Receive to report the cause.
func (c *Conn) write() {
	defer close(c.written)
	heart := c.clock.Ticker(c.timeout / beats)
	defer heart.Stop()
	for err := error(nil); err == nil; {
		select {
		case <-c.ctx.Done():
			return
		case <-heart.C:
			err = c.stream.SendMsg(&frame{kind: heartbeat})
		case <-c.signal.Woken():
			err = c.send(c.posted.Take())
		}
	}
}

func (c *Conn) send(posts []post) error {
	for _, p := range posts {
		if p.flushed != nil {
			close(p.flushed)
			continue
		}
		for ; len(p.message) > frameBytes; p.message = p.message[frameBytes:] {
			if err := c.stream.SendMsg(&frame{partial, p.message[:frameBytes]}); err != nil {
				return err
			}
		}
		if err := c.stream.SendMsg(&frame{final, p.message}); err != nil {
			return err
		}
	}
	return nil
}

// Receive returns the next message, which belongs to the caller. It ends the connection if
// the message grows past limit, or the peer is silent for the timeout.
func (c *Conn) Receive(limit int) ([]byte, error) {
	defer c.silence.Stop()
	var f frame
	for f.kind != final && c.ctx.Err() == nil {
		c.silence.Reset(c.timeout)
		if err := c.stream.RecvMsg(&f); err != nil {
			c.Close(plain(err))
		} else if len(f.data) > limit {
			c.Close(tooLong(limit))
		}
	}
	if c.ctx.Err() != nil {
		return nil, context.Cause(c.ctx)
	}
	return f.data, nil
}

// plain turns gRPC's error into the one that the peer gave, or that says what broke.
func plain(err error) error {
	switch s := status.Convert(err); {
	case errors.Is(err, io.EOF), s.Code() == codes.Canceled:
		return errClosed
	case s.Code() == codes.PermissionDenied:
		return Refusal(s.Message())
	default:
		return errors.New(s.Message())
	}
}

// statusOf is the inverse of plain.
func statusOf(err error) error {
	if refusal, ok := errors.AsType[Refusal](err); ok {
		return status.Error(codes.PermissionDenied, string(refusal))
	} else if errors.Is(err, errClosed) {
		return nil
	}
	return status.Error(codes.Unavailable, err.Error())
}
