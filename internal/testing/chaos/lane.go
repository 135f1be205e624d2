package chaos

import (
	"sync"
	"time"
)

// A lane delivers in order, so one that is delayed holds up all behind it.
type lane struct {
	mu    sync.Mutex
	queue []func() // the first is being delivered
}

// send never waits. Closing cut ends the delay.
func (l *lane) send(cut <-chan struct{}, delay time.Duration, deliver func()) {
	l.mu.Lock()
	idle := len(l.queue) == 0
	if idle && delay == 0 {
		l.mu.Unlock()
		deliver()
		return
	}
	defer l.mu.Unlock()
	l.queue = append(l.queue, func() {
		sleep(cut, delay)
		deliver()
	})
	if idle {
		go l.drain()
	}
}

func (l *lane) drain() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for ; len(l.queue) > 0; l.queue = l.queue[1:] {
		deliver := l.queue[0]
		l.mu.Unlock()
		deliver()
		l.mu.Lock()
	}
}
