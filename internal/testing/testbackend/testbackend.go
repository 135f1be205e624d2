// Package testbackend lists the state backends, so that every suite covers the same ones.
package testbackend

import (
	"testing"

	"github.com/weir/weir"
	"github.com/weir/weir/statebackend"
	"github.com/weir/weir/statebackend/hashstore"
	"github.com/weir/weir/statebackend/memory"
	"github.com/weir/weir/statebackend/pebble"
)

// OnDisk returns the backends that keep state in files.
func OnDisk() []statebackend.Backend { return []statebackend.Backend{hashstore.New(), pebble.New()} }

// All returns the memory backend, and then those on disk.
func All() []statebackend.Backend { return append([]statebackend.Backend{memory.New()}, OnDisk()...) }

// Nth goes round the backends, which divides numbered starts or cases among them.
func Nth(backends []statebackend.Backend, n int) statebackend.Backend {
	return backends[n%len(backends)]
}

// Each runs a subtest for each of the backends.
func Each(t *testing.T, backends []statebackend.Backend, test func(*testing.T, statebackend.Backend)) {
	t.Helper()
	for _, b := range backends {
		t.Run(b.Name(), func(t *testing.T) { test(t, b) })
	}
}

// Budget returns the state memory for a backend, which must be zero unless that is on disk.
func Budget(b statebackend.Backend, bytes int64) int64 {
	if !b.OnDisk() {
		return 0
	}
	return bytes
}

// Config returns the settings for a backend, with so much state memory if it is on disk.
func Config(b statebackend.Backend, bytes int64) weir.Config {
	return weir.Config{Backend: b, StateMemory: Budget(b, bytes)}
}

// Extension returns how the names end of the files that the checkpoints of a backend on disk share.
func Extension(b statebackend.Backend) string {
	return map[string]string{"hashstore": ".runs", "pebble": ".sst"}[b.Name()]
}
