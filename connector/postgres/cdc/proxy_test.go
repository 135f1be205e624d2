package cdc_test

import (
	"io"
	"math"
	"net"
	"strings"
	"sync"
	"sync/atomic"
)

// A proxy stands between a test's jobs and the server.
type proxy struct {
	// limit is how much the server can send over a new connection before that stalls.
	limit   atomic.Int64
	stalled chan struct{}

	mu    sync.Mutex
	conns []net.Conn
	down  bool
}

func newProxy(d *db) *proxy {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	d.ok(err)
	p := &proxy{stalled: make(chan struct{}, 100)}
	p.limit.Store(math.MaxInt64)
	d.url = strings.Replace(d.url, server.Address(), listener.Addr().String(), 1)
	d.Cleanup(func() {
		listener.Close()
		p.cut(true)
	})
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			p.serve(client)
		}
	}()
	return p
}

func (p *proxy) serve(client net.Conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.down {
		client.Close()
		return
	}
	upstream, err := net.Dial("tcp", server.Address())
	if err != nil {
		client.Close()
		return
	}
	p.conns = append(p.conns, client, upstream)
	go func() {
		defer upstream.Close()
		_, _ = io.Copy(upstream, client)
	}()
	go func() {
		if _, err := io.CopyN(client, upstream, p.limit.Load()); err != nil {
			client.Close()
			return
		}
		p.stalled <- struct{}{}
	}()
}

// cut ends all connections, and says whether new ones fail too.
func (p *proxy) cut(down bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, conn := range p.conns {
		conn.Close()
	}
	p.conns = nil
	p.down = down
}
