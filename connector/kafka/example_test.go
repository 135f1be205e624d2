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
	orders.EventTime(func(o Order) time.Time { return o.Placed }, 10*time.Second).IdleAfter(time.Minute)
	minutes := weir.KeyBy(orders, func(o Order) string { return o.Shop }).Tumbling(time.Minute)
	totals := weir.Aggregate(minutes, "sum", func(sum int64, o Order) int64 { return sum + o.Cents }, nil)
	weir.To(totals, "totals", kafka.JSONSink[Total](cluster, "totals"))
	if err := job.Run(context.Background()); err != nil {
		log.Fatal(err)
	}
}
