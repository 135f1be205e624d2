// Package queries takes a query for keyed state to the task that has the key, and its answer back.
// Queries pass the scheduler by, which only publishes where the tasks are.
package queries

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/weir/weir/execution"
	"github.com/weir/weir/graph"
	"github.com/weir/weir/internal/execution/topology"
	"github.com/weir/weir/internal/keygroup"
	"github.com/weir/weir/internal/task/message"
)

// maxPending bounds the queries that one task has not answered, such as one that is stuck.
const maxPending = 4096

// A Registry knows where each key's state is. Its methods may be called concurrently.
type Registry struct {
	mu        sync.Mutex
	graph     *topology.Graph
	locations []*location // This is by task.
	// moved is closed and replaced when any location changes.
	moved  chan struct{}
	lastID uint64
}

// A Sender is a worker, as far as queries go.
type Sender interface{ Send(message.Command) }

// An Address says where a task can be asked. With the zero value its queries wait.
type Address struct {
	Worker  Sender
	Attempt int
	// Over says that the task has finished, and has let go of its state.
	Over bool
}

// A location is an address, with the queries that wait for an answer from there.
type location struct {
	Address
	pending map[uint64]chan<- message.Answer
}

// NewRegistry returns a registry whose queries wait for the first addresses.
func NewRegistry() *Registry { return &Registry{moved: make(chan struct{})} }

// Publish takes the addresses of all tasks. Queries to those that have changed are asked again.
func (r *Registry) Publish(g *topology.Graph, addresses []Address) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if g == r.graph && slices.EqualFunc(r.locations, addresses, func(l *location, a Address) bool { return l.Address == a }) {
		return
	}
	locations := make([]*location, len(addresses))
	for i, l := range r.locations {
		if g == r.graph && l.Address == addresses[i] {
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

// Query returns the encoded state that a keyed node has for a key, or nil if it has none. It waits
// through restarts and rescales. Once ended is closed, it returns [execution.ErrEnded].
func (r *Registry) Query(ctx context.Context, ended <-chan struct{}, node graph.NodeID, q message.Query) ([]byte, error) {
	for {
		asked, err := r.ask(node, q)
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
		case <-ended:
			return nil, execution.ErrEnded
		}
	}
}

// An inquiry is what the caller of a query waits for. If the query has been sent, it has answer,
// which is closed if the task moves, and withdraw. Otherwise it has moved.
type inquiry struct {
	answer   <-chan message.Answer
	withdraw func()
	moved    <-chan struct{}
}

// ask sends a query to the task that has the key, if that runs.
func (r *Registry) ask(node graph.NodeID, q message.Query) (inquiry, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.graph == nil {
		return inquiry{moved: r.moved}, nil
	}
	id := message.TaskID{Vertex: r.graph.Job.VertexOf(node)}
	v := &r.graph.Job.Vertices[id.Vertex]
	id.Subtask = keygroup.Subtask(keygroup.Of(keygroup.Hash(q.Key), v.MaxParallelism), v.MaxParallelism, v.Parallelism)
	l := r.locations[r.graph.Task(id.Vertex, id.Subtask)]
	switch {
	case l.Over:
		return inquiry{}, fmt.Errorf("%w: the subtask with this key has finished; its state will be in the job's last checkpoint", execution.ErrRefused)
	case l.Worker == nil:
		return inquiry{moved: r.moved}, nil
	case len(l.pending) == maxPending:
		return inquiry{}, fmt.Errorf("%w: %d queries wait for subtask %d already", execution.ErrRefused, maxPending, id.Subtask)
	}
	answer := make(chan message.Answer, 1)
	r.lastID++
	q.ID = r.lastID
	l.pending[q.ID] = answer
	l.Worker.Send(message.Command{Attempt: l.Attempt, Task: id, Body: q})
	withdraw := func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(l.pending, q.ID)
		l.Worker.Send(message.Command{Attempt: l.Attempt, Task: id, Body: message.Withdraw{ID: q.ID}})
	}
	return inquiry{answer: answer, withdraw: withdraw}, nil
}

// Answer hands a task's answer to the caller, if that still waits for it.
func (r *Registry) Answer(from message.TaskID, a message.Answer) {
	r.mu.Lock()
	defer r.mu.Unlock()
	// A rescale may have changed the graph since the query was sent.
	task, ok := r.graph.Find(from)
	if !ok {
		return
	}
	if pending := r.locations[task].pending; pending[a.ID] != nil {
		pending[a.ID] <- a
		delete(pending, a.ID)
	}
}
