package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weir/weir"
)

// These bound what Kafka's format adds to a batch of one record, and to each header.
const (
	batchOverhead  = 128
	headerOverhead = 10
)

// sizeOf returns what a batch of just this message takes at most, before compression.
func sizeOf(m *Message) int {
	size := batchOverhead + len(m.Key) + len(m.Value)
	for _, h := range m.Headers {
		size += headerOverhead + len(h.Key) + len(h.Value)
	}
	return size
}

// limits say what a topic accepts from a client.
type limits struct {
	batchBytes int32
	needsKey   bool
	// maxAhead and maxBehind bound how far a message's time may be from the broker's clock.
	maxAhead, maxBehind time.Duration
}

// limitsOf returns the client's limits, and Kafka's default for the future, if it may not read the
// topic's settings.
func limitsOf(ctx context.Context, client *kgo.Client, topic string) (limits, error) {
	l := limits{batchBytes: setting[func(string) int32](client, kgo.ProducerBatchMaxBytesFn)(topic), maxAhead: weir.Forever, maxBehind: weir.Forever}
	if buffered := setting[int64](client, kgo.MaxBufferedBytes); buffered > 0 {
		l.batchBytes = int32(min(int64(l.batchBytes), buffered))
	}
	settings := map[string]string{}
	described, err := kadm.NewClient(client).DescribeTopicConfigs(ctx, topic)
	for _, resource := range described {
		err = errors.Join(err, resource.Err)
		for _, c := range resource.Configs {
			settings[c.Key] = c.MaybeValue()
		}
	}
	if err != nil && !errors.Is(err, kerr.TopicAuthorizationFailed) {
		return l, fmt.Errorf("settings of topic %q: %w", topic, err)
	}
	if n, err := strconv.ParseInt(settings["max.message.bytes"], 10, 32); err == nil {
		l.batchBytes = min(l.batchBytes, int32(n))
	}
	l.needsKey = strings.Contains(settings["cleanup.policy"], "compact")
	if settings["message.timestamp.type"] == "LogAppendTime" {
		return l, nil
	}

	// Kafka 3.6 has put a limit for each direction beside the one for both.
	both := millisecondsIn(settings["message.timestamp.difference.max.ms"])
	ahead, stated := settings["message.timestamp.after.max.ms"]
	l.maxAhead = cmp.Or(millisecondsIn(ahead), both, weir.Forever)
	l.maxBehind = cmp.Or(millisecondsIn(settings["message.timestamp.before.max.ms"]), both, weir.Forever)
	if stated {
		return l, nil
	}
	limited, err := isKafka4(ctx, client)
	if limited {
		l.maxAhead = time.Hour
	}
	return l, err
}

// millisecondsIn returns the duration that a setting states, or zero if it sets no limit.
func millisecondsIn(setting string) time.Duration {
	ms, err := strconv.ParseInt(setting, 10, 64)
	if err != nil || ms > weir.Forever.Milliseconds() {
		return 0
	}
	return max(time.Duration(ms)*time.Millisecond, 1)
}

// isKafka4 goes by a version of a request that came with that release.
func isKafka4(ctx context.Context, client *kgo.Client) (bool, error) {
	req := kmsg.NewPtrApiVersionsRequest()
	req.ClientSoftwareName = "weir"
	req.ClientSoftwareVersion = "0"
	resp, err := req.RequestWith(ctx, client)
	if err != nil {
		return false, fmt.Errorf("the broker's versions: %w", err)
	}
	return slices.ContainsFunc(resp.ApiKeys, func(api kmsg.ApiVersionsResponseApiKey) bool {
		return api.ApiKey == kmsg.EndTxn.Int16() && api.MaxVersion >= 5
	}), nil
}

// checkTime returns why the topic would refuse a message with this time.
func (l limits) checkTime(t time.Time) error {
	switch ahead := time.Until(t); {
	case t.Unix() < 0:
		return fmt.Errorf("its time, %v, is before 1970", t)
	case ahead > l.maxAhead:
		return fmt.Errorf("its time, %v, is more than %v ahead, the limit of message.timestamp.after.max.ms", t.UTC(), l.maxAhead)
	case -ahead > l.maxBehind:
		return fmt.Errorf("its time, %v, is more than %v ago, the limit of message.timestamp.before.max.ms", t.UTC(), l.maxBehind)
	}
	return nil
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
	shorten func(m *Message, limit int)

	// record is the last that was written, and message what it was encoded to.
	record  T
	message Message
}

// encode returns a message that is valid until the next call.
func (e *encoder[T]) encode(v T) (*Message, error) {
	e.record = v
	m := &e.message
	err := e.mapping.encode(e.ctx, e.topic, &e.record, m)
	size := sizeOf(m)
	if limit := int(e.limits.batchBytes); size > limit && e.shorten != nil {
		e.shorten(m, limit)
		size = sizeOf(m)
	}
	switch {
	case err != nil:
	case size > int(e.limits.batchBytes):
		err = fmt.Errorf("it takes %d bytes, but the topic's max.message.bytes and kgo.ProducerBatchMaxBytes allow %d", size, e.limits.batchBytes)
	case m.Key == nil && e.limits.needsKey:
		err = errors.New("it has no key, but the topic is compacted")
	case !m.Time.IsZero():
		err = e.limits.checkTime(m.Time)
	}
	if err == nil {
		return m, nil
	}
	err = fmt.Errorf("a message for topic %q: %w", e.topic, err)
	if !blamesRecord(err) || e.ctx.Err() != nil {
		return nil, err
	}
	return nil, weir.BadRecord(err)
}
