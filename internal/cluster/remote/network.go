package remote

import (
	"context"
	"fmt"
	"net"

	"github.com/weir/weir/internal/cluster/transport"
	"github.com/weir/weir/internal/task/exchange"
	"github.com/weir/weir/internal/task/message"
	"github.com/weir/weir/internal/task/shuffle"
	"github.com/weir/weir/restart"
)

// A network is the shuffle service of a worker in a cluster. It leaves the channels and partitions
// that stay within the worker to the local service, which it embeds.
type network struct {
	shuffle.Service
	session *session

	// These fields are set only while a deployment is being made.
	deployment message.Deployment
	links      map[string]*link // The key is the peer's name.
}

// prepare must be called before a deployment's tasks ask for their channels. Call connect once they have.
func (n *network) prepare(d message.Deployment) (connect func()) {
	n.deployment, n.links = d, map[string]*link{}
	return func() {
		s := n.session
		for _, l := range n.links {
			s.agent.links.add(l)
			if l.id.Dialler == s.agent.Name() {
				s.helpers.Go(func() { n.dialLink(l) })
			}
		}
		n.deployment = message.Deployment{}
		n.links = nil
	}
}

// Channel implements [shuffle.Service].
func (n *network) Channel(id shuffle.ChannelID) *exchange.Channel {
	d, self := &n.deployment, n.session.agent.Name()
	set := d.Graph.DataSets[id.DataSet]
	producer := message.TaskID{Vertex: set.Producer, Subtask: id.Producer}
	consumer := message.TaskID{Vertex: set.Consumer, Subtask: id.Consumer}
	key := channelKey{id.DataSet, id.Producer, id.Consumer}
	switch from, to := d.Placement.Of(producer), d.Placement.Of(consumer); {
	case from == to:
		return n.Service.Channel(id)
	case to == self:
		return n.linkTo(from).incoming(key, consumer)
	default:
		codec, _ := n.session.agent.spec.Program.Codec(set.Edge) // A job with an edge that has no codec does not start.
		return n.linkTo(to).outgoing(key, producer, codec.Pack)
	}
}

func (n *network) linkTo(peer string) *link {
	if n.links[peer] == nil {
		s := n.session
		self := n.session.agent.Name()
		attempt := n.deployment.Attempt
		job := n.deployment.Graph
		n.links[peer] = newLink(s.Context(), linkID{s.term, attempt, min(self, peer), max(self, peer)}, func(task message.TaskID, err error) {
			err = fmt.Errorf("%s (subtask %d): between workers %s and %s: %w", job.Vertices[task.Vertex].Name, task.Subtask, self, peer, err)
			s.report(message.Event{Attempt: attempt, Task: task, Body: message.Failed{Err: err}})
		})
	}
	return n.links[peer]
}

// dial connects to another worker, and sends the first message.
func (n *network) dial(ctx context.Context, address string, greeting any) (c *transport.Conn, done func(), err error) {
	host, _, _ := net.SplitHostPort(address)
	c, done, err = n.session.agent.endpoint.Dial(ctx, address, host)
	if err == nil {
		newPost(c).send(greeting)
	}
	return c, done, err
}

func (n *network) dialLink(l *link) {
	c, done, err := n.dial(l.ctx, l.id.Listener, l.id)
	if err != nil {
		l.broken(err)
		return
	}
	defer done()
	_ = l.run(c) // run has reported its error to the scheduler.
}

// Open implements [shuffle.Service].
func (n *network) Open(ctx context.Context, p message.Partition, part int) (shuffle.Reader, error) {
	if p.Worker == n.session.agent.Name() {
		return n.Service.Open(ctx, p, part)
	}
	r := &partReader{partition: p}
	var err error
	r.conn, r.done, err = n.dial(ctx, p.Worker, fetch{n.session.term, p.PartitionID, part})
	if err != nil {
		return nil, r.lost(err)
	}
	return r, nil
}

// servePart sends the blocks of one part of a partition, and then an empty message.
func (n *network) servePart(c *transport.Conn, f fetch) error {
	r, err := n.Service.Open(c.Context(), message.Partition{PartitionID: f.Partition}, f.Part)
	if err != nil {
		return err
	}
	defer r.Close()
	for {
		block, err := r.Next()
		if err != nil {
			return err
		}
		c.Post(append([]byte(nil), block...))
		if err := c.Flush(); err != nil || block == nil {
			return err
		}
	}
}

type partReader struct {
	partition message.Partition
	conn      *transport.Conn
	done      func()
}

func (r *partReader) Next() ([]byte, error) {
	block, err := r.conn.Receive(transport.MaxMessage)
	if err != nil {
		return nil, r.lost(err)
	} else if len(block) == 0 {
		return nil, nil
	}
	return block, nil
}

func (r *partReader) Close() { r.done() }

func (r *partReader) lost(cause error) error {
	return &shuffle.Lost{Partition: r.partition.PartitionID, Cause: restart.Outage(fmt.Errorf("worker %s: %w", r.partition.Worker, cause))}
}
