package weir

import (
	"context"
	"fmt"

	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/execution"
	"github.com/weir/weir/internal/execution/requests"
	"github.com/weir/weir/internal/execution/scheduler"
)

// A Handle controls one run of a job. Its methods may be called from any
// goroutine, also after the end.
type Handle struct {
	job       *Job
	scheduler *scheduler.Scheduler
}

// Status returns where the job stands.
func (h *Handle) Status() execution.Status { return h.scheduler.Status() }

// Metrics returns what the job's tasks have measured.
func (h *Handle) Metrics() execution.Metrics { return h.scheduler.Metrics() }

// Diagnose says what holds the job back now, if anything does.
func (h *Handle) Diagnose() []execution.Finding { return h.scheduler.Diagnose() }

// Checkpoint takes a checkpoint now, and waits until its output is committed.
func (h *Handle) Checkpoint(ctx context.Context) (checkpoint.ID, error) {
	return h.scheduler.Checkpoint(ctx)
}

// Savepoint takes a checkpoint, and copies it into a new folder in
// [Config.SavepointDir], whose path it returns. The folder is the caller's: the
// job never reads or deletes it. No other checkpoint is taken meanwhile.
//
// If the savepoint is whole but committing its output fails, both the path and
// an error are returned. Resuming the job, or the savepoint, finishes the commit.
func (h *Handle) Savepoint(ctx context.Context) (path string, err error) {
	return h.scheduler.Savepoint(ctx, requests.CarryOn)
}

// StopWithSavepoint is like Savepoint, and then waits for the job to stop. No
// window fires, so it can be resumed. If the savepoint cannot be written, the job
// goes on. A source can refuse: see [StopChecker].
func (h *Handle) StopWithSavepoint(ctx context.Context) (path string, err error) {
	return h.scheduler.Savepoint(ctx, requests.Stop)
}

// Drain is like StopWithSavepoint, but first ends time, which fires all windows
// and event-time timers. The job has then finished for good.
func (h *Handle) Drain(ctx context.Context) (path string, err error) {
	return h.scheduler.Savepoint(ctx, requests.Drain)
}

// Rescale takes a checkpoint, and restarts the job from it with another
// [Config.Parallelism], until the end of this run. Operators that set their own
// keep it. Rescale returns when the job runs again. In a cluster, the job uses no
// more than that parallelism from then on.
func (h *Handle) Rescale(ctx context.Context, parallelism int) error {
	plan, err := h.job.planAt(parallelism)
	if err != nil {
		return fmt.Errorf("%w: %w", execution.ErrRefused, err)
	}
	return h.scheduler.Rescale(ctx, plan)
}

// Stop takes a last checkpoint, firing no windows, and waits for the end.
func (h *Handle) Stop() error {
	h.scheduler.Stop()
	return h.Wait()
}

// Wait waits for the end. It returns nil if the job has finished or has been
// stopped, and else why it failed.
func (h *Handle) Wait() error { return h.scheduler.Wait() }

// Done is closed when the job has ended.
func (h *Handle) Done() <-chan struct{} { return h.scheduler.Done() }

// ended reports whether h, which may be nil, is a run that has ended.
func (h *Handle) ended() bool {
	if h == nil {
		return false
	}
	select {
	case <-h.Done():
		return true
	default:
		return false
	}
}
