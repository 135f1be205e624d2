// Package worker runs tasks. It takes deployments and commands from the
// scheduler and answers with events; it knows nothing else of it.
package worker

import (
	"context"
	"log/slog"
	"path/filepath"
	"strconv"
	"sync"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/weir/weir/internal/base/safe"
	"github.com/weir/weir/internal/base/watchdog"
	"github.com/weir/weir/internal/checkpoint/blob"
	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/internal/task/fault"
	"github.com/weir/weir/internal/task/message"
	"github.com/weir/weir/internal/task/operator"
	"github.com/weir/weir/internal/task/shuffle"
	"github.com/weir/weir/statebackend"
	"github.com/weir/weir/storage"
)

// Config is the part of a worker's setup that stays the same for all attempts.
type Config struct {
	Program *operator.Program
	Storage storage.Storage
	Backend statebackend.Backend
	// Backends are those whose files can be read from a checkpoint. Backend is among them.
	Backends []statebackend.Backend
	// StateMemory is the memory budget for the keyed state of the whole job.
	StateMemory int64
	ScratchDir  string
	Shuffle     shuffle.Service
	Logger      *slog.Logger
	Clock       clock.Clock
	Watchdog    *watchdog.Watchdog
	Faults      fault.Injector
	// Fetch, if set, reads a checkpoint's metadata from storage. A remote worker needs it, because
	// its deployments carry only the checkpoint's ID.
	Fetch func(context.Context, *snapshot.Metadata) (*snapshot.Metadata, error)
}

// A Worker runs the current attempt at each of its tasks. Its methods may be
// called concurrently.
type Worker struct {
	cfg       Config
	report    func(message.Event)
	artifacts *blob.Cache

	mu    sync.Mutex
	tasks map[message.TaskID]*task
}

// New returns a worker without tasks. Its tasks send their events to report, which must not block.
// number tells the worker from others that share its scratch folder.
func New(cfg Config, number int, report func(message.Event)) *Worker {
	artifacts := blob.NewCache(filepath.Join(cfg.ScratchDir, "artifacts", strconv.Itoa(number)))
	return &Worker{cfg: cfg, report: report, artifacts: artifacts, tasks: map[message.TaskID]*task{}}
}

// A deployment is what the tasks that start together have in common.
type deployment struct {
	Config
	message.Deployment
	report    func(message.Event)
	artifacts *blob.Cache
}

// Deploy creates tasks, whose earlier attempts must have been cancelled. Call start only once every
// worker in the process has created its tasks, so that both ends of each channel are attached.
func (w *Worker) Deploy(ctx context.Context, order message.Deployment) (start func()) {
	d := &deployment{w.cfg, order, w.report, w.artifacts}
	w.mu.Lock()
	defer w.mu.Unlock()
	var tasks []*task
	for _, a := range d.Tasks {
		t := newTask(ctx, d, a)
		t.attach()
		tasks = append(tasks, t)
		w.tasks[t.id] = t
	}
	for _, t := range tasks {
		if loop := t.headedLoop(); loop != nil {
			t.Feedback = d.Program.Nodes[loop.Head].NewFeedback(t.Interrupts)
			w.tasks[message.TaskID{Vertex: d.Graph.VertexOf(loop.Tail), Subtask: t.Subtask}].Feedback = t.Feedback
		}
	}
	return func() {
		for _, t := range tasks {
			t.start()
		}
	}
}

// Send delivers a command without waiting. One for another attempt is dropped.
func (w *Worker) Send(c message.Command) {
	w.mu.Lock()
	defer w.mu.Unlock()
	t := w.tasks[c.Task]
	if t == nil || c.Attempt != t.Attempt {
		return
	}
	if withdrawal, ok := c.Body.(message.Withdraw); ok {
		// The task cannot do this itself: it is the one that is held up.
		t.mail.Remove(func(body message.CommandBody) bool {
			q, ok := body.(message.Query)
			return ok && q.ID == withdrawal.ID
		})
		return
	}
	t.mail.Put(c.Body)
}

// Release deletes a blocking partition that one of its tasks has written.
func (w *Worker) Release(id message.PartitionID) { w.cfg.Shuffle.Release(id) }

// Cancel cancels tasks, so that they emit and report nothing more. The function
// that it returns waits for their end, but no longer than patience.
// Its error names those that it leaves behind.
func (w *Worker) Cancel(ids []message.TaskID, patience time.Duration) (wait func() error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	var cancelled []*task
	for _, id := range ids {
		if t := w.tasks[id]; t != nil {
			t.Halt()
			t.cancel()
			cancelled = append(cancelled, t)
			delete(w.tasks, id)
		}
	}
	return func() error {
		deadline, cancel := safe.WithTimeout(context.Background(), w.cfg.Clock, patience)
		defer cancel()
		var stuck []*watchdog.Watch
		for _, t := range cancelled {
			select {
			case <-t.done:
			case <-deadline.Done():
				if !t.ended() {
					stuck = append(stuck, <-t.watch)
				}
			}
		}
		if len(stuck) == 0 {
			return nil
		}
		return w.cfg.Watchdog.LeftBehind(stuck...)
	}
}
