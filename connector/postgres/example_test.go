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
