// Package remote runs a job's tasks in other processes than its scheduler. A [Pool] stands
// for the workers in the coordinator, and an [Agent] for the coordinator in each worker.
//
// A worker keeps one connection to the coordinator, and is a member for as long as that
// lasts. Nothing is ever sent again: when a connection breaks, the tasks that depend on it
// start over from a checkpoint.
package remote

import (
	"bytes"
	"encoding/gob"
	"fmt"
	"sync"
	"time"

	"github.com/weir/weir/graph"
	"github.com/weir/weir/internal/base/watchdog"
	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/internal/cluster/transport"
	"github.com/weir/weir/internal/task/message"
)

// maxGreeting bounds the first message of a connection.
const maxGreeting = 1 << 20

// A worker says these to the coordinator, besides each [message.Event].
type (
	hello struct {
		Offer graph.Worker // named after the address at which it takes records
		Job   identity
	}
	// leaving says that it has been asked to end.
	leaving   struct{}
	cancelled struct {
		Request uint64
		Err     error
	}
	// measured answers a poll. One that is Partial only adds to the last.
	measured struct {
		Samples []sample
		Stuck   []watchdog.Stuck
		Partial bool
	}
	sample struct {
		Task       message.TaskID
		Attempt    int
		Checkpoint snapshot.ID
		Sample     message.Sample
	}
)

// The coordinator says these, besides each [message.Command].
type (
	// welcome has a name for the coordinator's run, since each counts its attempts anew.
	welcome struct{ Term string }
	// deploy is a [message.Deployment] that only names its checkpoint.
	deploy struct {
		Attempt   int
		Graph     *graph.JobGraph
		Tasks     []message.Assignment
		Seed      uint64
		Placement message.Placement
		Restore   snapshot.ID
		Lineage   string
	}
	cancel struct {
		Request  uint64
		Tasks    []message.TaskID
		Patience time.Duration
	}
	release  struct{ Partition message.PartitionID }
	poll     struct{ Checkpoint snapshot.ID }
	finished struct{}
)

// One worker greets another with one of these.
type (
	// linkID names the pipelined channels between two workers that start with one attempt.
	linkID struct {
		Term    string
		Attempt int
		// Dialler has the lower name.
		Dialler, Listener string
	}
	fetch struct {
		Term      string
		Partition message.PartitionID
		Part      int
	}
)

// bodies are the types that stand behind an interface in a message.
var bodies = []any{
	hello{}, leaving{}, cancelled{}, measured{}, welcome{}, deploy{}, cancel{}, release{}, poll{}, finished{}, linkID{}, fetch{}, sealedError{},
	message.Command{}, message.Event{},
	message.Trigger{}, message.Abort{}, message.Drain{}, message.Splits{}, message.Pause{}, message.Readable{}, message.Probe{}, message.Query{}, message.Withdraw{},
	message.Running{}, message.Finished{}, message.Failed{}, message.Ack{}, message.Decline{}, message.Counted{}, message.Progress{},
	message.Full{}, message.LoopActive{}, message.Probed{}, message.Answer{},
}

func init() {
	for _, v := range bodies {
		gob.Register(v)
	}
}

// A post carries those messages over a connection. One goroutine receives; any may send.
type post struct {
	*transport.Conn

	mu      sync.Mutex
	out     bytes.Buffer
	encoder *gob.Encoder

	in      bytes.Reader
	decoder *gob.Decoder
}

func newPost(c *transport.Conn) *post {
	p := &post{Conn: c}
	p.encoder, p.decoder = gob.NewEncoder(&p.out), gob.NewDecoder(&p.in)
	return p
}

// send never waits for the peer.
func (p *post) send(body any) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.encoder.Encode(&body); err != nil {
		p.Close(err)
	}
	p.Post(p.out.Bytes())
	p.out = bytes.Buffer{}
}

func (p *post) receive(limit int) (body any, err error) {
	data, err := p.Receive(limit)
	if err != nil {
		return nil, err
	}
	p.in.Reset(data)
	err = p.decoder.Decode(&body)
	p.in.Reset(nil)
	return body, err
}

// expect receives the first message, which must be a T.
func expect[T any](p *post) (T, error) {
	body, err := p.receive(maxGreeting)
	v, ok := body.(T)
	if err == nil && !ok {
		err = unexpected(body)
	}
	return v, err
}

func unexpected(body any) error {
	return fmt.Errorf("a %T was not expected here; is a worker's address given as a coordinator's, or the other way round?", body)
}
