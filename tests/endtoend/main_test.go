//go:build unix

package endtoend

import (
	"flag"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/internal/testing/testutil"
)

var (
	firstSeed = flag.Uint64("seed", 1, "seed of the input, the settings and the faults")
	seeds     = flag.Uint64("seeds", 1, "how many seeds to run, from -seed on")
	kills     = flag.Int("kills", 0, "how many kills, at least, the storm on Apache Kafka has for each job; without any it is skipped")
	brokers   = flag.Int("brokers", 1, "how many brokers the storm has: 1 or 3")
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
	binDir, err = os.MkdirTemp("", "endtoend")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(binDir)
	m.Run()
	if testing.Verbose() {
		fmt.Println(faults.Load(), "faults have struck")
	}
	if err := database.Close(); err != nil {
		panic(err)
	}
}

var buildExample = sync.OnceValues(func() (string, error) { return testserver.Build(binDir, "../../examples/revenue") })

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

var must = testutil.NoError
