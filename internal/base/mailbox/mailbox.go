// Package mailbox lets a goroutine that does one thing at a time be woken,
// interrupted and sent messages, by others that must never wait for it.
package mailbox

import (
	"slices"
	"sync"
	"sync/atomic"
)

// A Signal belongs to one goroutine. Any other may wake or interrupt it.
type Signal struct {
	interrupted atomic.Bool
	// idle says that the owner waits, or is in Away.
	idle atomic.Bool
	// probed says that Responds has been called, and the owner has not shown progress since.
	probed atomic.Bool
	woken  chan struct{}
	// interrupted is read for every record, so the padding keeps other writes off its cache line.
	_ [40]byte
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
func (s *Signal) Clear() {
	s.interrupted.Store(false)
	s.probed.Store(false)
}

// Wait waits to be woken. The owner must expect to be woken for nothing.
func (s *Signal) Wait() {
	s.idle.Store(true)
	<-s.woken
	s.idle.Store(false)
	s.probed.Store(false)
}

// Away runs work that is known to take long and cannot be interrupted, such as a download. The
// watchdog does not take the owner for stuck meanwhile.
func (s *Signal) Away(work func()) {
	s.idle.Store(true)
	defer s.idle.Store(false)
	work()
}

// Responds reports whether the owner waits, is away, or has called Clear since the
// last call. It interrupts an owner at work, so that the next call can tell again.
func (s *Signal) Responds() bool {
	if s.idle.Load() {
		return true
	}
	defer s.Interrupt()
	return !s.probed.Swap(true)
}

// Woken returns the channel that Wait receives from, for an owner that has to select.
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

// Remove drops the messages that match.
func (b *Box[T]) Remove(match func(T) bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.queue = slices.DeleteFunc(b.queue, match)
}

// Take removes and returns all messages, oldest first.
func (b *Box[T]) Take() []T {
	b.mu.Lock()
	defer b.mu.Unlock()
	all := b.queue
	b.queue = nil
	return all
}
