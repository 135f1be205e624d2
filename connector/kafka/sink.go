package kafka

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weir/weir"
	"github.com/weir/weir/restart"
)

const defaultBufferBytes = 16 << 20

// ErrUnknownOutcome says that Kafka no longer knows whether a checkpoint's output was
// committed. See [Sink.IfUnknown].
var ErrUnknownOutcome = errors.New("the outcome of a commit is unknown")

// A Sink writes to a topic. By default a reader with read-committed isolation sees each
// record once, after the checkpoint that follows it.
//
// Options change the sink and return it. One that is invalid fails the job as it starts.
type Sink[T any] struct {
	cluster     Cluster
	topic       string
	mapping     mapping[T]
	atLeastOnce bool
	bufferBytes *int
	ifUnknown   Resolution
	// renewal is how often an idle writer has its marker written again, lest it expire.
	renewal time.Duration
	keeper  keeper
	// shorten, if set, makes a message that is too large fit a limit.
	shorten func(m *Message, limit int)
	// partitioner is nil unless the records of a key must stay in order.
	partitioner func(v T, subtasks int) int
}

// Txn is how a checkpoint stores messages that await their commit. Its fields are not
// part of the API.
type Txn struct {
	// Topic and ID say where the marker is, also after the sink has been changed.
	Topic, ID string
	Messages  []byte
}

// A Resolution settles output that may or may not have been committed.
type Resolution uint8

const (
	// Stop ends the job with [ErrUnknownOutcome].
	Stop Resolution = iota
	// Resend sends the output, which may repeat it.
	Resend
	// Drop takes the output for committed, which may lose it.
	Drop
)

// BytesSink writes messages as they are.
func BytesSink(cluster Cluster, topic string) *Sink[Message] {
	return EncodeSink(cluster, func(m Message) (Message, error) { return m, nil }, topic)
}

// JSONSink writes each record as a value, with [JSONSerde].
func JSONSink[T any](cluster Cluster, topic string) *Sink[T] {
	return ValueSink(cluster, JSONSerde[T](), topic)
}

// ValueSink writes each record as a value. Its key and headers come from [Sink.Fields].
func ValueSink[T any](cluster Cluster, serde Serde[T], topic string) *Sink[T] {
	return newSink(cluster, mapping[T]{serde: serde}, topic)
}

// EncodeSink writes what encode makes of each record. Subtasks call it concurrently, and
// it must not change a message that it has returned. Its errors count as those of a [Serde].
func EncodeSink[T any](cluster Cluster, encode func(T) (Message, error), topic string) *Sink[T] {
	return newSink(cluster, mapping[T]{toWhole: encode}, topic)
}

func newSink[T any](cluster Cluster, m mapping[T], topic string) *Sink[T] {
	return &Sink[T]{cluster: cluster, topic: topic, mapping: m, renewal: time.Hour}
}

// Partitioner implements [weir.KeyedSink].
func (s *Sink[T]) Partitioner() func(v T, n int) int { return s.partitioner }

// Fields sets each message's key or headers from fields of its record.
func (s *Sink[T]) Fields(fields ...Field[T]) *Sink[T] {
	s.mapping.add(fields)
	return s
}

// AtLeastOnce sends records as they come, without transactions. They show sooner and
// stay out of checkpoints, but a restart repeats those since the last one.
func (s *Sink[T]) AtLeastOnce() *Sink[T] {
	s.atLeastOnce = true
	return s
}

// Buffer sets how much output a subtask gathers before the job checkpoints early, from
// 1 byte to 512 MiB. The default is 16 MiB.
func (s *Sink[T]) Buffer(bytes int) *Sink[T] {
	s.bufferBytes = &bytes
	return s
}

// IfUnknown says what a start does with the output in its checkpoint if the commit marker
// is gone, as after a pause longer than the broker keeps offsets. The default is [Stop].
func (s *Sink[T]) IfUnknown(r Resolution) *Sink[T] {
	s.ifUnknown = r
	return s
}

func (s *Sink[T]) validate() error {
	switch {
	case s.topic == "":
		return errors.New("the topic's name is empty")
	case s.bufferBytes != nil && (*s.bufferBytes <= 0 || *s.bufferBytes > 512<<20 || s.atLeastOnce):
		return errors.New("the Buffer must be from 1 byte to 512 MiB, and does not apply to AtLeastOnce")
	case s.ifUnknown > Drop:
		return errors.New("IfUnknown must be Stop, Resend or Drop")
	}
	return errors.Join(s.mapping.validate(), s.cluster.check())
}

// KeepConnections implements [weir.ConnectionKeeper].
func (s *Sink[T]) KeepConnections() (release func()) { return s.keeper.keep() }

// Recover implements [weir.Sink].
func (s *Sink[T]) Recover(ctx context.Context, start weir.Start, pending []weir.Txn[Txn]) error {
	if err := s.validate(); err != nil {
		return restart.Permanent(err)
	}
	err := s.cluster.call(ctx, nil, func(client *kgo.Client) error {
		topics, err := describeExpecting(ctx, client, []string{s.topic}, map[string]topicID{s.topic: {}})
		if _, ok := topics[s.topic]; err == nil && !ok {
			return restart.Permanent(fmt.Errorf("topic %q does not exist", s.topic))
		}
		return err
	})
	if err != nil {
		return err
	}
	// What an exactly-once run has left is due whatever the sink is now.
	for l, txns := range s.byLedger(pending) {
		if err := l.recover(ctx, txns, s.ifUnknown); err != nil {
			return err
		}
	}
	if s.atLeastOnce {
		return nil
	}
	next := succession{Start: start, family: ledger{s.cluster, &s.keeper, s.topic, ledgerPrefix(start)}}
	return next.begin(ctx)
}

// Open implements [weir.Sink].
func (s *Sink[T]) Open(ctx context.Context, start weir.Start, _ int) (weir.Writer[T, Txn], error) {
	e := encoder[T]{ctx: ctx, topic: s.topic, mapping: &s.mapping, shorten: s.shorten}
	err := s.cluster.call(ctx, nil, func(client *kgo.Client) (err error) {
		e.limits, err = limitsOf(ctx, client, s.topic)
		return err
	})
	if err != nil {
		return nil, err
	}
	if s.atLeastOnce {
		return newDirectWriter(s.cluster, e)
	}
	w := &bufferWriter[T]{encoder: e, id: ledgerPrefix(start) + start.Lineage, limit: defaultBufferBytes, renewal: s.renewal, renewed: time.Now()}
	if s.bufferBytes != nil {
		w.limit = *s.bufferBytes
	}
	return w, nil
}

// Commit implements [weir.Sink].
func (s *Sink[T]) Commit(ctx context.Context, txns []weir.Txn[Txn]) error {
	return s.CommitEarly(ctx, txns, func() error { return nil })
}

// CommitEarly implements [weir.EarlyCommitter].
func (s *Sink[T]) CommitEarly(ctx context.Context, txns []weir.Txn[Txn], complete func() error) error {
	for l, txns := range s.byLedger(txns) {
		if err := l.commit(ctx, txns, complete); err != nil {
			return err
		}
	}
	return nil
}
