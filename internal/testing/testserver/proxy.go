package testserver

import (
	"net"
	"sync"
	"testing"
)

// A Proxy stands for the network between two processes, which a test can cut.
type Proxy struct {
	listener net.Listener
	running  sync.WaitGroup

	mu     sync.Mutex
	mended sync.Cond
	target string
	cut    bool
	conns  map[net.Conn]bool // nil once it is closed
}

// StartProxy starts one that lasts until the end of the test.
func StartProxy(tb testing.TB, target string) *Proxy {
	tb.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		tb.Fatal(err)
	}
	p := &Proxy{listener: listener, target: target, conns: map[net.Conn]bool{}}
	p.mended.L = &p.mu
	tb.Cleanup(p.close)
	p.running.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			p.running.Go(func() { p.serve(client) })
		}
	})
	return p
}

// Address returns the one to dial.
func (p *Proxy) Address() string { return p.listener.Addr().String() }

// Aim sends new connections elsewhere.
func (p *Proxy) Aim(target string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.target = target
}

// Cut lets nothing pass, not even the news that an end has hung up. Once it is mended, what
// was held arrives late, as TCP would have it.
func (p *Proxy) Cut(cut bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cut = cut
	p.mended.Broadcast()
}

// Reset breaks the connections that there are.
func (p *Proxy) Reset() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for c := range p.conns {
		c.Close()
	}
	clear(p.conns)
}

func (p *Proxy) close() {
	p.listener.Close()
	p.mu.Lock()
	for c := range p.conns {
		c.Close()
	}
	p.conns = nil
	p.mu.Unlock()
	p.Cut(false)
	p.running.Wait()
}

// await returns the target, when the network is whole.
func (p *Proxy) await() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.cut {
		p.mended.Wait()
	}
	return p.target
}

func (p *Proxy) track(c net.Conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.conns == nil {
		c.Close()
	} else {
		p.conns[c] = true
	}
}

func (p *Proxy) serve(client net.Conn) {
	defer client.Close()
	p.track(client)
	server, err := net.Dial("tcp", p.await())
	if err != nil {
		return
	}
	p.track(server)
	p.running.Go(func() { p.pump(server, client) })
	p.pump(client, server)
}

func (p *Proxy) pump(to, from net.Conn) {
	defer to.Close()
	buffer := make([]byte, 32<<10)
	for {
		n, err := from.Read(buffer)
		p.await()
		if err != nil {
			return
		}
		if _, err := to.Write(buffer[:n]); err != nil {
			return
		}
	}
}
