package avro_test

import (
	"context"
	"log"
	"math/big"
	"os"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/connector/kafka"
	"github.com/weir/weir/connector/kafka/avro"
	"github.com/weir/weir/connector/kafka/registry"
)

type Order struct {
	ID       string    `avro:"id,uuid"`
	Buyer    string    `avro:"buyer,alias=customer"`
	Currency string    `avro:"currency,default=EUR"`
	Price    big.Rat   `avro:"price,decimal(10,2)"`
	At       time.Time `avro:"at,timestamp-micros"`
	Note     *string   `avro:"note"`
}

type Total struct {
	Buyer string  `avro:"-"`
	Price big.Rat `avro:"price,decimal(10,2)"`
}

func Example() {
	job, cluster := weir.NewJob("totals", weir.Config{CheckpointDir: "state"}), kafka.Brokers("kafka:9092")
	key, secret := os.Getenv("REGISTRY_KEY"), os.Getenv("REGISTRY_SECRET")

	reg := registry.New("https://registry:8081", registry.BasicAuth(key, secret))
	orders := weir.From(job, "orders", kafka.Values(cluster, avro.Serde[Order](reg), "orders"))
	totals := weir.Map(orders, func(o Order) Total { return Total{o.Buyer, o.Price} })
	weir.To(totals, "totals", kafka.ValueSink(cluster, avro.Serde[Total](reg), "totals").
		Fields(kafka.Key(avro.Serde[string](reg), func(t *Total) *string { return &t.Buyer })))
	if err := job.Run(context.Background()); err != nil {
		log.Fatal(err)
	}
}
