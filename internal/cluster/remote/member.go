package remote

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/graph"
	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/internal/cluster/transport"
	"github.com/weir/weir/internal/task/message"
)

// pollPeriod is how often a worker is asked for its metrics. The scheduler reads the last
// answer, so that no worker can keep it waiting.
const pollPeriod = time.Second

// A member is the leader's end of the connection to one worker. It implements
// [launch.Member].
type member struct {
	*post
	pool    *Pool
	offer   graph.Worker
	report  func(message.Event)
	leaving atomic.Bool

	mu       sync.Mutex
	samples  map[message.TaskID]sample
	requests uint64
	cancels  map[uint64]chan<- error
}

func newMember(pool *Pool, p *post) *member {
	return &member{post: p, pool: pool, samples: map[message.TaskID]sample{}, cancels: map[uint64]chan<- error{}}
}

func (m *member) Offer() graph.Worker { return m.offer }
func (m *member) Leaving() bool       { return m.leaving.Load() }
func (m *member) Lost() error         { return context.Cause(m.Context()) }

// Deploy starts the tasks at once, so start does nothing. It need not wait for the other workers,
// because a link holds its messages until both ends exist.
func (m *member) Deploy(_ context.Context, d message.Deployment) (start func()) {
	m.send(deploy{d.Attempt, d.Graph, d.Tasks, d.Seed, d.Placement, d.Restore.ID, d.Restore.Lineage})
	return func() {}
}

func (m *member) Send(c message.Command) {
	if t, ok := c.Body.(message.Trigger); ok {
		m.pool.checkpoint.Store(&t.Barrier.ID)
	}
	m.send(c)
}

func (m *member) Release(id message.PartitionID) { m.send(release{id}) }

// Cancel does not wait for a worker that is lost. Tasks that still run there do no harm: their
// epoch is over, and their connection to the leader is gone.
func (m *member) Cancel(tasks []message.TaskID, patience time.Duration) (wait func() error) {
	answer := make(chan error, 1)
	m.mu.Lock()
	m.requests++
	request := m.requests
	m.cancels[request] = answer
	m.mu.Unlock()
	m.send(cancel{request, tasks, patience})
	return func() error {
		select {
		case err := <-answer:
			return err
		case <-m.Context().Done():
			return nil
		}
	}
}

func (m *member) Sample(id message.TaskID, attempt int, checkpoint snapshot.ID) message.Sample {
	m.mu.Lock()
	defer m.mu.Unlock()
	s := m.samples[id]
	if s.Attempt != attempt {
		return message.Sample{}
	} else if s.Checkpoint != checkpoint {
		s.Sample.Timing = message.Timing{}
	}
	return s.Sample
}

// serve takes the worker's messages until the connection ends.
func (m *member) serve() error {
	var polling sync.WaitGroup
	ctx, stop := context.WithCancel(m.Context())
	defer polling.Wait()
	defer stop()
	polling.Go(func() { m.poll(ctx) })
	for {
		body, err := m.receive(transport.MaxMessage)
		if err != nil {
			return err
		}
		switch body := body.(type) {
		case message.Event:
			m.report(body)
		case measured:
			m.take(body)
		case cancelled:
			m.answer(body)
		case leaving:
			m.pool.leave(m)
		default:
			return unexpected(body)
		}
	}
}

// poll asks the worker for its metrics, until ctx ends.
func (m *member) poll(ctx context.Context) {
	ticker := m.pool.clock.Ticker(pollPeriod)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			m.send(poll{*m.pool.checkpoint.Load()})
		case <-ctx.Done():
			return
		}
	}
}

// take stores the metrics that the worker has sent.
func (m *member) take(news measured) {
	if !news.Partial {
		m.pool.noteStuck(m, news.Stuck)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if !news.Partial {
		clear(m.samples)
	}
	for _, s := range news.Samples {
		m.samples[s.Task] = s
	}
}

// answer passes the result of a cancel request to the caller that waits for it.
func (m *member) answer(c cancelled) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if answer := m.cancels[c.Request]; answer != nil {
		answer <- c.Err
		delete(m.cancels, c.Request)
	}
}
