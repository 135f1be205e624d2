package weirtest

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/execution"
	"github.com/weir/weir/restart"
	"github.com/weir/weir/statebackend"
	"github.com/weir/weir/storage"
)

// never is a checkpoint interval that no test reaches.
const never = 100 * 365 * 24 * time.Hour

// TB is what a harness needs of [testing.TB].
type TB interface {
	Helper()
	Cleanup(func())
	Logf(format string, args ...any)
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
}

// A Harness runs one job, through any number of stops, crashes and restores.
//
// If the job fails, so does the test: at its next step or at its end, unless it
// has called [Harness.Err] by then.
type Harness struct {
	// Config is read at each start, so a test can change it before a restore.
	// Three defaults differ from a job's: checkpoints are kept in memory, none is
	// taken unasked, and a failure is not followed by a restart.
	Config weir.Config

	t      TB
	build  func(*weir.Job)
	splits []interface{ close() }

	memory  storage.Storage
	storage *crashingStorage
	// backends are those of all starts so far, which their checkpoints may need.
	backends []statebackend.Backend

	// job is the handle of the latest start.
	job     *weir.Handle
	running bool
	// err is a failure that the test has not seen yet.
	err error
}

// Run calls test in a bubble of its own, whose clock starts at midnight UTC on
// 1 January 2000.
func Run(t *testing.T, cfg weir.Config, test func(t *testing.T, h *Harness)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(t, New(t, cfg)) })
}

// New is [Run] for a test that is inside a bubble already. The job is stopped
// when t ends.
func New(t TB, cfg weir.Config) *Harness {
	h := &Harness{Config: cfg, t: t, memory: storage.Memory()}
	t.Cleanup(func() {
		if h.running {
			h.kill()
		}
		if h.err != nil {
			t.Errorf("weirtest: the job failed: %v", h.err)
		}
	})
	return h
}

// Operator starts a job in which apply leads from an input named "input" to an
// output named "output".
func Operator[I, O any](h *Harness, apply func(weir.Stream[I]) weir.Stream[O]) (*Input[I], *Output[O]) {
	h.t.Helper()
	in, out := NewInput[I](h, "input"), NewOutput[O]("output")
	h.Start(func(job *weir.Job) { out.Collect(apply(in.Stream(job))) })
	return in, out
}

// Start starts the job that build defines, from the last checkpoint if there is
// one. So after a stop or a crash, it tests an upgrade to another build.
func (h *Harness) Start(build func(job *weir.Job)) {
	h.t.Helper()
	h.check()
	if h.running {
		h.t.Fatalf("weirtest: the job is running already; call Stop or Crash first")
	}
	h.build = build
	cfg := h.config()
	define := func(interval time.Duration) *weir.Job {
		cfg.Checkpoints.Interval = cmp.Or(h.Config.Checkpoints.Interval, interval)
		job := weir.NewJob("test", cfg)
		build(job)
		return job
	}
	job := define(never)
	// A staged job refuses any interval. Any other mistake shows again in Start.
	if _, err := job.Plan(); err != nil {
		job = define(0)
	}
	h.job, h.err = job.Start(context.Background())
	if h.err == nil {
		h.running = true
		h.settle()
	}
}

// Restore builds the job again, with Config as it is now, and resumes its last
// checkpoint. Inputs replay what they were given since then.
func (h *Harness) Restore() {
	h.t.Helper()
	if h.build == nil {
		h.t.Fatalf("weirtest: the job has never been started")
	}
	h.Start(h.build)
}

func (h *Harness) config() weir.Config {
	c := h.Config
	if c.Storage == nil && c.CheckpointDir != "" {
		objects, err := storage.Open(c.CheckpointDir, c.Schemes...)
		if err != nil {
			h.t.Fatalf("weirtest: %v", err)
		}
		c.Storage = objects
		c.CheckpointDir = ""
	} else if c.Storage == nil {
		c.Storage = h.memory
	}
	h.storage = &crashingStorage{Storage: c.Storage}
	c.Storage = h.storage

	for _, b := range append(slices.Clip(c.RestoreBackends), c.Backend) {
		if b != nil && !slices.ContainsFunc(h.backends, func(o statebackend.Backend) bool { return o.Name() == b.Name() }) {
			h.backends = append(h.backends, b)
		}
	}
	c.RestoreBackends = h.backends

	if c.Restart == nil {
		c.Restart = restart.None{}
	}
	if c.Logger == nil {
		c.Logger = slog.New(slog.NewTextHandler(testLog{h.t}, &slog.HandlerOptions{Level: slog.LevelWarn}))
	}
	return c
}

// Advance moves the clock, and lets the job do all that falls due on the way.
// It also works while the job is down.
func (h *Harness) Advance(d time.Duration) {
	h.t.Helper()
	h.check()
	time.Sleep(d)
	h.settle()
}

// Checkpoint takes a checkpoint, which commits the output so far.
func (h *Harness) Checkpoint() {
	h.t.Helper()
	h.mustRun()
	_, err := h.job.Checkpoint(context.Background())
	h.settle()
	if h.err == nil {
		h.err = err
	}
}

// Stop takes a last checkpoint and ends the job, without firing any windows.
func (h *Harness) Stop() {
	h.t.Helper()
	h.mustRun()
	h.err = h.job.Stop()
	h.running = false
}

// Crash ends the job as if its process had died at the worst moment: with the
// next checkpoint taken and its output prepared, but not yet complete.
func (h *Harness) Crash() {
	h.t.Helper()
	h.mustRun()
	h.kill()
}

func (h *Harness) kill() {
	h.storage.dead.Store(true)
	if err := h.job.Stop(); !errors.Is(err, errCrashed) {
		h.err = errors.Join(h.err, err)
	}
	h.running = false
}

// End ends all inputs, which fires the windows and event-time timers that are
// left. The job then finishes, unless it waits for the clock or another source.
func (h *Harness) End() {
	h.t.Helper()
	h.check()
	for _, s := range h.splits {
		s.close()
	}
	h.settle()
}

// Status returns the status of the latest start. Its counts of records are
// exact after a checkpoint or the end, and may lag in between.
func (h *Harness) Status() execution.Status {
	h.t.Helper()
	return h.Handle().Status()
}

// Handle returns the handle of the latest start, for its metrics, diagnosis and queries.
func (h *Harness) Handle() *weir.Handle {
	h.t.Helper()
	if h.job == nil {
		h.t.Fatalf("weirtest: the job has not started")
	}
	return h.job
}

// Err returns the failure of the last step, once, for a test that expects one:
// a mistake in the job, a refused restore, a failed checkpoint or a failed job.
func (h *Harness) Err() (err error) {
	err, h.err = h.err, nil
	return err
}

// settle waits until the job can do no more without input or time.
func (h *Harness) settle() {
	synctest.Wait()
	if !h.running {
		return
	}
	select {
	case <-h.job.Done():
		h.err = h.job.Wait()
		h.running = false
	default:
	}
}

func (h *Harness) check() {
	h.t.Helper()
	if err := h.Err(); err != nil {
		h.t.Fatalf("weirtest: the job failed: %v", err)
	}
}

func (h *Harness) mustRun() {
	h.t.Helper()
	h.check()
	if !h.running {
		h.t.Fatalf("weirtest: the job is not running")
	}
}

type testLog struct{ t TB }

func (l testLog) Write(line []byte) (int, error) {
	l.t.Logf("%s", strings.TrimSuffix(string(line), "\n"))
	return len(line), nil
}
