package kafka_test

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/goleak"

	"github.com/weir/weir"
	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/connector/kafka"
	"github.com/weir/weir/internal/testing/testutil"
	"github.com/weir/weir/restart"
	"github.com/weir/weir/storage"
	"github.com/weir/weir/weirtest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(closingApache{m}) }

// patience bounds every wait. Only a failing test uses it up.
const patience = 20 * time.Second

// A broker is a cluster with the topics "in" and "out". Its methods pass the names of topics and
// groups through [broker.name].
type broker struct {
	*kfake.Cluster // nil on Apache Kafka
	addresses      []string
	prefix         string
	t              testing.TB
	cluster        kafka.Cluster
	client         *kgo.Client
	admin          *kadm.Client
}

// newBroker returns kfake, for a test that needs its hooks. Other tests call [anyBroker].
func newBroker(t testing.TB, partitions int32, options ...kfake.Opt) *broker {
	if onApache() {
		t.Skip("needs kfake, and so runs without " + apacheVariable)
	}
	fake, err := kfake.NewCluster(append([]kfake.Opt{kfake.NumBrokers(2), kfake.SeedTopics(partitions, "in", "out")}, options...)...)
	must(t, err)
	t.Cleanup(fake.Close)
	b := connect(t, fake.ListenAddrs())
	b.Cluster = fake
	return b
}

func connect(t testing.TB, addresses []string) *broker {
	b := &broker{t: t, addresses: addresses, cluster: kafka.Brokers(addresses...).With(hasty...)}
	b.client = b.newClient()
	b.admin = kadm.NewClient(b.client)
	return b
}

var hasty = []kgo.Opt{
	kgo.RetryBackoffFn(func(int) time.Duration { return 5 * time.Millisecond }),
	kgo.MetadataMinAge(10 * time.Millisecond),
	kgo.FetchMaxWait(20 * time.Millisecond),
}

func (b *broker) newClient(options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(slices.Concat(hasty, []kgo.Opt{
		kgo.SeedBrokers(b.addresses...), kgo.DisableClientMetrics(), kgo.RecordPartitioner(kgo.ManualPartitioner()),
	}, options)...)
	must(b.t, err)
	b.t.Cleanup(client.Close)
	return client
}

func numberRecords(topic string, partition int32, numbers ...int) (records []*kgo.Record) {
	for _, n := range numbers {
		records = append(records, &kgo.Record{Topic: topic, Partition: partition, Value: []byte(strconv.Itoa(n))})
	}
	return records
}

func (b *broker) produce(records ...*kgo.Record) {
	b.t.Helper()
	for _, r := range records {
		r.Topic = b.name(r.Topic)
	}
	// A new client knows of new partitions and topics.
	client := b.newClient()
	defer client.Close()
	must(b.t, client.ProduceSync(b.t.Context(), records...).FirstErr())
}

func (b *broker) put(topic string, partition int32, numbers ...int) {
	b.t.Helper()
	b.produce(numberRecords(topic, partition, numbers...)...)
}

// begin writes to the first partition of "in", in a transaction that stays open.
func (b *broker) begin(id string, numbers ...int) (end func(kgo.TransactionEndTry)) {
	client := b.newClient(kgo.TransactionalID(b.name(id)))
	must(b.t, client.BeginTransaction())
	must(b.t, client.ProduceSync(b.t.Context(), numberRecords(b.name("in"), 0, numbers...)...).FirstErr())
	return func(how kgo.TransactionEndTry) {
		must(b.t, client.EndTransaction(b.t.Context(), how))
		b.awaitMarkers()
	}
}

// records returns what a plain read-committed client sees in a topic.
func (b *broker) records(topic string) (records []*kgo.Record) {
	ends, _ := b.ends(topic)
	maps.DeleteFunc(ends, func(_ int32, end int64) bool { return end == 0 })
	client := b.newClient(kgo.ConsumeTopics(b.name(topic)), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords())
	defer client.Close()
	ctx, cancel := context.WithTimeout(b.t.Context(), patience)
	defer cancel()
	for len(ends) > 0 {
		fetches := client.PollFetches(ctx)
		must(b.t, fetches.Err())
		for r := range fetches.RecordsAll() {
			if !r.Attrs.IsControl() {
				records = append(records, r)
			}
			if r.Offset+1 >= ends[r.Partition] {
				delete(ends, r.Partition)
			}
		}
	}
	return records
}

func (b *broker) output() (numbers []int) {
	for _, r := range b.records("out") {
		n, err := strconv.Atoi(string(r.Value))
		must(b.t, err)
		numbers = append(numbers, n)
	}
	return numbers
}

func config(checkpoints storage.Storage) weir.Config {
	return weir.Config{
		Storage: checkpoints, Parallelism: 2, Restart: restart.None{}, Logger: slog.New(slog.DiscardHandler),
		Checkpoints: checkpoint.Config{Interval: 10 * time.Millisecond},
	}
}

// A reading is a running job that collects a source's records.
type reading[T any] struct {
	*weir.Handle
	*weirtest.Output[T]
	t *testing.T
}

func collect[T any](cfg weir.Config, source *kafka.Source[T]) (*weir.Job, *weirtest.Output[T]) {
	job, out := weir.NewJob("test", cfg), weirtest.NewOutput[T]("out")
	out.Collect(weir.From(job, "in", source))
	return job, out
}

func start(t *testing.T, job *weir.Job) *weir.Handle {
	t.Helper()
	h, err := job.Start(t.Context())
	must(t, err)
	t.Cleanup(func() { _ = h.Stop() })
	return h
}

func run(t testing.TB, job *weir.Job) error {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	return job.Run(ctx)
}

// follow returns once the job has listed its input, and a checkpoint has that.
func follow[T any](t *testing.T, cfg weir.Config, source *kafka.Source[T]) reading[T] {
	t.Helper()
	job, out := collect(cfg, source)
	h := start(t, job)
	_, err := h.Checkpoint(t.Context())
	must(t, err)
	return reading[T]{h, out, t}
}

// await returns the records once there are so many.
func (r reading[T]) await(count int) []T {
	r.t.Helper()
	eventually(r.t, "the records", func() bool {
		must(r.t, r.Status().Err)
		return len(r.Committed()) >= count
	})
	return r.Committed()
}

func readAll[T any](t *testing.T, source *kafka.Source[T]) []T {
	t.Helper()
	job, out := collect(config(nil), source)
	must(t, run(t, job))
	return out.Committed()
}

func eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("still waiting for %s", what)
		}
	}
}

var must = testutil.NoError

func wantNumbers(t testing.TB, got []int, want ...int) {
	t.Helper()
	got = slices.Sorted(slices.Values(got))
	if !slices.Equal(got, want) {
		t.Fatalf("got the records %v, want %v", got, want)
	}
}

func wantPermanent(t *testing.T, err, target error) {
	t.Helper()
	if !errors.Is(err, target) || !restart.IsPermanent(err) {
		t.Fatalf("got the error %v, want a permanent %v", err, target)
	}
}

func upTo(n int) (numbers []int) {
	for i := range n {
		numbers = append(numbers, i)
	}
	return numbers
}
