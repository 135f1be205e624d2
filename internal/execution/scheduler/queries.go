package scheduler

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/execution"
	"github.com/weir/weir/graph"
	"github.com/weir/weir/internal/execution/launch"
	"github.com/weir/weir/internal/keygroup"
	"github.com/weir/weir/internal/task/message"
)

// maxQueries bounds those that a task has not answered, such as one that is stuck.
const maxQueries = 4096

// A registry knows where each key's state is, and takes queries there and answers back
// without the scheduler. Its methods may be called concurrently.
type registry struct {
	mu        sync.Mutex
	graph     *topology
	locations []*location   // by task
	moved     chan struct{} // closed and replaced when they change
	queries   uint64
}

// A location is one attempt at a task, for as long as it can be asked or cannot.
type location struct {
	address
	pending map[uint64]chan<- message.Answer
}

type address struct {
	worker  launch.Runner // nil while the task does not run
	attempt int
	over    bool // it has finished, and has let go of its state
}

// update takes the addresses of all tasks. Queries to those that have changed get a
// closed channel for an answer, and are asked again.
func (r *registry) update(g *topology, addresses []address) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if g == r.graph && slices.EqualFunc(r.locations, addresses, func(l *location, a address) bool { return l.address == a }) {
		return
	}
	locations := make([]*location, len(addresses))
	for i, l := range r.locations {
		if g == r.graph && l.address == addresses[i] {
			locations[i] = l
			continue
		}
		for _, answer := range l.pending {
			close(answer)
		}
	}
	for i, l := range locations {
		if l == nil {
			locations[i] = &location{addresses[i], map[uint64]chan<- message.Answer{}}
		}
	}
	close(r.moved)
	r.graph = g
	r.locations = locations
	r.moved = make(chan struct{})
}

// An inquiry is what the caller of a query waits for: the answer, or else a task to ask.
type inquiry struct {
	answer   <-chan message.Answer
	withdraw func() // set with answer
	moved    <-chan struct{}
}

// ask sends a query to the task that has the key, if that runs.
func (r *registry) ask(node graph.NodeID, q message.Query) (inquiry, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.graph == nil {
		return inquiry{moved: r.moved}, nil
	}
	id := message.TaskID{Vertex: r.graph.Job.VertexOf(node)}
	v := &r.graph.Job.Vertices[id.Vertex]
	id.Subtask = keygroup.Subtask(keygroup.Of(keygroup.Hash(q.Key), v.MaxParallelism), v.MaxParallelism, v.Parallelism)
	l := r.locations[r.graph.first[id.Vertex]+id.Subtask]
	switch {
	case l.over:
		return inquiry{}, fmt.Errorf("%w: the subtask with this key has finished; its state will be in the job's last checkpoint", execution.ErrRefused)
	case l.worker == nil:
		return inquiry{moved: r.moved}, nil
	case len(l.pending) == maxQueries:
		return inquiry{}, fmt.Errorf("%w: %d queries wait for subtask %d already", execution.ErrRefused, maxQueries, id.Subtask)
	}
	answer := make(chan message.Answer, 1)
	r.queries++
	q.ID = r.queries
	l.pending[r.queries] = answer
	l.worker.Send(message.Command{Attempt: l.attempt, Task: id, Body: q})
	withdraw := func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(l.pending, q.ID)
		l.worker.Send(message.Command{Attempt: l.attempt, Task: id, Body: message.Withdraw{ID: q.ID}})
	}
	return inquiry{answer: answer, withdraw: withdraw}, nil
}

func (r *registry) answer(from message.TaskID, a message.Answer) {
	r.mu.Lock()
	defer r.mu.Unlock()
	// A rescale may have changed the graph since the query was sent.
	if first := r.graph.first; int(from.Vertex) < len(first) && first[from.Vertex]+from.Subtask < len(r.locations) {
		if pending := r.locations[first[from.Vertex]+from.Subtask].pending; pending[a.ID] != nil {
			pending[a.ID] <- a
			delete(pending, a.ID)
		}
	}
}

// Query returns the encoded state that a keyed node has for a key, which is given by its
// canonical bytes; nil if it has none. It waits through restarts and rescales.
func (s *Scheduler) Query(ctx context.Context, node graph.NodeID, state string, key []byte) ([]byte, error) {
	if s.standingBy() {
		return nil, errStandby
	}
	for {
		asked, err := s.registry.ask(node, message.Query{State: state, Key: key})
		if err != nil {
			return nil, err
		}
		select {
		case a, ok := <-asked.answer:
			if ok {
				return a.Value, a.Err
			}
		case <-asked.moved:
		case <-ctx.Done():
			if asked.withdraw != nil {
				asked.withdraw()
			}
			return nil, ctx.Err()
		case <-s.done:
			return nil, errors.Join(execution.ErrEnded, s.err)
		}
	}
}

// publishLocations tells the registry where the tasks are.
func (e *era) publishLocations() {
	addresses := make([]address, len(e.tasks))
	for i, t := range e.tasks {
		switch {
		case t.gone:
		case t.state == execution.Finished && e.staged:
			addresses[i].over = true
		case t.state == execution.Running || t.state == execution.Finished:
			addresses[i] = address{worker: e.workers[t.slot.worker], attempt: t.attempt}
		}
	}
	e.registry.update(e.graph, addresses)
}

// Latest returns the newest checkpoint that the job has completed or resumed.
func (s *Scheduler) Latest() checkpoint.ID {
	status := s.published.Load()
	if id := status.Checkpoints.Latest.ID; id.Compare(status.Resumed) > 0 {
		return id
	}
	return status.Resumed
}
