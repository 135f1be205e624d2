package kafka

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weir/weir"
)

// These bound what Kafka's format adds to a batch of one record, and to each header.
const (
	batchOverhead  = 128
	headerOverhead = 10
)

// limits say what a topic accepts from a client.
type limits struct {
	batchBytes int32
	needsKey   bool
}

// limitsOf returns the client's limits alone if it may not read the topic's settings.
func limitsOf(ctx context.Context, client *kgo.Client, topic string) (limits, error) {
	l := limits{batchBytes: setting[func(string) int32](client, kgo.ProducerBatchMaxBytesFn)(topic)}
	if buffered := setting[int64](client, kgo.MaxBufferedBytes); buffered > 0 {
		l.batchBytes = int32(min(int64(l.batchBytes), buffered))
	}
	described, err := kadm.NewClient(client).DescribeTopicConfigs(ctx, topic)
	for _, resource := range described {
		err = errors.Join(err, resource.Err)
		for _, c := range resource.Configs {
			switch c.Key {
			case "max.message.bytes":
				if n, err := strconv.ParseInt(c.MaybeValue(), 10, 32); err == nil {
					l.batchBytes = min(l.batchBytes, int32(n))
				}
			case "cleanup.policy":
				l.needsKey = strings.Contains(c.MaybeValue(), "compact")
			}
		}
	}
	if err != nil && !errors.Is(err, kerr.TopicAuthorizationFailed) {
		return l, fmt.Errorf("settings of topic %q: %w", topic, err)
	}
	return l, nil
}

// option keeps a client's batches within the limits.
func (l limits) option() kgo.Opt {
	const least = 512 // that the client takes
	return kgo.ProducerBatchMaxBytes(max(l.batchBytes, least))
}

// An encoder makes messages, and refuses those that the topic never would take: in a
// checkpoint, one of them would fail every restore.
type encoder[T any] struct {
	ctx     context.Context
	topic   string
	mapping *mapping[T]
	limits  limits

	// record is the last that was written, and message what it was encoded to.
	record  T
	message Message
}

// encode returns a message that is valid until the next call.
func (e *encoder[T]) encode(v T) (*Message, error) {
	e.record = v
	m := &e.message
	err := e.mapping.encode(e.ctx, e.topic, &e.record, m)
	size := batchOverhead + len(m.Key) + len(m.Value)
	for _, h := range m.Headers {
		size += headerOverhead + len(h.Key) + len(h.Value)
	}
	switch {
	case err != nil:
	case size > int(e.limits.batchBytes):
		err = fmt.Errorf("it takes %d bytes, but the topic's max.message.bytes and kgo.ProducerBatchMaxBytes allow %d", size, e.limits.batchBytes)
	case m.Key == nil && e.limits.needsKey:
		err = errors.New("it has no key, but the topic is compacted")
	case !m.Time.IsZero() && m.Time.Unix() < 0:
		err = fmt.Errorf("its time, %v, is before 1970", m.Time)
	default:
		return m, nil
	}
	err = fmt.Errorf("a message for topic %q: %w", e.topic, err)
	if !blamesRecord(err) || e.ctx.Err() != nil {
		return nil, err
	}
	return nil, weir.BadRecord(err)
}
