package kafka_test

import (
	"context"
	"encoding/binary"
	"net"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weir/weir/connector/kafka"
)

// A request is on its way from a client to the broker.
type request struct {
	key kmsg.Key
	// hangUp, once set, cuts the connection in place of sending the request.
	hangUp bool
	// refusal, once set, answers an EndTxn in the broker's stead.
	refusal *kerr.Error

	// frame has the size, the key, the version, a serial number, the client's name and the body.
	frame []byte
}

// tap returns a cluster whose clients show each request to see, which may hold it or change its
// fate. Unlike kfake's hooks, this works with any broker. It takes the place of an earlier tap.
func (b *broker) tap(see func(*request)) kafka.Cluster {
	return b.cluster.With(kgo.Dialer(func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return &tappedConn{Conn: conn, see: see, refusals: make(chan []byte, 1)}, nil
	}))
}

// endTxn decodes a request of that kind.
func (r *request) endTxn(t testing.TB) *kmsg.EndTxnRequest {
	req := kmsg.NewPtrEndTxnRequest()
	req.Version = r.version()
	body := r.frame[14+binary.BigEndian.Uint16(r.frame[12:]):]
	if req.IsFlexible() {
		body = body[1:] // the header's empty list of tags
	}
	if err := req.ReadFrom(body); err != nil {
		t.Error(err)
	}
	return req
}

func (r *request) version() int16 { return int16(binary.BigEndian.Uint16(r.frame[6:])) }

// refuse returns the frame of the answer.
func (r *request) refuse() []byte {
	resp := kmsg.NewPtrEndTxnResponse()
	resp.Version, resp.ErrorCode = r.version(), r.refusal.Code
	frame := append(make([]byte, 4), r.frame[8:12]...)
	if resp.IsFlexible() {
		frame = append(frame, 0)
	}
	frame = resp.AppendTo(frame)
	binary.BigEndian.PutUint32(frame, uint32(len(frame)-4))
	return frame
}

// A tappedConn relies on the client to write each request in one piece, to read only when an
// answer is due, and to have nothing else under way on the connection of an EndTxn.
type tappedConn struct {
	net.Conn
	see      func(*request)
	refusals chan []byte
	unread   []byte // of a refusal
}

func (c *tappedConn) Write(frame []byte) (int, error) {
	r := &request{key: kmsg.Key(binary.BigEndian.Uint16(frame[4:])), frame: frame}
	c.see(r)
	switch {
	case r.hangUp:
		c.Close()
	case r.refusal != nil:
		c.refusals <- r.refuse()
		return len(frame), nil //nolint:nilerr // The refusal is the answer that the client reads.
	}
	return c.Conn.Write(frame)
}

func (c *tappedConn) Read(p []byte) (int, error) {
	if len(c.unread) == 0 {
		select {
		case c.unread = <-c.refusals:
		default:
			return c.Conn.Read(p)
		}
	}
	n := copy(p, c.unread)
	c.unread = c.unread[n:]
	return n, nil
}
