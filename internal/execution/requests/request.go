// Package requests holds the callers that wait for a checkpoint, a savepoint, a stop or a rescale.
// A request outlasts restarts: it waits in a [Queue] until a checkpoint takes it along, and goes
// back there if that checkpoint cannot answer it.
package requests

import (
	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/graph"
)

// A Request is for a checkpoint, and for what follows it.
type Request struct {
	// Savepoint says that the checkpoint is also to be copied.
	Savepoint bool
	Then      Sequel
	// Graph is the one to rescale to.
	Graph *graph.JobGraph

	result chan Result
	// These two are under the lock of the [Queue].
	accepted, withdrawn bool
}

// A Sequel is what the job does after the checkpoint of a request.
type Sequel uint8

// The sequels. A drain ends time before its checkpoint, and then stops.
const (
	CarryOn Sequel = iota
	Stop
	Drain
	Rescale
)

// A Result answers a request.
type Result struct {
	ID checkpoint.ID
	// Path is that of the savepoint, if one has been written.
	Path string
	Err  error
}

// Answer gives the caller its result. It must be called once at most.
func (r *Request) Answer(result Result) { r.result <- result }

// SuitedBy reports whether a checkpoint will do for the request. last says that the run ends with
// it, and terminal that all tasks had finished before it.
func (r *Request) SuitedBy(last, terminal bool) bool {
	return r.Then == CarryOn || terminal || last && r.Then != Drain
}
