// Package mailbox lets a goroutine that does one thing at a time be woken,
// interrupted and sent messages, by others that must never wait for it.
package mailbox

import (
	"sync"
	"sync/atomic"
)

// A Signal belongs to one goroutine. Any other may wake or interrupt it.
type Signal struct {
	interrupted atomic.Bool
	woken       chan struct{}
	_           [48]byte // the flag is read for every record; keep other writes off its cache line
}

// NewSignal returns a signal that is not set.
func NewSignal() *Signal { return &Signal{woken: make(chan struct{}, 1)} }

// Wake ends the owner's current or next wait.
func (s *Signal) Wake() {
	select {
	case s.woken <- struct{}{}:
	default:
	}
}

// Interrupt also asks the owner to break off its work at the next safe point.
func (s *Signal) Interrupt() {
	s.interrupted.Store(true)
	s.Wake()
}

// Interrupted reports whether Interrupt was called since Clear.
func (s *Signal) Interrupted() bool { return s.interrupted.Load() }

// Clear is called by the owner before it looks at what may have interrupted it.
func (s *Signal) Clear() { s.interrupted.Store(false) }

// Woken is what the owner waits on. It must expect to be woken for nothing.
func (s *Signal) Woken() <-chan struct{} { return s.woken }

// A Box is an unbounded queue that interrupts its owner. The protocol that
// uses it must bound the messages in flight.
type Box[T any] struct {
	signal *Signal
	mu     sync.Mutex
	queue  []T
}

// New returns a box for the owner of signal.
func New[T any](signal *Signal) *Box[T] { return &Box[T]{signal: signal} }

// Put adds a message.
func (b *Box[T]) Put(m T) {
	b.mu.Lock()
	b.queue = append(b.queue, m)
	b.mu.Unlock()
	b.signal.Interrupt()
}

// Take removes and returns all messages, oldest first.
func (b *Box[T]) Take() []T {
	b.mu.Lock()
	defer b.mu.Unlock()
	all := b.queue
	b.queue = nil
	return all
}
