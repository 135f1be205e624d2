package transport

import (
	"context"
	"testing"
	"time"

	"github.com/benbjohnson/clock"
)

// A scriptedStream lets a test play the peer, one frame at a time.
type scriptedStream struct {
	ctx context.Context
	// receiving gets a value whenever the connection starts to wait for a frame.
	receiving chan struct{}
	in, out   chan frameKind
}

func (s scriptedStream) SendMsg(f any) error {
	select {
	case s.out <- f.(*frame).kind:
		return nil
	case <-s.ctx.Done():
		return s.ctx.Err()
	}
}

func (s scriptedStream) RecvMsg(f any) error {
	s.receiving <- struct{}{}
	select {
	case f.(*frame).kind = <-s.in:
		return nil
	case <-s.ctx.Done():
		return s.ctx.Err()
	}
}

func scriptedConn(t *testing.T, mock *clock.Mock) (*Conn, scriptedStream) {
	c := Endpoint{Timeout: time.Hour, Clock: mock}.newConn(t.Context(), "peer")
	peer := scriptedStream{ctx: c.Context(), receiving: make(chan struct{}, 1), in: make(chan frameKind), out: make(chan frameKind)}
	c.stream = peer
	return c, peer
}

func TestHeartbeatsPutOffTheTimeout(t *testing.T) {
	mock := clock.NewMock()
	c, peer := scriptedConn(t, mock)
	ended := make(chan error, 1)
	go func() {
		_, err := c.Receive(0)
		ended <- err
	}()
	for range 3 {
		<-peer.receiving
		mock.Add(time.Hour - time.Nanosecond)
		select {
		case peer.in <- heartbeat:
		case err := <-ended:
			t.Fatalf("the connection has ended before its timeout: %v", err)
		}
	}
	<-peer.receiving
	mock.Add(time.Hour)
	if err := <-ended; err == nil || err.Error() != "nothing has been heard from it for 1h0m0s" {
		t.Errorf("the connection has ended with: %v", err)
	}
}

func TestHeartbeatsFollowTheClock(t *testing.T) {
	mock := clock.NewMock()
	c, peer := scriptedConn(t, mock)
	c.silence.Stop()
	go c.write()
	// Once a message has left, the writer's ticker is running.
	c.Post(nil)
	<-peer.out
	for range 2 * beats {
		mock.Add(time.Hour / beats)
		if kind := <-peer.out; kind != heartbeat {
			t.Fatalf("got a frame of kind %d, want a heartbeat", kind)
		}
	}
}
