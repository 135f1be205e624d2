// Package memo remembers what is slow to find out and never changes.
package memo

import (
	"context"
	"maps"
	"sync"
	"sync/atomic"
)

// A Map holds few values that are read often. A hit takes no lock. The zero Map is empty.
type Map[K comparable, V any] struct {
	// known is replaced, and never changed.
	known atomic.Pointer[map[K]V]

	mu      sync.Mutex
	flights map[K]*flight[V]
}

// A flight is a load that is under way.
type flight[V any] struct {
	done chan struct{}
	// answered is false if the caller that loaded gave up, which is no answer for the others.
	answered bool
	value    V
	err      error
}

// Get returns the value of key, which it loads if need be. Concurrent misses share one load, and
// its error, but an error is not remembered. The load runs in its caller's goroutine, so that
// none outlives a job.
func (m *Map[K, V]) Get(ctx context.Context, key K, load func() (V, error)) (V, error) {
	for {
		if v, ok := m.lookup(key); ok {
			return v, nil
		}
		f, first := m.join(key)
		if first {
			return m.fly(ctx, key, f, load)
		}
		select {
		case <-f.done:
			if f.answered {
				return f.value, f.err
			}
		case <-ctx.Done():
			return *new(V), ctx.Err()
		}
	}
}

func (m *Map[K, V]) lookup(key K) (v V, ok bool) {
	if known := m.known.Load(); known != nil {
		v, ok = (*known)[key]
	}
	return v, ok
}

func (m *Map[K, V]) join(key K) (f *flight[V], first bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if f := m.flights[key]; f != nil {
		return f, false
	}
	if m.flights == nil {
		m.flights = map[K]*flight[V]{}
	}
	m.flights[key] = &flight[V]{done: make(chan struct{})}
	return m.flights[key], true
}

func (m *Map[K, V]) fly(ctx context.Context, key K, f *flight[V], load func() (V, error)) (V, error) {
	defer m.land(key, f)
	// Another flight may have landed since the miss.
	if v, ok := m.lookup(key); ok {
		return v, nil
	}
	f.value, f.err = load()
	f.answered = f.err == nil || ctx.Err() == nil
	return f.value, f.err
}

func (m *Map[K, V]) land(key K, f *flight[V]) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if f.answered && f.err == nil {
		next := map[K]V{key: f.value}
		if known := m.known.Load(); known != nil {
			maps.Copy(next, *known)
		}
		m.known.Store(&next)
	}
	delete(m.flights, key)
	close(f.done)
}
