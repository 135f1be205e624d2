package requests

import (
	"context"
	"slices"
	"sync"

	"github.com/weir/weir/execution"
	"github.com/weir/weir/internal/base/mailbox"
)

// A Queue holds the requests that no checkpoint has taken along yet. A caller that gives up takes
// its request out by itself, so none pile up while the scheduler is stalled or restarting. The
// methods may be called concurrently.
type Queue struct {
	signal *mailbox.Signal

	mu      sync.Mutex
	waiting []*Request
}

// NewQueue returns a queue that wakes signal for each request.
func NewQueue(signal *mailbox.Signal) *Queue { return &Queue{signal: signal} }

// Ask makes a request, and waits for its result. Once ended is closed, the result has
// [execution.ErrEnded].
func (q *Queue) Ask(ctx context.Context, ended <-chan struct{}, r Request) Result {
	if err := ctx.Err(); err != nil {
		return Result{Err: err}
	}
	r.result = make(chan Result, 1)
	q.Put(&r)
	select {
	case result := <-r.result:
		return result
	case <-ctx.Done():
		q.withdraw(&r)
		return Result{Err: ctx.Err()}
	case <-ended:
		if len(r.result) > 0 {
			return <-r.result
		}
		return Result{Err: execution.ErrEnded}
	}
}

// Put puts requests back, unless they have been withdrawn meanwhile.
func (q *Queue) Put(requests ...*Request) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, r := range requests {
		if !r.withdrawn {
			q.waiting = append(q.waiting, r)
			q.signal.Wake()
		}
	}
}

// withdraw drops a request, unless it has been accepted. One that a checkpoint has taken along is
// dropped if that checkpoint fails.
func (q *Queue) withdraw(r *Request) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if !r.accepted {
		r.withdrawn = true
		q.waiting = slices.DeleteFunc(q.waiting, func(other *Request) bool { return other == r })
	}
}

// Offer shows each request to accept, which reports whether it has done something for it that
// cannot be undone. Such a request can no longer be withdrawn.
func (q *Queue) Offer(accept func(*Request) bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, r := range q.waiting {
		r.accepted = accept(r) || r.accepted
	}
}

// Take removes and returns the requests that match.
func (q *Queue) Take(match func(*Request) bool) (taken []*Request) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.waiting = slices.DeleteFunc(q.waiting, func(r *Request) bool {
		matches := match(r)
		if matches {
			taken = append(taken, r)
		}
		return matches
	})
	return taken
}
