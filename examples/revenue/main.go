// Revenue reads orders from Kafka, sums them by shop and minute, and appends the sums
// to a PostgreSQL table, exactly once. README.md starts its servers and runs it.
package main

import (
	"os"
	"time"

	"github.com/spf13/pflag"

	"github.com/weir/weir"
	"github.com/weir/weir/cli"
	"github.com/weir/weir/connector/kafka"
	"github.com/weir/weir/connector/postgres"
)

// maxDelay is how much older than the newest in its partition an order may be.
const maxDelay = 10 * time.Second

type order struct {
	Shop   string    `json:"shop"`
	Placed time.Time `json:"placed"`
	Cents  int64     `json:"cents"`
}

type sum struct{ Orders, Cents int64 }

func (s sum) add(o order) sum { return sum{s.Orders + 1, s.Cents + o.Cents} }

// A row's fields are the table's columns.
type row struct {
	Shop          string
	Minute        time.Time
	Orders, Cents int64
}

func byMinute(orders weir.Stream[order]) weir.Stream[row] {
	orders.EventTime(func(o order) time.Time { return o.Placed }, maxDelay)
	byShop := weir.KeyBy(orders, func(o order) string { return o.Shop })
	sums := weir.Aggregate(byShop.Tumbling(time.Minute), "sums", sum.add, nil)
	return weir.Map(sums, func(r weir.Result[string, sum]) row {
		return row{r.Key, r.Window.Start, r.Value.Orders, r.Value.Cents}
	})
}

func main() {
	var brokers []string
	cli.Main(cli.App{
		Name:  "revenue",
		Short: `Sum the topic "orders" into the table "revenue" at $DATABASE_URL`,
		Flags: func(f *pflag.FlagSet) {
			f.StringSliceVar(&brokers, "brokers", nil, "Kafka brokers, as host:port")
		},
		Required: []string{"brokers"},
		Build: func(job *weir.Job) error {
			orders := weir.From(job, "orders", kafka.JSON[order](kafka.Brokers(brokers...), "orders").Group("revenue"))
			// A flag would show the password in the list of processes.
			weir.To(byMinute(orders), "revenue", postgres.Append[row](os.Getenv("DATABASE_URL"), "revenue"))
			return nil
		},
	})
}
