package kafka_test

import (
	"context"
	"log"
	"os"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/weir/weir"
	"github.com/weir/weir/connector/kafka"
)

// This job sums one topic's orders by shop and minute, into another topic.
func Example() {
	type Order struct {
		Shop   string
		Cents  int64
		Placed time.Time
	}
	type Total = weir.Result[string, int64]

	job := weir.NewJob("billing", weir.Config{CheckpointDir: "state"})
	auth := scram.Auth{User: "billing", Pass: os.Getenv("KAFKA_PASSWORD")}
	cluster := kafka.Brokers("kafka-1:9093").With(kgo.DialTLS(), kgo.SASL(auth.AsSha512Mechanism()))
	orders := weir.From(job, "orders", kafka.JSON[Order](cluster, "orders").Group("billing"))
	orders.EventTime(func(o Order) time.Time { return o.Placed }, 10*time.Second).MaxLag(time.Minute)
	minutes := weir.KeyBy(orders, func(o Order) string { return o.Shop }).Tumbling(time.Minute)
	totals := weir.Aggregate(minutes, "sum", func(sum int64, o Order) int64 { return sum + o.Cents }, nil)
	shop := kafka.Key(kafka.String(), func(t *Total) *string { return &t.Key })
	weir.To(totals, "totals", kafka.JSONSink[Total](cluster, "totals").Fields(shop))
	if err := job.Run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

// This job copies a compacted topic with its keys, a header and its tombstones.
func ExampleField() {
	type Account struct {
		ID      int64  `json:"-"`
		Trace   string `json:"-"`
		Deleted bool   `json:"-"`
		Name    string
	}

	job, cluster := weir.NewJob("copy", weir.Config{CheckpointDir: "state"}), kafka.Brokers("kafka-1:9092")
	fields := []kafka.Field[Account]{
		kafka.Key(kafka.Int64(), func(a *Account) *int64 { return &a.ID }),
		kafka.NamedHeader("trace", kafka.String(), func(a *Account) *string { return &a.Trace }),
		kafka.Tombstone(func(a *Account) *bool { return &a.Deleted }),
	}
	accounts := weir.From(job, "accounts", kafka.JSON[Account](cluster, "accounts").Fields(fields...))
	weir.To(accounts, "copy", kafka.JSONSink[Account](cluster, "copy").Fields(fields...))
	weir.To(weir.DeadLetters[string](accounts), "bad", kafka.DeadLetterSink(cluster, "accounts-bad"))
	if err := job.Run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

// This job goes on where a consumer group has stopped.
func ExampleCommitted() {
	type Order struct{ Shop string }

	job, cluster := weir.NewJob("billing", weir.Config{CheckpointDir: "state"}), kafka.Brokers("kafka-1:9092")
	source := kafka.JSON[Order](cluster, "orders").Group("billing").Start(kafka.Committed())
	weir.To(weir.From(job, "orders", source), "copy", kafka.JSONSink[Order](cluster, "copy"))
	if err := job.Run(context.Background()); err != nil {
		log.Fatal(err)
	}
}
