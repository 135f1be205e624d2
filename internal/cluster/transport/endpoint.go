package transport

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/benbjohnson/clock"
	"google.golang.org/grpc"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
)

// These names must never change, so that a process of another release can be told why it is refused.
const (
	service      = "weir.Cluster"
	method       = "Connect"
	tokenHeader  = "authorization"
	buildHeader  = "weir-build"
	timingHeader = "weir-timeout"
)

// An Endpoint holds one process's settings for its connections. A peer is refused unless it has
// the same build, timeout and token.
type Endpoint struct {
	Security
	// Build identifies the program's binary.
	Build string
	// Timeout is the silence after which a peer counts as gone.
	Timeout time.Duration
	// Clock times the heartbeats and that silence.
	Clock clock.Clock
}

// Dial connects to an address. host is the name that the address was resolved from, which the
// peer's certificate must match. The connection ends with ctx at the latest. The caller must
// call done, which closes the connection and waits for its goroutines.
func (e Endpoint) Dial(ctx context.Context, address, host string) (_ *Conn, done func(), _ error) {
	if err := e.Admit(address); err != nil {
		return nil, nil, err
	}
	creds, err := e.asClient(host)
	if err != nil {
		return nil, nil, err
	}
	// Each stream gets its own client, because gRPC would keep using a socket that has been cut off.
	client, err := grpc.NewClient("passthrough:///"+address, grpc.WithTransportCredentials(creds), grpc.WithNoProxy(), grpc.WithDisableRetry(),
		grpc.WithStaticStreamWindowSize(windowBytes), grpc.WithStaticConnWindowSize(windowBytes),
		grpc.WithDefaultCallOptions(grpc.ForceCodecV2(frames{}), grpc.MaxCallRecvMsgSize(frameBytes+1)))
	if err != nil {
		return nil, nil, err
	}
	c := e.newConn(ctx, address)
	defer c.silence.Stop()
	headers := metadata.Pairs(tokenHeader, "Bearer "+e.Token, buildHeader, e.Build, timingHeader, e.Timeout.String())
	c.stream, err = client.NewStream(metadata.NewOutgoingContext(c.ctx, headers), &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, "/"+service+"/"+method)
	if err != nil {
		c.Close(plain(err))
		return nil, nil, errors.Join(context.Cause(c.ctx), client.Close())
	}
	go c.write()
	return c, func() {
		c.Close(nil)
		_ = client.Close() // Close fails only when it is called twice.
		<-c.written
	}, nil
}

// A Server takes connections.
type Server struct {
	endpoint Endpoint
	listener net.Listener
	grpc     *grpc.Server
	running  sync.WaitGroup
}

// Listen binds an address. The server must be closed.
func (e Endpoint) Listen(address string) (*Server, error) {
	if err := e.Admit(address); err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	return &Server{endpoint: e, listener: listener, grpc: grpc.NewServer(
		grpc.Creds(e.asServer()), grpc.ForceServerCodecV2(frames{}), grpc.WaitForHandlers(true),
		grpc.MaxRecvMsgSize(frameBytes+1), grpc.MaxHeaderListSize(16<<10), grpc.MaxConcurrentStreams(1),
		grpc.StaticStreamWindowSize(windowBytes), grpc.StaticConnWindowSize(windowBytes),
		// These free the sockets of peers that never get as far as a stream, or vanish after one.
		// gRPC times them by the system's clock.
		grpc.ConnectionTimeout(e.Timeout), grpc.KeepaliveParams(keepalive.ServerParameters{MaxConnectionIdle: e.Timeout, Time: time.Minute}),
	)}, nil
}

// Addr returns the address, with the port that was picked for port 0.
func (s *Server) Addr() net.Addr { return s.listener.Addr() }

// Serve calls handle with each connection from now on, on a goroutine of its own. handle's
// error is sent to the peer. handle must return once the connection has ended.
func (s *Server) Serve(handle func(*Conn) error) {
	s.grpc.RegisterService(&grpc.ServiceDesc{ServiceName: service, Streams: []grpc.StreamDesc{{
		StreamName: method, ClientStreams: true, ServerStreams: true,
		Handler: func(_ any, stream grpc.ServerStream) error { return statusOf(s.accept(stream, handle)) },
	}}}, nil)
	s.running.Go(func() { _ = s.grpc.Serve(s.listener) }) // Serve returns only when the listener has closed.
}

// accept serves one stream. It returns as soon as the connection ends, because returning is the
// only way for a gRPC server to end a stream.
func (s *Server) accept(stream grpc.ServerStream, handle func(*Conn) error) error {
	if err := s.endpoint.check(stream.Context()); err != nil {
		return err
	}
	from, _ := peer.FromContext(stream.Context())
	c := s.endpoint.newConn(context.Background(), from.Addr.String())
	c.silence.Stop()
	c.stream = stream
	s.running.Go(c.write)
	s.running.Go(func() { c.Close(handle(c)) })
	select {
	case <-c.ctx.Done():
	case <-stream.Context().Done():
		c.Close(nil)
	}
	return context.Cause(c.ctx)
}

// check admits a peer by its headers alone, so that no message from a stranger is ever decoded.
func (e Endpoint) check(ctx context.Context) error {
	header := func(name string) string { return strings.Join(metadata.ValueFromIncomingContext(ctx, name), ",") }
	// HTTP drops the space after the scheme if there is no token.
	got := sha256.Sum256([]byte(strings.TrimSpace(header(tokenHeader))))
	want := sha256.Sum256([]byte(strings.TrimSpace("Bearer " + e.Token)))
	switch {
	case subtle.ConstantTimeCompare(got[:], want[:]) != 1:
		return Refusal("the cluster token is missing or wrong")
	case header(buildHeader) != e.Build:
		return Refusal(fmt.Sprintf("it runs another build, %s, and this is %.64s; all processes must run the same binary", e.Build, header(buildHeader)))
	case header(timingHeader) != e.Timeout.String():
		return Refusal(fmt.Sprintf("its --heartbeat-timeout is %v, and all processes must have the same", e.Timeout))
	}
	return nil
}

// Close ends all connections, and waits for their handlers.
func (s *Server) Close() {
	s.grpc.Stop()
	_ = s.listener.Close() // Stop has closed it already if Serve was called.
	s.running.Wait()
}
