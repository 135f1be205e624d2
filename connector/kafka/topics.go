package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A topicID tells a topic from an earlier one of its name. It is zero before Kafka 2.8.
type topicID = [16]byte

func sameTopic(a, b topicID) bool { return a == b || a == topicID{} || b == topicID{} }

type topicInfo struct {
	id         topicID
	partitions int32
	internal   bool
}

// describe returns those of the named topics that exist, or all for nil.
func describe(ctx context.Context, client *kgo.Client, names []string) (map[string]topicInfo, error) {
	return describeAt(ctx, client, client, names)
}

// describeAt is describe as one broker, or any of a client's, sees it.
func describeAt(ctx context.Context, client *kgo.Client, broker kmsg.Requestor, names []string) (map[string]topicInfo, error) {
	req := kmsg.NewPtrMetadataRequest()
	req.AllowAutoTopicCreation = setting[bool](client, kgo.AllowAutoTopicCreation)
	for _, name := range names {
		req.Topics = append(req.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	resp, err := req.RequestWith(ctx, broker)
	if err != nil {
		return nil, err
	} else if len(resp.Brokers) == 0 {
		// It knows of no topic either, which must not pass for their deletion.
		return nil, errors.New("the broker is still starting")
	}
	topics := map[string]topicInfo{}
	for _, t := range resp.Topics {
		if t.Topic == nil || t.ErrorCode == kerr.UnknownTopicOrPartition.Code {
			continue
		} else if err := kerr.ErrorForCode(t.ErrorCode); err != nil {
			return nil, fmt.Errorf("topic %q: %w", *t.Topic, err)
		}
		topics[*t.Topic] = topicInfo{t.TopicID, int32(len(t.Partitions)), t.IsInternal}
	}
	return topics, nil
}

// describeExpecting is describe for topics that should exist. Brokers do not all learn of a topic at
// once, and one that lags denies it. So a wanted topic is missing, or has another id, only if every
// broker says so for a moment.
func describeExpecting(ctx context.Context, client *kgo.Client, names []string, want map[string]topicID) (map[string]topicInfo, error) {
	topics, err := describe(ctx, client, names)
	if err != nil {
		return nil, err
	}
	has := func(topics map[string]topicInfo, name string) bool {
		t, ok := topics[name]
		return ok && sameTopic(t.id, want[name])
	}
	missing := slices.Collect(maps.Keys(want))
	for round := 0; ; round++ {
		missing = slices.DeleteFunc(missing, func(name string) bool { return has(topics, name) })
		if len(missing) == 0 || round == 3 {
			return topics, nil
		}
		if !sleep(ctx, 100*time.Millisecond) {
			return nil, ctx.Err()
		}
		for _, broker := range client.DiscoveredBrokers() {
			opinion, err := describeAt(ctx, client, broker, missing)
			if err != nil {
				return nil, err
			}
			for name, t := range opinion {
				if !has(topics, name) {
					topics[name] = t
				}
			}
		}
	}
}
