//go:build unix

package endtoend

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir/weir/internal/testserver"
)

var (
	firstSeed = flag.Uint64("seed", 1, "seed of the input, the settings and the faults")
	seeds     = flag.Uint64("seeds", 1, "how many seeds to run, from -seed on")
)

var (
	binDir   string
	database testserver.Postgres
	faults   atomic.Int64 // that have struck with work under way
)

func TestMain(m *testing.M) {
	if os.Getenv(relayPasswordVariable) != "" {
		relayMain()
	}
	var err error
	if binDir, err = os.MkdirTemp("", "endtoend"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(binDir)
	if m.Run(); testing.Verbose() {
		fmt.Println(faults.Load(), "faults have struck")
	}
	if err := database.Close(); err != nil {
		panic(err)
	}
}

var buildExample = sync.OnceValues(func() (string, error) {
	const example = "../../examples/revenue"
	path := filepath.Join(binDir, "revenue")
	if out, err := exec.Command("go", "build", "-buildvcs=false", "-race=false", "-ldflags=-s -w", "-o", path, example).CombinedOutput(); err != nil {
		return "", fmt.Errorf("go build: %w\n%s", err, out)
	}
	// Go's test cache knows only of the sources that this process has looked at.
	dirs, err := exec.Command("go", "list", "-buildvcs=false", "-deps", "-f", "{{if and .Module .Module.Main}}{{.Dir}}{{end}}", example).Output()
	for dir := range strings.Lines(string(dirs)) {
		if _, err := os.ReadDir(strings.TrimSpace(dir)); err != nil {
			return "", err
		}
	}
	return path, err
})

// patience bounds every wait. Only a failing test uses it up.
const patience = 40 * time.Second

// eventually polls for what another process does.
func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for pause := time.Millisecond; !done(); pause = min(2*pause, 30*time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("still waiting for %s", what)
		}
		time.Sleep(pause)
	}
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
