// Package remote runs a job's tasks in other processes than its scheduler. A [Pool] stands
// for the workers in the leader, and an [Agent] for the leader in each worker.
//
// A worker keeps one connection to the leader, and is a member for as long as that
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

// A worker sends these messages to the leader, as well as each [message.Event].
type (
	hello struct {
		Offer graph.Worker // The offer's name is the address at which the worker takes records.
		Job   identity
	}
	// leaving says that the worker has been asked to end.
	leaving   struct{}
	cancelled struct {
		Request uint64
		Err     error
	}
	// measured answers a poll. If Partial is set, it updates some samples and leaves the rest.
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

// The leader sends these messages to a worker, as well as each [message.Command].
type (
	// welcome admits a worker. Term identifies this leader, because each leader numbers its
	// attempts from the start.
	welcome struct{ Term string }
	// deploy is a [message.Deployment] that names its checkpoint, which the worker reads from storage.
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

// One of these is the first message on a connection between two workers.
type (
	// linkID names the pipelined channels between two workers that start with one attempt.
	linkID struct {
		Term    string
		Attempt int
		// The worker with the lower name is the one that dials.
		Dialler, Listener string
	}
	// fetch asks for one part of a blocking partition.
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

// send queues a message. It never waits for the peer.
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
	return fmt.Errorf("a %T was not expected here; is a worker's address given as a leader's, or the other way round?", body)
}
