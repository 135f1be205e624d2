package kafka

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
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
	known   *knowledge
}

// knowledge is what has been found out about one set of options.
type knowledge struct {
	checking sync.Once
	mistake  error
	// admitted says that a broker has taken the credentials.
	admitted atomic.Bool
}

// OnBrokerE2E implements [kgo.HookBrokerE2E]. Every client asks for metadata, which a broker gives
// only after the handshake.
func (k *knowledge) OnBrokerE2E(_ kgo.BrokerMetadata, key int16, e2e kgo.BrokerE2E) {
	if key == kmsg.Metadata.Int16() && e2e.Err() == nil {
		k.admitted.Store(true)
	}
}

// Brokers returns the cluster that has brokers at the given host:port addresses.
func Brokers(addresses ...string) Cluster {
	return Cluster{brokers: slices.Clone(addresses), known: new(knowledge)}
}

// With returns a cluster whose clients also get the given options, such as
// [kgo.DialTLSConfig] and [kgo.SASL]. Those that would take over what is read, where
// it is written or how it is committed fail the job as it starts.
func (c Cluster) With(options ...kgo.Opt) Cluster {
	c.options = slices.Concat(c.options, options)
	c.known = new(knowledge)
	return c
}

// checkBrokers refuses an empty address, which the client would take for port 9092 of this machine.
func (c Cluster) checkBrokers() error {
	switch {
	case len(c.brokers) == 0:
		return restart.Permanent(errors.New("no broker is given"))
	case slices.ContainsFunc(c.brokers, func(address string) bool { return strings.TrimSpace(address) == "" }):
		return restart.Permanent(errors.New("a broker's address is empty; give each as host:port"))
	}
	return nil
}

// client returns a client with the user's options and, over those, the given ones.
func (c Cluster) client(own ...kgo.Opt) (*kgo.Client, error) {
	if err := c.checkBrokers(); err != nil {
		return nil, err
	}
	defaults := []kgo.Opt{
		kgo.SeedBrokers(c.brokers...),
		kgo.ClientID("weir"),
		kgo.WithHooks(c.known),
		// Closing a client would wait for its last push of metrics.
		kgo.DisableClientMetrics(),
		// A partition that is added or resumed waits for the fetch that is under way.
		kgo.FetchMaxWait(100 * time.Millisecond),
		// A fetch takes ten times its size in memory once it is unpacked, and three are held at a time.
		kgo.FetchMaxPartitionBytes(256 << 10),
		kgo.FetchMaxBytes(1 << 20),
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
	if err := c.checkBrokers(); err != nil {
		return err
	}
	c.known.checking.Do(func() { c.known.mistake = c.checkOptions() })
	return c.known.mistake
}

func (c Cluster) checkOptions() error {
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

// lasting are the answers that only a change of settings can cure.
var lasting = []error{
	kerr.SaslAuthenticationFailed, kerr.UnsupportedSaslMechanism,
	kerr.TopicAuthorizationFailed, kerr.GroupAuthorizationFailed,
	kerr.ClusterAuthorizationFailed, kerr.TransactionalIDAuthorizationFailed,
	kerr.InvalidTopicException, kerr.InvalidTransactionTimeout,
	kerr.MessageTooLarge, kerr.RecordListTooLarge, kerr.InvalidRecord, kerr.InvalidTimestamp,
}

func isLasting(err error) bool {
	return slices.ContainsFunc(lasting, func(e error) bool { return errors.Is(err, e) })
}

// classify marks an error as permanent if trying again is of no use.
func (c Cluster) classify(err error) error {
	switch {
	case restart.IsPermanent(err) || restart.IsOutage(err) || !isLasting(err):
		return err
	// A broker that limits the rate of handshakes gives the same code as for a wrong password.
	// The words are those of Amazon MSK, which may say them to a job's very first connection.
	case errors.Is(err, kerr.SaslAuthenticationFailed) && (c.known.admitted.Load() || strings.Contains(err.Error(), "Too many connects")):
		return restart.Outage(err)
	}
	return restart.Permanent(err)
}
