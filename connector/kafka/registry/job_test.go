package registry_test

import (
	"fmt"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weir/weir"
	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/connector/kafka"
	"github.com/weir/weir/connector/kafka/avro"
	"github.com/weir/weir/connector/kafka/registry"
	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/internal/testing/testutil"
	"github.com/weir/weir/weirtest"
)

// The job's own type is between two versions of the producer's.
type (
	saleV1 struct {
		N      int32  `avro:"n"`
		Legacy string `avro:"legacy"`
	}
	sale struct {
		Shop     string `avro:"-"`
		N        int64  `avro:"n"`
		Currency string `avro:"currency,default=EUR"`
	}
	saleV2 struct {
		Tags     []string `avro:"tags"`
		Currency string   `avro:"currency"`
		N        int64    `avro:"n"`
	}
)

// A pipeline is a running job that copies sales from the topic "in" to "out".
type pipeline struct {
	*weir.Handle
	t        *testing.T
	registry *fake
	// other is the registry's client for all but the job.
	other   *registry.Client
	client  *kgo.Client
	letters *weirtest.Output[weir.DeadLetter[string]]
	refused *weirtest.Output[weir.DeadLetter[string]]
	output  []string
}

func startPipeline(t *testing.T) *pipeline {
	brokers := testutil.Must(kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(2, "in", "out")))
	t.Cleanup(brokers.Close)
	p := &pipeline{t: t, registry: newFake(t)}
	p.other = registry.New(p.registry.URL())
	p.client = testutil.Must(kgo.NewClient(kgo.SeedBrokers(brokers.ListenAddrs()...), kgo.DisableClientMetrics(),
		kgo.ConsumeTopics("out"), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.FetchMaxWait(20*time.Millisecond)))
	t.Cleanup(p.client.Close)

	cluster, reg := kafka.Brokers(brokers.ListenAddrs()...), registry.New(p.registry.URL(), hasty)
	job := weir.NewJob("sales", weir.Config{
		CheckpointDir: t.TempDir(), Parallelism: 2, Logger: slog.New(slog.DiscardHandler),
		Checkpoints: checkpoint.Config{Interval: 20 * time.Millisecond},
	})
	key := kafka.Key(avro.Serde[string](reg), func(s *sale) *string { return &s.Shop })
	sales := weir.From(job, "in", kafka.Values(cluster, avro.Serde[sale](reg), "in").Fields(key))
	p.letters = weirtest.NewOutput[weir.DeadLetter[string]]("letters")
	p.letters.Collect(weir.DeadLetters[string](sales))
	p.refused = weirtest.NewOutput[weir.DeadLetter[string]]("refused")
	p.refused.Collect(weir.To(sales, "out", kafka.ValueSink(cluster, avro.Serde[sale](reg), "out").Fields(key)).DeadLetters())
	p.Handle = testutil.Must(job.Start(t.Context()))
	t.Cleanup(func() { _ = p.Stop() })
	testutil.Must(p.Checkpoint(t.Context()))
	return p
}

func record[T any](p *pipeline, shop string, v T) *kgo.Record {
	return &kgo.Record{
		Topic: "in",
		Key:   testutil.Must(avro.Serde[string](p.other).Serialize(p.t.Context(), kafka.Part{Topic: "in", Key: true}, shop)),
		Value: testutil.Must(avro.Serde[T](p.other).Serialize(p.t.Context(), kafka.Part{Topic: "in"}, v)),
	}
}

func (p *pipeline) produce(records ...*kgo.Record) {
	must(p.t, p.client.ProduceSync(p.t.Context(), records...).FirstErr())
}

// expect waits until the committed output has so many records, and compares it.
func (p *pipeline) expect(want ...string) {
	p.t.Helper()
	ctx := p.t.Context()
	testserver.Eventually(p.t, "the output", func() bool {
		for r := range p.client.PollFetches(nil).RecordsAll() { //nolint:staticcheck // A nil context polls without waiting.
			shop := testutil.Must(avro.Serde[string](p.other).Deserialize(ctx, kafka.Part{}, r.Key))
			s := testutil.Must(avro.Serde[sale](p.other).Deserialize(ctx, kafka.Part{}, r.Value))
			p.output = append(p.output, fmt.Sprint(shop, " ", s.N, " ", s.Currency))
		}
		return len(p.output) >= len(want)
	})
	testutil.Equal(p.t, testutil.Sorted(p.output), testutil.Sorted(want))
}

func TestTopicEvolvesUnderARunningJob(t *testing.T) {
	t.Parallel()
	p := startPipeline(t)
	p.produce(record(p, "a", saleV1{N: 1}))
	p.expect("a 1 EUR")
	type alien struct {
		Number int64 `avro:"number"`
	}
	p.produce(record(p, "b", saleV2{[]string{"x"}, "USD", 1 << 40}), record(p, "b", alien{}), record(p, "c", saleV1{N: 3}))
	p.expect("a 1 EUR", "b 1099511627776 USD", "c 3 EUR")

	testserver.Eventually(t, "the dead letter", func() bool { return len(p.letters.Committed()) == 1 })
	testutil.ErrorContains(t, fmt.Errorf("%s", p.letters.Committed()[0].Error), `field "n": the writer lacks it`)
	testutil.Equal(t, len(p.Status().Failures), 0)
	testutil.Equal(t, p.registry.SubjectExists("out-key") && p.registry.SubjectExists("out-value"), true)
}

func TestJobWaitsForARegistryThatIsAway(t *testing.T) {
	t.Parallel()
	p := startPipeline(t)
	var want []string
	withOutage := func(records ...*kgo.Record) {
		before := p.registry.requests.Load()
		p.registry.instead.Store(hangUp)
		p.produce(records...)
		// Each subtask asks once in an attempt, so this takes a restart.
		testserver.Eventually(t, "a restart", func() bool { return p.registry.requests.Load() > before+2 })
		p.registry.instead.Store(nil)
		p.expect(want...)
	}
	var old, mixed []*kgo.Record
	for n := range 10 {
		shop := fmt.Sprint("shop", n)
		old = append(old, record(p, shop, saleV1{N: int32(n)}))
		want = append(want, fmt.Sprint(shop, " ", n, " EUR"))
	}
	withOutage(old...)
	// Records of a known schema pass before each restart, and must not be doubled.
	for n, r := range old {
		mixed = append(mixed, &kgo.Record{Topic: "in", Key: r.Key, Value: r.Value}, record(p, "new", saleV2{N: int64(n), Currency: "USD"}))
		want = append(want, want[n], fmt.Sprint("new ", n, " USD"))
	}
	withOutage(mixed...)
	last := record(p, "last", saleV1{})
	p.produce(last)
	p.expect(append(want, "last 0 EUR")...)
	testutil.Equal(t, len(p.Status().Failures) > 0, true)
	testutil.Equal(t, len(slices.Concat(p.letters.Committed(), p.refused.Committed())), 0)
}

func TestMistakeInASerdeFailsTheJobAsItStarts(t *testing.T) {
	t.Parallel()
	job := weir.NewJob("sales", weir.Config{Logger: slog.New(slog.DiscardHandler)})
	source := kafka.Values(kafka.Brokers(testserver.FreeAddress(t)), avro.Serde[sale](nil, avro.Schema(`"long"`)), "in")
	weirtest.NewOutput[sale]("out").Collect(weir.From(job, "in", source))
	testutil.ErrorContains(t, job.Run(t.Context()), "registry.New", "cannot hold")
}
