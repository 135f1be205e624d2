package kafka

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weir/weir/restart"
)

// A Cluster says how to reach Kafka. It holds no connection, and is never stored.
type Cluster struct {
	brokers []string
	options []kgo.Opt
}

// Brokers returns the cluster that has brokers at the given host:port addresses.
func Brokers(addresses ...string) Cluster { return Cluster{brokers: slices.Clone(addresses)} }

// With returns a cluster whose clients also get the given options, such as
// [kgo.DialTLSConfig] and [kgo.SASL]. Those that would take over what is read, where
// it is written or how it is committed fail the job as it starts.
func (c Cluster) With(options ...kgo.Opt) Cluster {
	c.options = slices.Concat(c.options, options)
	return c
}

// client returns a client with the user's options and, over those, the given ones.
func (c Cluster) client(own ...kgo.Opt) (*kgo.Client, error) {
	if len(c.brokers) == 0 {
		return nil, restart.Permanent(errors.New("no broker is given"))
	}
	defaults := []kgo.Opt{
		kgo.SeedBrokers(c.brokers...),
		kgo.ClientID("weir"),
		// Closing a client would wait for its last push of metrics.
		kgo.DisableClientMetrics(),
		// A partition that is added or resumed waits for the fetch that is under way.
		kgo.FetchMaxWait(100 * time.Millisecond),
		kgo.MetadataMinAge(250 * time.Millisecond),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
	}
	client, err := kgo.NewClient(slices.Concat(defaults, c.options, own)...)
	if err != nil {
		return nil, restart.Permanent(fmt.Errorf("client options: %w", err))
	}
	return client, nil
}

// setting returns what the options make of one of them.
func setting[V any](client *kgo.Client, option any) V {
	v, _ := client.OptValue(option).(V)
	return v
}

// check refuses the options that the connector would override, or be broken by.
func (c Cluster) check() error {
	client, err := c.client()
	if err != nil {
		return err
	}
	defer client.Close()
	for name, given := range map[string]bool{
		"ConsumerGroup":       setting[string](client, kgo.ConsumerGroup) != "",
		"ShareGroup":          setting[string](client, kgo.ShareGroup) != "",
		"ConsumeTopics":       len(setting[[]string](client, kgo.ConsumeTopics)) > 0,
		"ConsumeRegex":        setting[bool](client, kgo.ConsumeRegex),
		"ConsumePartitions":   len(setting[map[string]map[int32]kgo.Offset](client, kgo.ConsumePartitions)) > 0,
		"ConsumeStartOffset":  setting[kgo.Offset](client, kgo.ConsumeStartOffset) != kgo.NewOffset().AtStart(),
		"ConsumeResetOffset":  setting[kgo.Offset](client, kgo.ConsumeResetOffset) != kgo.RewindOffset(time.Minute),
		"FetchIsolationLevel": setting[int8](client, kgo.FetchIsolationLevel) == 0,
		"TransactionalID":     setting[string](client, kgo.TransactionalID) != "",
		"DefaultProduceTopic": setting[string](client, kgo.DefaultProduceTopic) != "",
		"ManualFlushing":      setting[bool](client, kgo.ManualFlushing),
		"RequiredAcks":        setting[kgo.Acks](client, kgo.RequiredAcks) != kgo.AllISRAcks(),
		// The client counts from a message's timestamp, so an old one could never be sent.
		"RecordDeliveryTimeout": setting[time.Duration](client, kgo.RecordDeliveryTimeout) != 0,
	} {
		if given {
			return restart.Permanent(fmt.Errorf("the option kgo.%s cannot be used: the connector decides that itself", name))
		}
	}
	return nil
}

// call runs try with a new client each time, until it succeeds, fails for good, or
// has been failing for the client's retry timeout.
func (c Cluster) call(ctx context.Context, try func(*kgo.Client) error, own ...kgo.Opt) error {
	var failingSince time.Time
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		// Through its own context the client also gives up requests that it makes unasked.
		client, err := c.client(append(slices.Clip(own), kgo.WithContext(ctx))...)
		if err != nil {
			return err
		}
		patience := setting[time.Duration](client, kgo.RetryTimeout)
		err = classify(try(client))
		client.Close()
		if failingSince.IsZero() {
			failingSince = time.Now()
		}
		if err == nil || restart.IsPermanent(err) {
			return err
		} else if patience > 0 && time.Since(failingSince) >= patience {
			return restart.Outage(err)
		}
		// The jitter parts two instances that keep fencing each other.
		if !sleep(ctx, pause/2+rand.N(pause)) {
			return fmt.Errorf("%w, after: %w", ctx.Err(), err)
		}
	}
}

// lasting are the answers that only a change of settings can cure.
var lasting = []error{
	kerr.SaslAuthenticationFailed, kerr.UnsupportedSaslMechanism,
	kerr.TopicAuthorizationFailed, kerr.GroupAuthorizationFailed,
	kerr.ClusterAuthorizationFailed, kerr.TransactionalIDAuthorizationFailed,
	kerr.InvalidTopicException, kerr.InvalidTransactionTimeout,
	kerr.MessageTooLarge, kerr.RecordListTooLarge, kerr.InvalidRecord, kerr.InvalidTimestamp,
}

// classify marks an error as permanent if trying again is of no use.
func classify(err error) error {
	if !restart.IsPermanent(err) && slices.ContainsFunc(lasting, func(e error) bool { return errors.Is(err, e) }) {
		return restart.Permanent(err)
	}
	return err
}

// sleep reports whether d has passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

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
	req := kmsg.NewPtrMetadataRequest()
	req.AllowAutoTopicCreation = setting[bool](client, kgo.AllowAutoTopicCreation)
	for _, name := range names {
		req.Topics = append(req.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	resp, err := req.RequestWith(ctx, client)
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

// describeExpecting asks again for a moment while a wanted topic is missing or has
// another id, since brokers do not all learn of a new topic at once.
func describeExpecting(ctx context.Context, client *kgo.Client, names []string, want map[string]topicID) (map[string]topicInfo, error) {
	for tries := 1; ; tries++ {
		topics, err := describe(ctx, client, names)
		complete := true
		for name, id := range want {
			t, ok := topics[name]
			complete = complete && ok && sameTopic(t.id, id)
		}
		if err != nil || complete || tries == 4 {
			return topics, err
		} else if !sleep(ctx, 100*time.Millisecond) {
			return nil, ctx.Err()
		}
	}
}
