package scheduler

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/execution"
	"github.com/weir/weir/graph"
	"github.com/weir/weir/internal/base/safe"
	"github.com/weir/weir/internal/checkpoint/archive"
	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/internal/task/message"
	"github.com/weir/weir/restart"
)

// A request is for a checkpoint, and for what follows it. It outlasts restarts.
type request struct {
	savepoint bool
	then      sequel
	graph     *graph.JobGraph // to rescale to
	answer    chan result
	// These two are under the lock of the [requestQueue].
	accepted, withdrawn bool
}

type sequel uint8

const (
	carryOn sequel = iota
	stop
	drain
	rescale
)

type result struct {
	id   checkpoint.ID
	path string
	err  error
}

// Checkpoint takes a checkpoint that starts after the call, and waits until it
// is committed.
func (s *Scheduler) Checkpoint(ctx context.Context) (checkpoint.ID, error) {
	r := s.ask(ctx, request{})
	return r.id, r.err
}

// Savepoint is like Checkpoint, and also copies it. With end the job stops there,
// and with fire it first fires all windows.
func (s *Scheduler) Savepoint(ctx context.Context, end, fire bool) (path string, err error) {
	if s.staged {
		return "", errStaged
	}
	if s.SavepointDir == "" {
		return "", fmt.Errorf("%w: the job has no folder for savepoints; start it with --savepoint-dir (Config.SavepointDir)", execution.ErrRefused)
	}
	if s.standingBy() {
		return "", errStandby
	}
	req := request{savepoint: true}
	if end {
		req.then = stop
		if fire {
			req.then = drain
		}
		for _, n := range s.Program.Nodes {
			if n.Lister == nil {
				continue
			}
			if err := safe.Call(n.Lister.CheckStop); err != nil {
				return "", fmt.Errorf("%w: a source cannot be stopped: %s: %w", execution.ErrRefused, n.Signature.Name, err)
			}
		}
	}
	// A drain cannot be undone, so the likeliest fault is looked for first.
	if err := safe.Call(func() error { return archive.Prepare(ctx, s.SavepointDir, s.Schemes) }); err != nil {
		return "", err
	}
	r := s.ask(ctx, req)
	if end && r.path != "" {
		select {
		case <-s.done:
		case <-ctx.Done():
		}
	}
	return r.path, r.err
}

// Rescale restarts the job, from a new checkpoint, with another graph of the same
// operators. It waits until that runs.
func (s *Scheduler) Rescale(ctx context.Context, to *graph.JobGraph) error {
	if err := s.checkRoom(to); err != nil {
		return fmt.Errorf("%w: %w", execution.ErrRefused, err)
	} else if to.Staged && !s.staged {
		return fmt.Errorf("%w: at that parallelism an edge would be blocking", execution.ErrRefused)
	}
	return s.ask(ctx, request{then: rescale, graph: to}).err
}

func (s *Scheduler) ask(ctx context.Context, r request) result {
	if s.standingBy() {
		return result{err: errStandby}
	} else if s.staged {
		return result{err: errStaged}
	}
	if err := ctx.Err(); err != nil {
		return result{err: err}
	}
	r.answer = make(chan result, 1)
	s.requests.put(&r)
	select {
	case answer := <-r.answer:
		return answer
	case <-ctx.Done():
		s.requests.withdraw(&r)
		return result{err: ctx.Err()}
	case <-s.done:
		if len(r.answer) > 0 {
			return <-r.answer
		}
		return result{err: errors.Join(execution.ErrEnded, s.err)}
	}
}

var errStandby = fmt.Errorf("%w: this instance is a standby", execution.ErrRefused)

func (s *Scheduler) standingBy() bool { return s.published.Load().State == execution.Standby }

func answer(requests []*request, with result) {
	for _, r := range requests {
		r.answer <- with
	}
}

// pursue brings about a checkpoint that a request can ride. It reports whether it has set the
// job on a course that cannot be taken back.
func (e *era) pursue(r *request) (accepted bool) {
	switch {
	case r.then == carryOn:
		e.coordinator.Request()
	case r.then != drain:
		accepted = !e.coordinator.Ending()
		e.coordinator.RequestLast()
	case !e.draining:
		accepted = true
		e.drain()
	}
	return accepted
}

// refuseAligned answers the stops and rescales whose checkpoints keep timing out. They
// are aligned, and after the restart would again keep the job from taking any other.
func (e *era) refuseAligned(cause error) {
	if errors.Is(cause, checkpoint.ErrTimeout) {
		refused := e.requests.take(func(r *request) bool { return r.then == stop || r.then == rescale })
		answer(refused, result{err: fmt.Errorf("its aligned checkpoint has failed too often, and the job restarts as it was: %w", cause)})
	}
}

func (e *era) drain() {
	e.draining = true
	e.tellSources(message.Drain{})
}

func (e *era) tellSources(body message.CommandBody) {
	for _, src := range e.sources {
		for subtask := range src.tasks {
			e.send(message.TaskID{Vertex: src.vertex, Subtask: subtask}, body)
		}
	}
}

// rides reports whether a checkpoint will do for the request.
func (r *request) rides(last, terminal bool) bool {
	return r.then == carryOn || terminal || last && r.then != drain
}

// export writes the savepoints that ride a complete checkpoint, in the background.
func (e *era) export(ctx context.Context, m *snapshot.Metadata, committed bool, requests []*request) []result {
	if committed {
		m = m.Committed() // a job restored from it has nothing to commit, wherever its sinks write
	}
	results := make([]result, len(requests))
	for i, r := range requests {
		results[i].id = m.ID
		if r.savepoint {
			identity := fmt.Sprintf("%s-%s-%v-%d", m.Created.UTC().Format("20060102-150405"), m.Lineage, m.ID, i)
			path, err := archive.SavepointIn(e.SavepointDir, identity)
			if err == nil {
				results[i].path, err = moveState(ctx, e.Scheduler, func(ctx context.Context) (string, error) {
					if err := e.Tools().Export(ctx, archive.Snapshot{Metadata: m, Storage: e.Storage}, path, identity); err != nil {
						return "", err
					}
					return path, nil
				})
			}
			results[i].err = err
		}
	}
	return results
}

// answer tells the requests that rode a complete checkpoint how it went, and
// decides what follows if it was the last. failure ends the era.
func (e *era) answer(results []result, failure error) {
	p := &e.pending
	var unanswered, rescales []*request
	stopped := e.stopping.Err() != nil
	for i, r := range p.waiters {
		switch res := results[i]; {
		case failure != nil && res.path == "":
			unanswered = append(unanswered, r) // the next era tries again
		case r.then == rescale:
			rescales = append(rescales, r)
		default:
			stopped = stopped || r.then != carryOn && res.path != ""
			res.err = errors.Join(res.err, failure)
			r.answer <- res
		}
	}
	p.waiters = unanswered
	switch {
	case failure != nil && stopped:
		e.fail(restart.Permanent(failure)) // the caller has been told that the job is over
	case p.terminal:
		p.outcome = execution.Finished
	case !stopped:
		p.outcome = execution.Starting // a rescale, or a stop without its savepoint
		e.rescaled = slices.Concat(e.rescaled, rescales)
		if len(rescales) > 0 {
			e.nextGraph = rescales[len(rescales)-1].graph
		}
	}
}
