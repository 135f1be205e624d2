// Package testserver starts real servers for tests, on loopback and in temporary folders.
package testserver

import (
	"fmt"
	"os"
	"os/exec"
	"testing"
	"time"
)

// Program returns the path of an installed program. Without it the test is skipped, or
// fails if WEIR_REQUIRE_SERVERS is set.
func Program(tb testing.TB, name string) string {
	tb.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		missing(tb, fmt.Errorf("needs %s on the PATH: %w", name, err))
	}
	return path
}

func missing(tb testing.TB, what error) {
	tb.Helper()
	if os.Getenv("WEIR_REQUIRE_SERVERS") != "" {
		tb.Fatal(what)
	}
	tb.Skip(what)
}

// Patience bounds every wait. Only a failing test uses it up.
const Patience = time.Minute

// Eventually polls for what another process does.
func Eventually(tb testing.TB, what string, done func() bool) {
	tb.Helper()
	Within(tb, Patience, what, done)
}

// Within is [Eventually] with another bound, for what has to outlast a server's timeouts.
func Within(tb testing.TB, patience time.Duration, what string, done func() bool) {
	tb.Helper()
	deadline := time.Now().Add(patience)
	for pause := time.Millisecond; !done(); pause = min(2*pause, 30*time.Millisecond) {
		if time.Now().After(deadline) {
			tb.Fatalf("still waiting for %s", what)
		}
		time.Sleep(pause)
	}
}
