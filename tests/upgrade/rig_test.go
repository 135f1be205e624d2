package upgrade

import (
	"context"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/internal/testing/testbackend"
	"github.com/weir/weir/restart"
	"github.com/weir/weir/statebackend"
)

// Jobs read the numbers below all, each stamped with as many milliseconds, and
// are changed after half.
const half, all = 150, 300

// numbers is a source of those that have arrived so far.
type numbers int

func (numbers) Splits(context.Context, []weir.Split[int]) (weir.Listing[int], error) {
	return weir.Listing[int]{Splits: []weir.Split[int]{{ID: "only", Endless: true}}}, nil
}

func (n numbers) Open(_ context.Context, at weir.Split[int], _ func()) (weir.Reader[int, int], error) {
	return &counter{at.Position, int(n)}, nil
}

type counter struct{ next, end int }

func (c *counter) Read(out *weir.Collector[int]) error {
	for more := true; more && c.next < c.end; c.next++ {
		more = out.Emit(c.next)
	}
	return nil
}

func (c *counter) Position() int { return c.next }
func (c *counter) Close() error  { return nil }

// A program is one version of a job's code.
type program func(weir.Stream[int]) weir.Stream[string]

// A rig runs one version after another on the same folders.
type rig struct {
	*testing.T
	name string
	cfg  weir.Config

	mu  sync.Mutex
	out []string
}

func newRig(t *testing.T) *rig {
	dir := t.TempDir()
	return &rig{T: t, name: "upgrade", cfg: weir.Config{
		CheckpointDir:   filepath.Join(dir, "state"),
		SavepointDir:    filepath.Join(dir, "savepoints"),
		Checkpoints:     checkpoint.Config{Interval: time.Hour},
		Parallelism:     2,
		RestoreBackends: testbackend.OnDisk(),
		Codecs:          codecs,
		Restart:         restart.FixedDelay{},
		Logger:          slog.New(slog.DiscardHandler),
	}}
}

// onEachBackend gives a cache so little room that most state is on disk.
func onEachBackend(t *testing.T, test func(*rig)) {
	testbackend.Each(t, testbackend.All(), func(t *testing.T, backend statebackend.Backend) {
		r := newRig(t)
		r.cfg.Backend = backend
		r.cfg.StateMemory = testbackend.Budget(backend, 4<<10)
		test(r)
	})
}

func (r *rig) job(p program, arrived int) *weir.Job {
	job := weir.NewJob(r.name, r.cfg)
	in := weir.From(job, "in", numbers(arrived)).Parallelism(1).EventTime(func(i int) time.Time { return time.UnixMilli(int64(i)) }, 0)
	weir.To(p(in), "out", weir.EachFunc(func(_ context.Context, line string) error {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.out = append(r.out, line)
		return nil
	}))
	return job
}

// try runs p on what has arrived, and then ends it with a savepoint.
func (r *rig) try(p program, arrived int, end func(*weir.Handle, context.Context) (string, error)) (path string, err error) {
	synctest.Test(r.T, func(t *testing.T) {
		var h *weir.Handle
		h, err = r.job(p, arrived).Start(t.Context())
		if err == nil {
			time.Sleep(time.Second)
			path, err = end(h, t.Context())
			_ = h.Stop() // end has reported any failure
		}
	})
	return path, err
}

func (r *rig) stopAt(p program, arrived int) string {
	r.Helper()
	path, err := r.try(p, arrived, (*weir.Handle).StopWithSavepoint)
	r.must(err)
	return path
}

// drain returns the sorted output of all runs.
func (r *rig) drain(p program) []string {
	r.Helper()
	_, err := r.try(p, all, (*weir.Handle).Drain)
	r.must(err)
	return slices.Sorted(slices.Values(r.out))
}

// wantExact checks that p ends as if it had been the job's code all along.
func (r *rig) wantExact(p program) {
	r.Helper()
	r.wantLines(r.drain(p), newRig(r.T).drain(p))
}

func (r *rig) wantLines(got, want []string) {
	r.Helper()
	for i := range min(len(got), len(want)) {
		if got[i] != want[i] {
			r.Fatalf("line %d is\n%.600s\nwant\n%.600s", i, got[i], want[i])
		}
	}
	if len(got) != len(want) || len(want) == 0 {
		r.Fatalf("got %d lines, want %d", len(got), len(want))
	}
}

// wantRefusal checks that a dry run and a start both refuse p, in those words.
func (r *rig) wantRefusal(p program, words ...string) {
	r.Helper()
	before := len(r.out)
	_, err := r.job(p, all).DryRun(r.Context())
	r.wantError(err, words...)
	_, err = r.try(p, all, (*weir.Handle).Drain)
	r.wantError(err, words...)
	if len(r.out) > before {
		r.Fatalf("the job was refused, but has written %q", r.out[before])
	}
}

func (r *rig) wantError(err error, words ...string) {
	r.Helper()
	for _, w := range words {
		if err == nil || !strings.Contains(err.Error(), w) {
			r.Fatalf("want an error that mentions %q, got: %v", w, err)
		}
	}
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// restore moves the job to a new checkpoint folder, to start from path.
func (r *rig) restore(path string) {
	r.cfg.CheckpointDir, r.cfg.Restore.Path = filepath.Join(r.TempDir(), "state"), path
}
