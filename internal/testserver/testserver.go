// Package testserver starts real servers for tests, on loopback and in temporary folders.
package testserver

import (
	"net"
	"os"
	"os/exec"
	"testing"
)

// Program returns the path of an installed program. Without it the test is skipped, or
// fails if WEIR_REQUIRE_SERVERS is set.
func Program(tb testing.TB, name string) string {
	tb.Helper()
	path, err := exec.LookPath(name)
	if err != nil && os.Getenv("WEIR_REQUIRE_SERVERS") != "" {
		tb.Fatal(err)
	} else if err != nil {
		tb.Skipf("needs %s on the PATH", name)
	}
	return path
}

// FreeAddress returns a loopback address that nothing listens on.
func FreeAddress(tb testing.TB) string {
	tb.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		tb.Fatal(err)
	}
	defer l.Close()
	return l.Addr().String()
}
