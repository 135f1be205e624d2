package postgres_test

import (
	"context"
	"log"
	"os"
	"time"

	"github.com/shopspring/decimal"

	"github.com/weir/weir"
	"github.com/weir/weir/connector/file"
	"github.com/weir/weir/connector/postgres"
	"github.com/weir/weir/table"
)

// This job appends each event to one table, and keeps each account's daily total in another.
func Example() {
	type Event struct {
		Account string
		Time    time.Time
		Amount  decimal.Decimal
	}
	type Total struct {
		Account string
		Day     time.Time
		Sum     decimal.Decimal `db:"amount"`
	}

	job := weir.NewJob("accounts", weir.Config{CheckpointDir: "state"})
	events := weir.From(job, "in", file.JSONLines[Event]("in")).EventTime(func(e Event) time.Time { return e.Time }, time.Minute)
	days := weir.KeyBy(events, func(e Event) string { return e.Account }).Tumbling(24 * time.Hour).FireEvery(time.Minute)
	sums := weir.Aggregate(days, "sums", func(sum decimal.Decimal, e Event) decimal.Decimal { return sum.Add(e.Amount) }, nil)
	totals := weir.Map(sums, func(r weir.Result[string, decimal.Decimal]) Total { return Total{r.Key, r.Window.Start, r.Value} })

	url := os.Getenv("DATABASE_URL")
	weir.To(events, "events", postgres.Append[Event](url, "events"))
	weir.To(totals, "totals", postgres.Upsert[Total](url, "totals", "account", "day"))
	if err := job.Run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

// This job keeps a table of the open orders, and one of their sum for each customer. The two always agree.
func ExampleKeep() {
	type Order struct {
		ID, Customer, Cents int64
		Closed              bool `db:"-"`
	}
	type Debt struct{ Customer, Cents int64 }

	job := weir.NewJob("orders", weir.Config{CheckpointDir: "state"})
	events := weir.From(job, "in", file.JSONLines[Order]("orders.jsonl"))
	orders := table.From(events, "orders", func(o Order) table.Change[int64, Order] {
		return table.Change[int64, Order]{Key: o.ID, Row: o, Deleted: o.Closed}
	})
	byCustomer := table.GroupBy(orders, func(_ int64, o Order) int64 { return o.Customer })
	debts := table.Sum(byCustomer, "debts", func(o Order) int64 { return o.Cents })

	url := os.Getenv("DATABASE_URL")
	postgres.Keep("views", url,
		postgres.View(orders, "open_orders", func(_ int64, o Order) Order { return o }, "id"),
		postgres.View(debts, "debts", func(customer, cents int64) Debt { return Debt{customer, cents} }, "customer"))
	if err := job.Run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func ExampleSink_DeleteIf() {
	type Order struct {
		ID, Cents int64
		Closed    bool `db:"-"`
	}

	job := weir.NewJob("orders", weir.Config{CheckpointDir: "state"})
	events := weir.From(job, "in", file.JSONLines[Order]("orders.jsonl"))
	url := os.Getenv("DATABASE_URL")
	weir.To(events, "open", postgres.Upsert[Order](url, "open_orders", "id").DeleteIf(func(o Order) bool { return o.Closed }))
	if err := job.Run(context.Background()); err != nil {
		log.Fatal(err)
	}
}
