// Package worker runs tasks. It takes deployments and commands from the
// scheduler and answers with events; it knows nothing else of it.
package worker

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync"

	"github.com/benbjohnson/clock"

	"github.com/weir/weir/graph"
	"github.com/weir/weir/internal/fault"
	"github.com/weir/weir/internal/message"
	"github.com/weir/weir/internal/operator"
	"github.com/weir/weir/internal/watchdog"
	"github.com/weir/weir/statebackend"
	"github.com/weir/weir/storage"
)

// Config is what a worker has of its own, for all attempts.
type Config struct {
	Program *operator.Program
	Storage storage.Storage
	Backend statebackend.Backend
	// Backends can read checkpoints; Backend is among them.
	Backends []statebackend.Backend
	// StateMemory is shared evenly by all keyed subtasks.
	StateMemory int64
	ScratchDir  string
	Logger      *slog.Logger
	Clock       clock.Clock
	Dog         *watchdog.Dog
	Faults      fault.Injector
}

// A Worker runs the current attempt at each of its tasks. Its methods may be
// called concurrently.
type Worker struct {
	cfg    Config
	report func(message.Event)

	mu    sync.Mutex
	tasks map[message.TaskID]*task
}

// New returns a worker without tasks. They will call report, which must not block.
func New(cfg Config, report func(message.Event)) *Worker {
	return &Worker{cfg: cfg, report: report, tasks: map[message.TaskID]*task{}}
}

// A deployment is tasks that start together.
type deployment struct {
	Config
	message.Deployment
	report func(message.Event)
}

// Deploy starts tasks, whose earlier attempts have been cancelled.
func (w *Worker) Deploy(ctx context.Context, order message.Deployment) {
	d := &deployment{w.cfg, order, w.report}
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, id := range d.Tasks {
		w.tasks[id] = newTask(ctx, d, id)
	}
	for _, id := range d.Tasks {
		w.connect(w.tasks[id])
	}
	for _, id := range d.Tasks {
		go w.tasks[id].main()
	}
}

// connect makes the channels into a task. Tasks are connected in order, so each
// producer has its channels in the order of their consumers.
func (w *Worker) connect(consumer *task) {
	job := consumer.Graph
	for _, i := range consumer.vertex.Inputs {
		set := job.DataSets[i]
		span := set.Pattern.Producers(consumer.id.Subtask, job.Vertices[set.Producer].Parallelism, consumer.vertex.Parallelism)
		for subtask := span.Start; subtask < span.End; subtask++ {
			producer := w.tasks[message.TaskID{Vertex: set.Producer, Subtask: subtask}]
			channel := consumer.inbox.Connect(producer.Interrupts)
			channel.Carry = w.cfg.Faults.Channel(producer.id, consumer.id)
			producer.channels[set.Edge] = append(producer.channels[set.Edge], channel)
			consumer.inputEdges = append(consumer.inputEdges, set.Edge)
		}
	}
}

func (t *task) route(set graph.DataSet) operator.Route {
	return operator.Route{
		Partitioner: t.Graph.Stream.Edges[set.Edge].Partitioner,
		Channels:    t.channels[set.Edge],
		Groups:      t.Graph.Vertices[set.Consumer].MaxParallelism,
		Random:      rand.New(rand.NewPCG(t.Seed, uint64(set.Edge)<<32|uint64(t.id.Subtask))),
	}
}

// keyedMemory returns the budget of one keyed subtask.
func (d *deployment) keyedMemory() int64 {
	subtasks := 0
	for i, n := range d.Program.Nodes {
		if n.Signature.Key != nil {
			subtasks += d.Graph.Stream.Nodes[i].Parallelism
		}
	}
	return d.StateMemory / int64(subtasks)
}

// Send delivers a command without waiting. One for another attempt is dropped.
func (w *Worker) Send(c message.Command) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if t := w.tasks[c.Task]; t != nil && c.Attempt == t.Attempt {
		t.mail.Put(c.Body)
	}
}

// Cancel cancels tasks, so that they emit and report nothing more. The function
// that it returns waits for their end, but no longer than the watchdog's timeout.
// Its error names those that it leaves behind.
func (w *Worker) Cancel(ids []message.TaskID) (wait func() error) {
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
	return func() (err error) {
		patience, cancel := w.cfg.Clock.WithTimeout(context.Background(), w.cfg.Dog.Timeout)
		defer cancel()
		for _, t := range cancelled {
			select {
			case <-t.done:
			case <-patience.Done():
				if !t.ended() {
					err = errors.Join(err, fmt.Errorf("%v does not return, and is left behind", (<-t.watch).Blame()))
				}
			}
		}
		return err
	}
}
