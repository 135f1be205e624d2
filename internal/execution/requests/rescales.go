package requests

import "github.com/weir/weir/graph"

// Rescales are the callers of Rescale whose checkpoint is committed. They get their answer once the
// job runs at the new parallelism. The zero value is empty.
type Rescales struct {
	pending []*Request
	next    *graph.JobGraph
}

// Add adds a request. The graph of the last one counts.
func (rs *Rescales) Add(r *Request) {
	rs.pending = append(rs.pending, r)
	rs.next = r.Graph
}

// TakeGraph returns the graph for the next run, once. It is nil if that stays the same.
func (rs *Rescales) TakeGraph() *graph.JobGraph {
	next := rs.next
	rs.next = nil
	return next
}

// Answer tells the callers that the job runs again.
func (rs *Rescales) Answer() {
	for _, r := range rs.pending {
		r.Answer(Result{})
	}
	rs.pending = nil
}
