// Package scheduling tests where and when tasks run, loops, artifacts, queries, metrics and
// the diagnosis, through the public API.
package scheduling

import (
	"cmp"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"github.com/weir/weir"
	"github.com/weir/weir/execution"
	"github.com/weir/weir/internal/task/fault"
	"github.com/weir/weir/restart"
	"github.com/weir/weir/weirtest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type stream = weir.Stream[int]

var errPlanned = errors.New("planned failure")

func newJob(cfg weir.Config) *weir.Job {
	cfg.Logger = cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))
	if cfg.Restart == nil {
		cfg.Restart = restart.FixedDelay{Attempts: 5}
	}
	return weir.NewJob("job", cfg)
}

// upTo returns the numbers below n.
func upTo(n int) []int {
	numbers := make([]int, n)
	for i := range numbers {
		numbers[i] = i
	}
	return numbers
}

// numbers adds a source of those below n, in splits of ten.
func numbers(job *weir.Job, name string, n int) stream {
	return weir.From(job, name, weirtest.Records(slices.Collect(slices.Chunk(upTo(n), 10))...))
}

func itself(n int) int { return n }

// tally passes each number on, and counts those of its key, which is its last digit.
func tally(s stream, name string, options ...weir.StateOption) stream {
	return weir.ProcessFunc(weir.KeyBy(s, func(n int) int { return n % 10 }), name, func(c *weir.Context[int, int], count weir.Value[int], n int) error {
		count.Set(count.Get() + 1)
		c.Emit(n)
		return nil
	}, options...)
}

// A hooked operator passes its records on.
type hooked func(n int) error

func (h hooked) Process(out *weir.Emitter[int], n int) error {
	if h != nil {
		if err := h(n); err != nil {
			return err
		}
	}
	out.Emit(n)
	return nil
}

func hook(s stream, name string, setUp func(weir.Scope) hooked) stream {
	return weir.Transform(s, name, setUp)
}

func collect(s stream, name string) *weirtest.Output[int] {
	out := weirtest.NewOutput[int](name)
	weir.To(s, name, out.Sink())
	return out
}

// A diary notes events in order.
type diary struct {
	mu     sync.Mutex
	events []string
}

func (d *diary) note(event string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.events = append(d.events, event)
}

func (d *diary) read() []string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Clone(d.events)
}

func start(t *testing.T, job *weir.Job) *weir.Handle {
	t.Helper()
	return startWith(t, job, fault.None{})
}

func startWith(t *testing.T, job *weir.Job, faults fault.Injector) *weir.Handle {
	t.Helper()
	h, err := job.Start(fault.With(t.Context(), faults))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = h.Stop() }) // the test has looked at the error if it cares
	return h
}

func finish(t *testing.T, h *weir.Handle) execution.Status {
	t.Helper()
	if err := h.Wait(); err != nil || h.Status().State != execution.Finished {
		t.Fatalf("the job is %s: %v", h.Status().State, err)
	}
	return h.Status()
}
