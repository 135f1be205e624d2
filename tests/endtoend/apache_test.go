//go:build unix

package endtoend

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/weir/weir/internal/testing/testserver"
)

// failoverPatience bounds a wait while a broker is away. A client finds out about a frozen one only
// by timeouts of ten or twenty seconds, and may meet several in a row.
const failoverPatience = 3 * time.Minute

// An apache is a real Kafka cluster. With SASL, jobs reach each broker through a gate.
type apache struct {
	*testserver.Kafka
	t      *testing.T
	gates  []*gate
	client *kgo.Client

	mu sync.Mutex
	// totals has what the client has read of that topic.
	totals []*kgo.Record
}

func newApache(t *testing.T, brokers int, sasl bool) *apache {
	a := &apache{t: t}
	options := testserver.QuickKafka(brokers)
	if sasl {
		shared := new(traps)
		options.Passwords = map[string]string{saslUser: saslPassword}
		options.Settings["super.users"] = "User:" + saslUser
		options.Front = func(address string) string {
			g := shared.newGate(t, address)
			a.gates = append(a.gates, g)
			return g.address()
		}
	}
	a.Kafka = testserver.StartKafka(t, options)
	t.Cleanup(func() {
		for id := 0; t.Failed() && id < brokers; id++ {
			log := a.Log(id)
			t.Logf("the end of the log of broker %d:\n%s", id, log[max(0, len(log)-4000):])
		}
	})
	must(t, a.CreateTopics(t.Context(), partitions, "orders", "totals"))

	// The test's own client soon turns from a frozen broker, so that it is the job that is waited for.
	var err error
	a.client, err = kgo.NewClient(kgo.SeedBrokers(a.Addresses()...), kgo.DisableClientMetrics(),
		kgo.RequestTimeoutOverhead(2*time.Second), kgo.MetadataMinAge(100*time.Millisecond), kgo.MetadataMaxAge(time.Second),
		kgo.RetryBackoffFn(func(int) time.Duration { return 100 * time.Millisecond }),
		kgo.ProducerLinger(0), kgo.ProduceRequestTimeout(2*time.Second), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.UnknownTopicRetries(-1),
		kgo.ConsumeTopics("totals"), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.FetchMaxWait(100*time.Millisecond))
	must(t, err)
	var following sync.WaitGroup
	following.Go(a.follow)
	t.Cleanup(func() {
		a.client.Close()
		following.Wait()
	})
	return a
}

// follow reads the output as it comes, since a reader that started anew for each look would have
// to wait for every broker that is away.
func (a *apache) follow() {
	for a.t.Context().Err() == nil {
		fetches := a.client.PollFetches(a.t.Context())
		a.mu.Lock()
		a.totals = append(a.totals, fetches.Records()...)
		a.mu.Unlock()
	}
}

func (a *apache) address() string {
	if len(a.gates) > 0 {
		return strings.Join(a.SASLAddresses(), ",")
	}
	return strings.Join(a.Addresses(), ",")
}

func (a *apache) produce(records []*kgo.Record) {
	a.t.Helper()
	// A context would not end the wait for a record that may have been written.
	done := make(chan error, 1)
	go func() { done <- a.client.ProduceSync(a.t.Context(), records...).FirstErr() }()
	testserver.Within(a.t, failoverPatience, "Kafka to take the input", func() bool { return len(done) > 0 })
	must(a.t, <-done)
}

func (a *apache) totalsSoFar() []string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return keysAndValues(a.totals)
}

// readByJava returns the key and value of each message in a topic, as Kafka's own consumer reads them.
func (a *apache) readByJava(topic string) []string {
	a.t.Helper()
	records, err := a.JavaConsume(a.t.Context(), topic)
	must(a.t, err)
	return keysAndValues(records)
}

func keysAndValues(records []*kgo.Record) (lines []string) {
	for _, r := range records {
		lines = append(lines, fmt.Sprintf("%s %s", r.Key, r.Value))
	}
	return lines
}

// restart starts brokers together, since one alone may lack a quorum.
func (a *apache) restart(ids ...int) {
	a.t.Helper()
	var starting errgroup.Group
	for _, id := range ids {
		starting.Go(func() error { return a.Restart(a.t.Context(), id) })
	}
	must(a.t, starting.Wait())
}

// anyLeader waits until every broker has every partition in sync, so that one can be spared. It
// returns the leader of some partition, be it of the topics, the offsets or the transactions.
func (a *apache) anyLeader(random *rand.Rand) int {
	a.t.Helper()
	count := len(a.Addresses())
	var leaders []int
	testserver.Within(a.t, failoverPatience, "the replicas to be in sync", func() bool {
		ctx, cancel := context.WithTimeout(a.t.Context(), testserver.Patience)
		defer cancel()
		leaders = nil
		// A broker that has just been thawed still believes what it knew before, so all are asked.
		for id := range count {
			metadata, err := kmsg.NewPtrMetadataRequest().RequestWith(ctx, a.client.Broker(id))
			if err != nil {
				return false
			}
			for _, topic := range metadata.Topics {
				for _, p := range topic.Partitions {
					if len(p.ISR) < count || p.Leader < 0 {
						return false
					}
					leaders = append(leaders, int(p.Leader))
				}
			}
		}
		return len(leaders) > 0
	})
	slices.Sort(leaders)
	return leaders[random.IntN(len(leaders))]
}
