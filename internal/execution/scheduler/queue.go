package scheduler

import (
	"slices"
	"sync"

	"github.com/weir/weir/internal/base/mailbox"
)

// A requestQueue holds the requests that ride no checkpoint yet. A caller that gives up takes its
// request out by itself, so none pile up while the scheduler is stalled or restarting. The methods
// may be called concurrently.
type requestQueue struct {
	signal *mailbox.Signal

	mu      sync.Mutex
	waiting []*request
}

// put adds requests, or puts them back, unless they have been withdrawn meanwhile.
func (q *requestQueue) put(requests ...*request) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, r := range requests {
		if !r.withdrawn {
			q.waiting = append(q.waiting, r)
			q.signal.Wake()
		}
	}
}

// withdraw drops a request, unless it has been accepted. One that rides a checkpoint already is
// dropped if that checkpoint fails.
func (q *requestQueue) withdraw(r *request) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if !r.accepted {
		r.withdrawn = true
		q.waiting = slices.DeleteFunc(q.waiting, func(other *request) bool { return other == r })
	}
}

// offer shows each request to accept, which reports whether it has done something for it that
// cannot be undone.
func (q *requestQueue) offer(accept func(*request) bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, r := range q.waiting {
		r.accepted = accept(r) || r.accepted
	}
}

// take removes and returns the requests that match.
func (q *requestQueue) take(match func(*request) bool) (taken []*request) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.waiting = slices.DeleteFunc(q.waiting, func(r *request) bool {
		matches := match(r)
		if matches {
			taken = append(taken, r)
		}
		return matches
	})
	return taken
}
