package remote

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/weir/weir/graph"
	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/internal/cluster/transport"
	"github.com/weir/weir/internal/codec"
	"github.com/weir/weir/internal/task/message"
	"github.com/weir/weir/internal/task/shuffle"
	"github.com/weir/weir/internal/task/worker"
)

// A session is a worker's time as a member. No task outlives it, so a worker that is cut
// off stops by itself.
type session struct {
	*post
	agent   *Agent
	term    string
	dir     string
	worker  *worker.Worker
	network *network
	stored  stored
	helpers sync.WaitGroup

	mu         sync.Mutex
	attempts   map[message.TaskID]int // attempts has the tasks that have not been cancelled.
	cancelling int
	leaving    bool
}

func (a *Agent) newSession(p *post, term string) *session {
	a.sessions++
	cfg := a.spec.Config
	cfg.ScratchDir = filepath.Join(cfg.ScratchDir, fmt.Sprint("work-", a.sessions))
	s := &session{post: p, agent: a, term: term, dir: cfg.ScratchDir, attempts: map[message.TaskID]int{}}
	s.stored.spec = &a.spec
	s.network = &network{Service: shuffle.Local(filepath.Join(s.dir, "partitions")), session: s}
	cfg.Shuffle, cfg.Fetch = s.network, s.fetch
	s.worker = worker.New(cfg, 0, s.report)
	return s
}

// fetch reads the checkpoint that tasks restore from. If this worker does not share the leader's
// storage, every task would fail, so fetch ends the session and the job goes on without the worker.
func (s *session) fetch(ctx context.Context, named *snapshot.Metadata) (*snapshot.Metadata, error) {
	m, err := s.stored.fetch(ctx, named)
	if errors.Is(err, errNotShared) && ctx.Err() == nil {
		s.Close(err)
	}
	return m, err
}

// run carries out the leader's commands until the session ends, and returns why it has ended.
func (s *session) run() (err error) {
	for err == nil {
		var body any
		body, err = s.receive(transport.MaxMessage)
		if err == nil {
			err = s.obey(body)
		}
	}
	s.Close(err)
	s.mu.Lock()
	tasks := slices.Collect(maps.Keys(s.attempts))
	s.mu.Unlock()
	s.cancel(cancel{Tasks: tasks, Patience: s.agent.spec.Watchdog.Timeout})
	s.helpers.Wait()
	_ = os.RemoveAll(s.dir) // Anything that is left is removed with the scratch folder.
	return err
}

func (s *session) obey(body any) error {
	switch body := body.(type) {
	case deploy:
		s.deploy(message.Deployment{
			Attempt: body.Attempt, Graph: body.Graph, Tasks: body.Tasks, Seed: body.Seed, Placement: body.Placement,
			Restore: &snapshot.Metadata{ID: body.Restore, Lineage: body.Lineage},
		})
	case message.Command:
		s.worker.Send(body)
	case cancel:
		s.cancel(body)
	case release:
		s.worker.Release(body.Partition)
	case poll:
		s.measure(body.Checkpoint)
	case finished:
		return errFinished
	default:
		return unexpected(body)
	}
	return nil
}

func (s *session) deploy(d message.Deployment) {
	s.mu.Lock()
	for _, t := range d.Tasks {
		s.attempts[t.TaskID] = d.Attempt
	}
	s.mu.Unlock()
	s.stored.reset()
	connect := s.network.prepare(d)
	// Tasks end only by being cancelled, so that none takes the session's end for a failure.
	start := s.worker.Deploy(context.WithoutCancel(s.Context()), d)
	connect()
	start()
}

func (s *session) cancel(c cancel) {
	s.mu.Lock()
	for _, id := range c.Tasks {
		delete(s.attempts, id)
	}
	s.cancelling++
	s.mu.Unlock()
	wait := s.worker.Cancel(c.Tasks, c.Patience)
	s.agent.links.drop(c.Tasks)
	s.helpers.Go(func() {
		s.send(cancelled{c.Request, seal(wait())})
		s.mu.Lock()
		defer s.mu.Unlock()
		s.cancelling--
		s.endIfFree()
	})
}

func (s *session) leave() {
	s.agent.spec.Logger.Info("leaving, once the job has moved its tasks")
	s.send(leaving{})
	_ = s.Flush() // If the flush fails, the session has ended anyway.
	s.mu.Lock()
	defer s.mu.Unlock()
	s.leaving = true
	s.endIfFree()
}

// endIfFree ends the session of a leaving worker once it has no tasks. The caller holds the lock.
func (s *session) endIfFree() {
	if s.leaving && len(s.attempts) == 0 && s.cancelling == 0 {
		s.Close(errors.New("the worker has left"))
	}
}

// report takes an event from a task, on the task's goroutine.
func (s *session) report(e message.Event) {
	if err := checkSize(e.Body); err != nil {
		e.Body = message.Failed{Err: err}
	}
	switch body := e.Body.(type) {
	case message.Ack:
		s.stored.acknowledged(body)
		s.sendSample(e, body.ID)
	case message.Finished, message.Failed:
		s.sendSample(e, snapshot.ID{})
	}
	s.send(sealEvent(e))
}

// checkSize refuses a task's part of a checkpoint that no message can hold. Sending it would
// break the connection, which would look like an outage.
func checkSize(body message.EventBody) error {
	var parts map[graph.NodeID]snapshot.Part
	switch body := body.(type) {
	case message.Ack:
		parts = body.Parts
	case message.Finished:
		parts = body.Parts
	}
	size := 0
	for _, part := range parts {
		size += part.Lists.Size()
		for _, txn := range part.Txns {
			size += len(txn.Value)
		}
	}
	if size > codec.MaxBytes {
		return fmt.Errorf("the transactions and lists of one task are %w", codec.TooLarge(codec.MaxBytes))
	}
	return nil
}

// sendSample sends a task's metrics ahead of an event, since the scheduler may take the task's
// final metrics as soon as it has that event.
func (s *session) sendSample(e message.Event, checkpoint snapshot.ID) {
	s.mu.Lock() // Without the lock, an older sample could arrive after this one.
	defer s.mu.Unlock()
	if s.attempts[e.Task] == e.Attempt {
		s.send(measured{Samples: []sample{s.sample(e.Task, e.Attempt, checkpoint)}, Partial: true})
	}
}

func (s *session) sample(id message.TaskID, attempt int, checkpoint snapshot.ID) sample {
	return sample{id, attempt, checkpoint, s.worker.Sample(id, attempt, checkpoint)}
}

func (s *session) measure(checkpoint snapshot.ID) {
	news := measured{Stuck: s.agent.spec.Watchdog.Stuck()}
	s.mu.Lock()
	defer s.mu.Unlock()
	for id, attempt := range s.attempts {
		news.Samples = append(news.Samples, s.sample(id, attempt, checkpoint))
	}
	s.send(news)
}
