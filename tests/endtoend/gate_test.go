//go:build unix

package endtoend

import (
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
)

// A gate is a proxy between jobs and a server. It can hold a request or its reply, which
// keeps a job at a known point for as long as a test needs.
type gate struct {
	listener net.Listener
	target   atomic.Pointer[string]
	refused  atomic.Int64 // connections that have found the server away
	*traps
}

// traps are those that await a request. The gates of a cluster's brokers share theirs.
type traps struct {
	mu    sync.Mutex
	armed []*trap
}

// A trap holds the first request that matches, or the reply to it.
type trap struct {
	match    func(request []byte) bool
	reply    bool
	sprung   chan struct{}
	released chan struct{}
	once     sync.Once
	passes   bool
}

func newGate(t *testing.T, target string) *gate { return new(traps).newGate(t, target) }

func (ts *traps) newGate(t *testing.T, target string) *gate {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	g := &gate{listener: listener, traps: ts}
	g.target.Store(&target)
	t.Cleanup(func() { listener.Close() })
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go g.serve(client)
		}
	}()
	return g
}

func (g *gate) address() string { return g.listener.Addr().String() }

func (ts *traps) arm(t *testing.T, match func([]byte) bool, reply bool) *trap {
	tr := &trap{match: match, reply: reply, sprung: make(chan struct{}), released: make(chan struct{})}
	t.Cleanup(func() { tr.release(false) })
	ts.add(tr)
	return tr
}

func (ts *traps) add(tr *trap) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	ts.armed = append(ts.armed, tr)
}

// catch disarms and returns the trap for a request, if there is one.
func (ts *traps) catch(request []byte) *trap {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	for i, tr := range ts.armed {
		if !isClosed(tr.released) && tr.match(request) {
			ts.armed = slices.Delete(ts.armed, i, i+1)
			return tr
		}
	}
	return nil
}

// release sends on what is held, even if its sender has died, or else cuts the connection.
func (tr *trap) release(pass bool) {
	tr.once.Do(func() {
		tr.passes = pass
		close(tr.released)
	})
}

func (tr *trap) hold() (pass bool) {
	close(tr.sprung)
	<-tr.released
	return tr.passes
}

func (g *gate) serve(client net.Conn) {
	defer client.Close()
	server, err := net.Dial("tcp", *g.target.Load())
	if err != nil {
		g.refused.Add(1)
		return
	}
	var awaited atomic.Pointer[trap]
	var requests sync.WaitGroup
	requests.Go(func() {
		defer server.Close()
		pump(server, client, func(request []byte) bool {
			tr := g.catch(request)
			if tr != nil && tr.reply {
				awaited.Store(tr)
			}
			return tr == nil || tr.reply || tr.hold()
		})
	})
	pump(client, server, func([]byte) bool {
		tr := awaited.Swap(nil)
		return tr == nil || tr.hold()
	})
	client.Close()
	requests.Wait()
	// Either side may hang up before the reply. Then the trap is for the next request.
	if tr := awaited.Load(); tr != nil {
		g.add(tr)
	}
}

// pump copies for as long as admit agrees. The clients write the head of a request in one
// piece, so on loopback it begins a read.
func pump(to, from net.Conn, admit func([]byte) bool) {
	buffer := make([]byte, 32<<10)
	for {
		n, err := from.Read(buffer)
		if err != nil || !admit(buffer[:n]) {
			return
		}
		if _, err := to.Write(buffer[:n]); err != nil {
			return
		}
	}
}
