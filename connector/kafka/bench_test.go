package kafka_test

import (
	"context"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weir/weir"
	"github.com/weir/weir/connector/kafka"
	"github.com/weir/weir/weirtest"
)

// Each iteration moves all the records, from connecting to closing. The broker shares the process.
const (
	benchRecords    = 10_000_000
	benchPartitions = 4
	benchValueBytes = 100
	// benchTxnRecords is about what fills the sink's default buffer.
	benchTxnRecords = 16 << 20 / benchValueBytes
)

// benchValues compress to about half.
var benchValues = func() (values [1024][]byte) {
	random := rand.NewChaCha8([32]byte{})
	for i := range values {
		values[i] = make([]byte, benchValueBytes)
		_, _ = random.Read(values[i][:benchValueBytes/2])
	}
	return values
}()

func benchValue(i int) []byte { return benchValues[i%len(benchValues)] }

// bareClient has the settings that the connector has by default.
func bareClient(b *testing.B, fake *broker, options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(fake.ListenAddrs()...), kgo.DisableClientMetrics(),
		kgo.FetchMaxWait(100*time.Millisecond), kgo.MetadataMinAge(250*time.Millisecond))...)
	must(b, err)
	return client
}

func benchJob(b *testing.B) *weir.Job {
	return weir.NewJob("bench", weir.Config{Parallelism: 1, CheckpointDir: b.TempDir()})
}

func measure(b *testing.B, name string, iteration func(*testing.B)) {
	b.Run(name, func(b *testing.B) {
		for b.Loop() {
			iteration(b)
		}
		b.ReportMetric(float64(b.N)*benchRecords/b.Elapsed().Seconds(), "records/s")
	})
}

func produceBare(b *testing.B, fake *broker, topic string, transactional bool) {
	var options []kgo.Opt
	if transactional {
		options = append(options, kgo.TransactionalID("bare"))
	}
	client, ctx := bareClient(b, fake, options...), b.Context()
	defer client.Close()
	promise := func(_ *kgo.Record, err error) {
		if err != nil {
			b.Error(err)
		}
	}
	for i := range benchRecords {
		if transactional && i%benchTxnRecords == 0 {
			must(b, client.BeginTransaction())
		}
		client.Produce(ctx, &kgo.Record{Topic: topic, Value: benchValue(i)}, promise)
		if transactional && ((i+1)%benchTxnRecords == 0 || i+1 == benchRecords) {
			must(b, client.Flush(ctx))
			must(b, client.EndTransaction(ctx, kgo.TryCommit))
		}
	}
	must(b, client.Flush(ctx))
}

func BenchmarkSource(b *testing.B) {
	fake := newBroker(b, benchPartitions)
	produceBare(b, fake, "in", false)
	measure(b, "bare", func(b *testing.B) {
		client := bareClient(b, fake, kgo.ConsumeTopics("in"), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
		defer client.Close()
		for bytes := 0; bytes < benchRecords*benchValueBytes; {
			fetches := client.PollFetches(b.Context())
			must(b, fetches.Err())
			fetches.EachRecord(func(r *kgo.Record) { bytes += len(r.Value) })
		}
	})
	measure(b, "weir", func(b *testing.B) {
		job, bytes := benchJob(b), 0
		in := weir.From(job, "in", kafka.Bytes(kafka.Brokers(fake.ListenAddrs()...), "in").End(kafka.Latest()))
		weir.To(in, "out", weir.EachFunc(func(_ context.Context, r kafka.Record) error {
			bytes += len(r.Value)
			return nil
		}))
		must(b, job.Run(b.Context()))
		if bytes != benchRecords*benchValueBytes {
			b.Fatalf("read %d bytes", bytes)
		}
	})
}

func BenchmarkSink(b *testing.B) {
	numbers := upTo(benchRecords)
	for _, mode := range []string{"AtLeastOnce", "ExactlyOnce"} {
		fake := newBroker(b, benchPartitions, kfake.BlackholeProduce())
		measure(b, mode+"/bare", func(b *testing.B) { produceBare(b, fake, "out", mode == "ExactlyOnce") })
		measure(b, mode+"/weir", func(b *testing.B) {
			job := benchJob(b)
			messages := weir.Map(weir.From(job, "in", weirtest.Records(numbers)), func(i int) kafka.Message { return kafka.Message{Value: benchValue(i)} })
			weir.To(messages, "out", sinkModes[mode](kafka.BytesSink(kafka.Brokers(fake.ListenAddrs()...), "out")))
			must(b, job.Run(b.Context()))
		})
	}
}
