package lake

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weir/weir/internal/testing/testutil"
)

const partitions = 3

type order struct {
	Shop   string    `json:"shop"`
	Placed time.Time `json:"placed"`
	Cents  int64     `json:"cents"`
}

// A topic is "orders" on a fake Kafka, with all that has been sent to it.
type topic struct {
	t       *testing.T
	address string
	client  *kgo.Client
	random  *rand.Rand
	sent    [partitions][]order
	// clocks has the time that each partition has reached.
	clocks [partitions]time.Time
}

// midnight comes soon after the first order.
var midnight = time.Date(2024, 2, 1, 0, 0, 0, 0, time.UTC)

func newTopic(t *testing.T, seed uint64) *topic {
	cluster := testutil.Must(kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(partitions, "orders")))
	t.Cleanup(cluster.Close)
	o := &topic{t: t, address: cluster.ListenAddrs()[0], random: rand.New(rand.NewPCG(seed, 0))}
	o.client = o.connect()
	for p := range o.clocks {
		o.clocks[p] = midnight.Add(-10 * time.Minute)
	}
	return o
}

func (o *topic) connect(options ...kgo.Opt) *kgo.Client {
	options = append(options, kgo.SeedBrokers(o.address), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.DisableClientMetrics())
	client := testutil.Must(kgo.NewClient(options...))
	o.t.Cleanup(client.Close)
	return client
}

// feed sends n orders to a partition.
func (o *topic) feed(partition, n int) {
	must(o.t, o.client.ProduceSync(o.t.Context(), o.next(partition, n)...).FirstErr())
}

// feedInTransaction sends n orders in one batch. Their commit marker takes one more offset.
func (o *topic) feedInTransaction(partition, n int) {
	client := o.connect(kgo.TransactionalID("orders"), kgo.ManualFlushing())
	must(o.t, client.BeginTransaction())
	sent := kgo.AbortingFirstErrPromise(client)
	for _, record := range o.next(partition, n) {
		client.Produce(o.t.Context(), record, sent.Promise())
	}
	must(o.t, client.Flush(o.t.Context()))
	must(o.t, sent.Err())
	must(o.t, client.EndTransaction(o.t.Context(), kgo.TryCommit))
}

// next returns a partition's next n orders. They are a second apart, but out of order by up to nine.
func (o *topic) next(partition, n int) (records []*kgo.Record) {
	for range n {
		o.clocks[partition] = o.clocks[partition].Add(time.Second)
		placed := o.clocks[partition].Add(-time.Duration(o.random.IntN(9000)) * time.Millisecond)
		next := order{fmt.Sprint("shop-", o.random.IntN(5)), placed, o.random.Int64N(10_000)}
		o.sent[partition] = append(o.sent[partition], next)
		records = append(records, &kgo.Record{Topic: "orders", Partition: int32(partition), Value: testutil.Must(json.Marshal(next))})
	}
	return records
}

// feedUnevenly lets the partitions drift apart in time.
func (o *topic) feedUnevenly(most int) {
	for p := range partitions {
		o.feed(p, 1+o.random.IntN(most))
	}
}

// feedUntil brings all partitions to one time, which is at least that of the fastest.
func (o *topic) feedUntil(end time.Time) {
	for p, clock := range o.clocks {
		o.feed(p, int(end.Sub(clock)/time.Second))
	}
}

func (o *topic) fastest() time.Time { return slices.MaxFunc(o.clocks[:], time.Time.Compare) }

func (o *topic) count() int { return len(slices.Concat(o.sent[:]...)) }

// sums returns a line for each shop and minute before a time.
func (o *topic) sums(end time.Time) (lines []string) {
	type total struct{ orders, cents int64 }
	totals := map[string]total{}
	for _, order := range slices.Concat(o.sent[:]...) {
		if minute := order.Placed.Truncate(time.Minute); minute.Before(end) {
			key := fmt.Sprint(order.Shop, " ", minute.Unix())
			totals[key] = total{totals[key].orders + 1, totals[key].cents + order.Cents}
		}
	}
	for key, t := range totals {
		lines = append(lines, fmt.Sprint(key, " ", t.orders, " ", t.cents))
	}
	return testutil.Sorted(lines)
}
