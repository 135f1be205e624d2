package postgres_test

import (
	"bytes"
	"context"
	"io"
	"net"
	"strings"
	"sync"
)

// A trap is sprung by the first data for the server that has a text in it.
type trap struct {
	text string
	// spring is called before the data is passed on, and says whether it is.
	spring func(client net.Conn) bool
}

// proxy returns a URL that leads to the server through traps, which are sprung in order.
func (d *db) proxy(traps ...trap) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	d.ok(err)
	var wg sync.WaitGroup
	d.Cleanup(func() {
		l.Close()
		wg.Wait()
	})
	var mu sync.Mutex
	next := func(data []byte) (t trap, ok bool) {
		mu.Lock()
		defer mu.Unlock()
		ok = len(traps) > 0 && bytes.Contains(data, []byte(traps[0].text))
		if ok {
			t, traps = traps[0], traps[1:]
		}
		return t, ok
	}
	wg.Go(func() {
		for client, err := l.Accept(); err == nil; client, err = l.Accept() {
			wg.Go(func() { relay(client, d.address, next) })
		}
	})
	return strings.Replace(d.url, d.address, l.Addr().String(), 1)
}

func relay(client net.Conn, address string, next func([]byte) (trap, bool)) {
	defer client.Close()
	upstream, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	defer upstream.Close()
	go func() {
		_, _ = io.Copy(client, upstream)
		client.Close()
	}()
	for buf := make([]byte, 1<<16); err == nil; {
		var n int
		n, err = client.Read(buf)
		if t, ok := next(buf[:n]); ok && !t.spring(client) {
			return
		}
		_, _ = upstream.Write(buf[:n]) // if this fails, so does the copy above
	}
}

// cutAt drops the connection in place of the data.
func cutAt(text string) trap { return trap{text, func(net.Conn) bool { return false }} }

// loseReplyTo delivers the data once the client is gone.
func loseReplyTo(text string) trap {
	return trap{text, func(client net.Conn) bool { return client.Close() == nil }}
}

// freezeAt holds the data back, from when it closes frozen until ctx ends.
func freezeAt(ctx context.Context, text string, frozen chan<- struct{}) trap {
	return trap{text, func(net.Conn) bool {
		close(frozen)
		<-ctx.Done()
		return true
	}}
}

// notice calls f, and lets the data pass.
func notice(text string, f func()) trap {
	return trap{text, func(net.Conn) bool {
		f()
		return true
	}}
}
