package faults

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/weir/weir"
	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/execution"
	"github.com/weir/weir/internal/task/fault"
	"github.com/weir/weir/internal/testing/testbackend"
	"github.com/weir/weir/internal/testing/testutil"
	"github.com/weir/weir/restart"
	"github.com/weir/weir/statebackend"
	"github.com/weir/weir/storage"
)

func TestMain(m *testing.M) {
	cleanUp := testutil.SuitShortJobs()
	goleak.VerifyTestMain(m, goleak.Cleanup(func(code int) {
		cleanUp()
		os.Exit(code)
	}))
}

const (
	length     = 400 // of a split, unless a test has its own feed
	windowSize = 50 * time.Millisecond
)

// A rig is everything that outlives a job: input, output and checkpoints.
type rig struct {
	*testing.T
	*hooks
	cfg     weir.Config
	objects storage.Storage // without the hooks
	in      *feed
	faults  fault.Injector
	// copies is fed by the source's own task, and results by keyed operators.
	copies, results *ledger
	// count, if set, replaces the operator that counts.
	count func(weir.KeyedStream[int, event]) weir.Stream[row]
}

// newRig returns a rig whose jobs take checkpoints only when asked.
func newRig(t *testing.T) *rig {
	h, objects := new(hooks), storage.Memory()
	return &rig{
		T: t, hooks: h, objects: objects, faults: fault.None{},
		in: newFeed(h, 3, length, 200), copies: newLedger(t, h), results: newLedger(t, h),
		cfg: weir.Config{
			Storage:     hookedStorage{objects, h},
			Checkpoints: checkpoint.Config{Interval: 24 * time.Hour},
			Parallelism: 2,
			Restart:     restart.FixedDelay{Attempts: 3, Delay: time.Millisecond},
			Logger:      slog.New(slog.DiscardHandler),
		},
	}
}

// simulate runs a test on a clock of its own.
func simulate(t *testing.T, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) { test(newRig(t)) })
}

// simulateOn is simulate on each of the backends.
func simulateOn(t *testing.T, backends []statebackend.Backend, test func(*rig)) {
	testbackend.Each(t, backends, func(t *testing.T, backend statebackend.Backend) {
		simulate(t, func(r *rig) {
			r.use(backend)
			test(r)
		})
	})
}

// use chooses a backend, and gives its cache so little room that most state is on disk if it can be.
func (r *rig) use(backend statebackend.Backend) {
	r.cfg.Backend = backend
	r.cfg.StateMemory = testbackend.Budget(backend, 4<<10)
	r.cfg.ScratchDir = r.TempDir()
}

// aroundStores returns a backend that opens its stores through a test's function. It adopts files if b does.
func aroundStores(b statebackend.Backend, around func(open opener) (statebackend.Store, error)) statebackend.Backend {
	wrapped := wrappedBackend{b, around}
	if _, ok := b.(statebackend.Adopter); ok {
		return wrappedAdopter{wrapped}
	}
	return wrapped
}

type opener func() (statebackend.Store, error)

type wrappedBackend struct {
	statebackend.Backend
	around func(opener) (statebackend.Store, error)
}

func (b wrappedBackend) Open(o statebackend.Options) (statebackend.Store, error) {
	return b.around(func() (statebackend.Store, error) { return b.Backend.Open(o) })
}

type wrappedAdopter struct{ wrappedBackend }

func (b wrappedAdopter) Adopt(ctx context.Context, o statebackend.Options, from statebackend.Inheritance) (statebackend.Store, error) {
	return b.around(func() (statebackend.Store, error) { return b.Backend.(statebackend.Adopter).Adopt(ctx, o, from) })
}

// job copies each event, counts events by key, and sums their ids by key and
// window. None of that depends on the order of arrival.
func (r *rig) job() *weir.Job {
	job := weir.NewJob("rig", r.cfg)
	r.build(r.events(job, "in", r.in))
	return job
}

func (r *rig) events(job *weir.Job, name string, f *feed) weir.Stream[event] {
	return weir.From(job, name, f).EventTime(func(e event) time.Time { return e.Time }, disorder)
}

func (r *rig) build(events weir.Stream[event]) {
	weir.To(weir.TryMap(events, func(e event) (row, error) { return copyOf(e), r.pass("map") }), "copies", r.copies)
	byKey := weir.KeyBy(events, func(e event) int { return e.Key })
	counts := r.counts(byKey)
	sums := weir.Aggregate(byKey.Tumbling(windowSize), "sum", func(sum int, e event) int { return sum + e.ID }, nil)
	windows := weir.Map(sums, func(s weir.Result[int, int]) row {
		return row{"window", s.Key, int(s.Window.Start.UnixMilli()), s.Value}
	})
	weir.To(counts.Union(windows), "results", r.results)
}

func (r *rig) counts(byKey weir.KeyedStream[int, event]) weir.Stream[row] {
	if r.count != nil {
		return r.count(byKey)
	}
	return weir.ProcessFunc(byKey, "count", func(c *weir.Context[int, row], n weir.Value[int], e event) error {
		n.Set(n.Get() + 1)
		c.Emit(row{"count", e.Key, 0, n.Get()})
		return r.pass("process")
	})
}

func copyOf(e event) row { return row{"copy", e.Key, int(e.Time.UnixMilli()), e.ID} }

// model does the job's work in sequence.
func model(events []event) (rows []row) {
	counts, sums := map[int]int{}, map[[2]int]int{}
	for _, e := range events {
		counts[e.Key]++
		sums[[2]int{e.Key, int(e.Time.Truncate(windowSize).UnixMilli())}] += e.ID
		rows = append(rows, copyOf(e), row{"count", e.Key, 0, counts[e.Key]})
	}
	for w, sum := range sums {
		rows = append(rows, row{"window", w[0], w[1], sum})
	}
	return rows
}

func (r *rig) output() []row { return slices.Concat(r.copies.visible(), r.results.visible()) }

func compareRows(a, b row) int {
	return cmp.Or(cmp.Compare(a.Kind, b.Kind), a.Key-b.Key, a.At-b.At, a.Value-b.Value)
}

// wantRows compares the committed output, in any order.
func (r *rig) wantRows(want []row) {
	r.Helper()
	surplus := map[row]int{}
	got := r.output()
	for _, x := range got {
		surplus[x]++
	}
	for _, x := range want {
		surplus[x]--
	}
	for _, x := range slices.SortedFunc(slices.Values(slices.Concat(got, want)), compareRows) {
		if surplus[x] != 0 {
			r.Fatalf("%d rows are committed, want %d; the count of %v is off by %+d", len(got), len(want), x, surplus[x])
		}
	}
}

// wantExact checks all that a finished job must have left behind.
func (r *rig) wantExact() {
	r.Helper()
	r.wantRows(model(r.in.all()))
	if n := r.copies.unsettled() + r.results.unsettled(); n > 0 {
		r.Errorf("%d transactions are neither committed nor discarded", n)
	}
	if n := r.open.Load(); n != 0 {
		r.Errorf("%d readers, writers or objects are still open", n)
	}
}

// settle lets the job do all that it can with the input so far.
func settle() { time.Sleep(time.Second) }

// advance lets each split be read up to a position.
func (r *rig) advance(position int) {
	r.in.limit.Store(int64(position))
	settle()
}

// startAt starts the job, and lets it read up to a position.
func (r *rig) startAt(position int) *weir.Handle {
	r.Helper()
	r.in.limit.Store(int64(position))
	h := r.start(r.job())
	settle()
	return h
}

func (r *rig) start(job *weir.Job) *weir.Handle {
	r.Helper()
	h, err := job.Start(fault.With(r.Context(), r.faults))
	r.must(err)
	r.Cleanup(func() { <-h.Done() })
	return h
}

func (r *rig) checkpoint(h *weir.Handle) checkpoint.ID {
	r.Helper()
	id, err := h.Checkpoint(r.Context())
	r.must(err)
	return id
}

// crash ends a job without letting it touch storage or output again.
func (r *rig) crash(h *weir.Handle) {
	r.dead.Store(true)
	_ = h.Stop() // it fails, unless it had ended
	r.dead.Store(false)
}

// run runs the job on all input until it ends.
func (r *rig) run() (execution.Status, error) {
	r.Helper()
	r.in.limit.Store(1 << 30)
	h := r.start(r.job())
	err := h.Wait()
	return h.Status(), err
}

// finish is run for a job that must succeed with exact output.
func (r *rig) finish() execution.Status {
	r.Helper()
	status, err := r.run()
	r.must(err)
	r.wantExact()
	return status
}

// complete is finish for a job that is running.
func (r *rig) complete(h *weir.Handle) execution.Status {
	r.Helper()
	r.in.limit.Store(1 << 30)
	r.must(h.Wait())
	r.wantExact()
	return h.Status()
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// wantError checks that err wraps target, unless that is nil, and has the words.
func (r *rig) wantError(err, target error, words ...string) {
	r.Helper()
	if err == nil || target != nil && !errors.Is(err, target) {
		r.Fatalf("got error %v, want %v", err, cmp.Or(target, errors.New("one")))
	}
	for _, w := range words {
		if !strings.Contains(err.Error(), w) {
			r.Fatalf("the error does not mention %q: %v", w, err)
		}
	}
}

func equal[T comparable](r *rig, what string, got, want T) {
	r.Helper()
	if got != want {
		r.Fatalf("%s: got %v, want %v", what, got, want)
	}
}
