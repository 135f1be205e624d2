//go:build unix

package rollup

import (
	"flag"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/weir/weir/internal/testing/testutil"
)

var seed = flag.Uint64("seed", 1, "seed of the input and of the points at which jobs are killed")

func newRandom(t *testing.T) *rand.Rand {
	name := fnv.New64()
	name.Write([]byte(t.Name()))
	return rand.New(rand.NewPCG(*seed, name.Sum64()))
}

var binDir string

// kills counts the SIGKILLs that found a live process.
var kills atomic.Int64

func TestMain(m *testing.M) {
	var err error
	binDir, err = os.MkdirTemp("", "rollup")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(binDir)
	m.Run()
	if testing.Verbose() {
		fmt.Println(kills.Load(), "processes were killed")
	}
}

// binary builds the example, with the race detector if the tests have it.
var binary = sync.OnceValues(func() (string, error) {
	const example = "../../examples/rollup"
	path := filepath.Join(binDir, "rollup")
	race := testutil.RaceEnabled()
	build := exec.Command("go", "build", "-buildvcs=false", fmt.Sprint("-race=", race), "-o", path, example)
	if race {
		build.Env = append(os.Environ(), "CGO_ENABLED=1")
	}
	if out, err := build.CombinedOutput(); err != nil {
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

var must = testutil.NoError
