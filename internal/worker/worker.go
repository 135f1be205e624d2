// Package worker runs tasks. It takes a deployment and commands from the
// scheduler and answers with events; it knows nothing else of it.
package worker

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"sync"

	"github.com/benbjohnson/clock"

	"github.com/weir/weir/graph"
	"github.com/weir/weir/internal/message"
	"github.com/weir/weir/internal/operator"
	"github.com/weir/weir/statebackend"
	"github.com/weir/weir/storage"
)

// Config is what a worker has of its own, for all attempts.
type Config struct {
	Graph   *graph.JobGraph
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
	Seed        uint64
}

// A Worker runs the tasks of one deployment.
type Worker struct {
	Config
	deployment message.Deployment
	report     func(message.Event)
	tasks      map[message.TaskID]*task
	cancel     context.CancelFunc
	running    sync.WaitGroup
}

// Deploy starts the tasks. They call report, which must not block.
func Deploy(ctx context.Context, cfg Config, d message.Deployment, report func(message.Event)) *Worker {
	w := &Worker{Config: cfg, deployment: d, report: report, tasks: map[message.TaskID]*task{}}
	ctx, w.cancel = context.WithCancel(ctx)
	for _, id := range d.Tasks {
		w.tasks[id] = newTask(ctx, w, id)
	}
	for _, id := range d.Tasks {
		w.connect(w.tasks[id])
	}
	for _, t := range w.tasks {
		w.running.Go(t.main)
	}
	return w
}

// connect makes the channels into a task. Tasks are connected in order, so each
// producer has its channels in the order of their consumers.
func (w *Worker) connect(consumer *task) {
	for _, i := range consumer.vertex.Inputs {
		set := w.Graph.DataSets[i]
		span := set.Pattern.Producers(consumer.id.Subtask, w.Graph.Vertices[set.Producer].Parallelism, consumer.vertex.Parallelism)
		for subtask := span.Start; subtask < span.End; subtask++ {
			producer := w.tasks[message.TaskID{Vertex: set.Producer, Subtask: subtask}]
			producer.channels[set.Edge] = append(producer.channels[set.Edge], consumer.inbox.Connect(producer.Interrupts))
			consumer.inputEdges = append(consumer.inputEdges, set.Edge)
		}
	}
}

func (w *Worker) route(t *task, set graph.DataSet) operator.Route {
	return operator.Route{
		Partitioner: w.Graph.Stream.Edges[set.Edge].Partitioner,
		Channels:    t.channels[set.Edge],
		Groups:      w.Graph.Vertices[set.Consumer].MaxParallelism,
		Random:      rand.New(rand.NewPCG(w.Seed, uint64(set.Edge)<<32|uint64(t.id.Subtask))),
	}
}

// keyedMemory returns the budget of one keyed subtask.
func (w *Worker) keyedMemory() int64 {
	subtasks := 0
	for i, n := range w.Program.Nodes {
		if n.Signature.Key != nil {
			subtasks += w.Graph.Stream.Nodes[i].Parallelism
		}
	}
	return w.StateMemory / int64(subtasks)
}

// Send delivers a command without waiting. One for another attempt is dropped.
func (w *Worker) Send(c message.Command) {
	if t := w.tasks[c.Task]; t != nil && c.Attempt == w.deployment.Attempt {
		t.mail.Put(c.Body)
	}
}

// Stop cancels the tasks, and returns when nothing of them is left running.
func (w *Worker) Stop() {
	w.cancel()
	w.running.Wait()
}
