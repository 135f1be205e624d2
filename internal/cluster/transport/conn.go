// Package transport joins the processes of a cluster. A connection is one gRPC stream of
// messages in each direction, with heartbeats, between peers that have proven who they are.
package transport

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/weir/weir/internal/base/mailbox"
)

// MaxMessage is the size of the longest message. A sink's transaction may take 1 GiB.
const MaxMessage = 1<<30 + 64<<20

// beats is the number of heartbeats in one timeout.
const beats = 5

var errClosed = errors.New("the connection was closed")

// A Refusal is the error of a peer that will not have this process as it is.
type Refusal string

func (r Refusal) Error() string { return string(r) }

// A Conn is one end of a connection. One goroutine receives; any may use the rest.
type Conn struct {
	// Peer is the address of the other end.
	Peer string

	ctx     context.Context
	cancel  context.CancelCauseFunc
	stream  stream
	timeout time.Duration
	silence *time.Timer // runs while this end waits for the other
	signal  *mailbox.Signal
	posted  *mailbox.Box[post]
	written chan struct{} // closed when write has returned
}

// A stream is either end of gRPC's.
type stream interface {
	SendMsg(any) error
	RecvMsg(any) error
}

// A post is a message, or else a request to be told that those before it have left.
type post struct {
	message []byte
	flushed chan struct{}
}

func newConn(ctx context.Context, peer string, timeout time.Duration) *Conn {
	c := &Conn{Peer: peer, timeout: timeout, signal: mailbox.NewSignal(), written: make(chan struct{})}
	c.ctx, c.cancel = context.WithCancelCause(ctx)
	c.posted = mailbox.New[post](c.signal)
	c.silence = time.AfterFunc(timeout, func() { c.cancel(fmt.Errorf("nothing has been heard from it for %v", timeout)) })
	return c
}

// Context ends with the connection. Its cause says why.
func (c *Conn) Context() context.Context { return c.ctx }

// Close ends the connection, and drops what has not left. cause may be nil.
func (c *Conn) Close(cause error) {
	if cause == nil {
		cause = errClosed
	}
	c.cancel(cause)
}

// Post queues a message, and keeps its bytes. It never waits, so the protocol above must
// bound what is under way.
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

// Flush waits until the peer's flow control has let all that was posted leave.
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

// write sends until the connection ends. A failed send does not say why, and leaves that
// to the receiver.
func (c *Conn) write() {
	defer close(c.written)
	heart := time.NewTicker(c.timeout / beats)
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
