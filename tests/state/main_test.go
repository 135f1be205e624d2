package state

import (
	"flag"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/testing/testbackend"
	"github.com/weir/weir/internal/testing/testutil"
	"github.com/weir/weir/statebackend"
	"github.com/weir/weir/weirtest"
)

// TestMain makes the properties repeatable and quick. Flags override both.
func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "50", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	defer testutil.SuitShortJobs()()
	m.Run()
}

// onEachBackend runs a test in memory, and on each backend on disk with a cache too small to
// keep anything.
func onEachBackend(t *testing.T, test func(*testing.T, *weirtest.Harness)) {
	t.Parallel()
	testbackend.Each(t, testbackend.All(), func(t *testing.T, backend statebackend.Backend) {
		weirtest.Run(t, testbackend.Config(backend, 1), test)
	})
}

// count returns the numbers from lo up to hi.
func count(lo, hi int) (numbers []int) {
	for n := lo; n < hi; n++ {
		numbers = append(numbers, n)
	}
	return numbers
}

func at(ms int) time.Time { return time.UnixMilli(int64(ms)) }

// processor makes a [weir.Processor] of a function.
type processor[K comparable, I, O any] func(*weir.Context[K, O], I) error

func (f processor[K, I, O]) Process(c *weir.Context[K, O], v I) error { return f(c, v) }

// transformer makes a [weir.Transformer] of a function.
type transformer[I, O any] func(*weir.Emitter[O], I) error

func (f transformer[I, O]) Process(out *weir.Emitter[O], v I) error { return f(out, v) }

// rescale crashes the job, and restores it with another parallelism.
func rescale(h *weirtest.Harness, parallelism int) {
	h.Crash()
	h.Config.Parallelism = parallelism
	h.Restore()
}
