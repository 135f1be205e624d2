package docs

// This file has the Go blocks of the pages that no example has. Those in a func _ are only compiled.

import (
	"context"
	"fmt"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/codec"
	"github.com/weir/weir/connector/file"
	"github.com/weir/weir/connector/parquet"
	"github.com/weir/weir/graph"
	"github.com/weir/weir/savepoint"
	"github.com/weir/weir/storage"
	"github.com/weir/weir/storage/s3"
)

type Payment struct {
	Card  string
	Cents int64
}

// docs/state.md

type Alert struct{}

type limit struct{ spent weir.Value[int64] }

func newLimit(s *weir.Setup[string, Alert]) *limit {
	return &limit{spent: weir.NewValue[int64](s, "spent", weir.TTL(24*time.Hour))}
}

func (*limit) Process(*weir.Context[string, Alert], Payment) error { return nil }

func _(ctx context.Context, s *weir.Setup[string, Alert], handle *weir.Handle) {
	spent := weir.NewValue[int64](s, "spent", weir.Queryable())

	query, err := weir.NewQuery[string, int64](handle, "limit", "spent") //nolint:ineffassign,staticcheck,wastedassign // as on the page
	answer, err := query.Get(ctx, "card-17")
	fmt.Println(spent, answer, err)
}

// docs/savepoints.md

type Money struct {
	Cents    int64
	Currency string
}

func _(byCard weir.KeyedStream[string, Payment]) {
	weir.Process(byCard, "limit", newLimit).Formerly("card limit").StateFormerly("spent", "total").
		Migrate(codec.Migrate(func(cents int64) (Money, error) { return Money{cents, "EUR"}, nil }))
}

// docs/files.md

func _(path, keyColumn, timeColumn, valueColumn string) {
	type trip struct {
		Key   string
		Time  time.Time
		Value string
	}
	file.Rows(path, []string{keyColumn, timeColumn, valueColumn}, func(r file.Row) (trip, error) {
		return trip{r.Text(0), r.Time(1), r.Decimal(2)}, nil
	})
}

// docs/s3.md

func _(ctx context.Context) {
	scheme := s3.New(s3.Options{})
	job := weir.NewJob("card-limits", weir.Config{CheckpointDir: "s3://bucket/job/state", Schemes: []storage.Scheme{scheme}})
	s, err := savepoint.Open(ctx, "s3://bucket/job/state", scheme)
	fmt.Println(job, s, err)
}

// docs/scheduling.md

var _ = weir.Config{Workers: []graph.Worker{
	{Name: "small", Slots: 4, PerSlot: graph.Resources{CPU: 1, Memory: 1 << 30}},
	{Name: "large", Slots: 1, PerSlot: graph.Resources{CPU: 8}},
}}

func _(job *weir.Job) any {
	job.Artifact("geo", "data/cities.mmdb")
	return newLookup
}

type lookup struct{ language, path string }

func newLookup(s weir.Scope) *lookup {
	l := new(lookup)
	l.language, _ = s.Parameter("language")
	s.OnOpen(func(context.Context) error {
		path, err := s.Artifact("geo")
		l.path = path
		return err
	})
	return l
}

// docs/observing.md

type check struct {
	refused weir.Counter
	queue   weir.Gauge
	amounts weir.Histogram
}

func newCheck(s *weir.Setup[string, Alert]) *check {
	return &check{
		refused: weir.NewCounter(s, "refused"),
		queue:   weir.NewGauge(s, "queue_length"),
		amounts: weir.NewHistogram(s, "amount_euros", 10, 100, 1000),
	}
}

var _ = newCheck

// docs/streams.md

func _(readings weir.Stream[string]) {
	out := file.ToJSONLines(readings, "out", "out")
	file.ToJSONLines(out.DeadLetters(), "unwritten", "unwritten")
}

// docs/state.md

func _(byOrder weir.KeyedStream[string, string]) weir.Stream[string] {
	unpaid := weir.ProcessTimerFunc(byOrder, "unpaid",
		func(c *weir.Context[string, string], paid weir.Value[time.Time], timer weir.Timer, event string) error {
			if event == "paid" {
				paid.Set(c.Time())
			} else {
				timer.Set(c.Time().Add(time.Hour))
			}
			return nil
		},
		func(c *weir.Context[string, string], paid weir.Value[time.Time], _ weir.Timer) error {
			if at, ok := paid.Lookup(); !ok || at.After(c.Time()) {
				c.Emit(c.Key())
			}
			return nil
		}, weir.TTL(24*time.Hour))
	return unpaid
}

// docs/files.md

func _(job *weir.Job) weir.Stream[Payment] {
	payments := weir.From(job, "payments", file.CSV[Payment]("in/*.csv.gz").Follow())
	return payments
}

// docs/file-sinks.md

type Trip struct {
	Start time.Time `parquet:"pickup_at"`
}

func _(trips weir.Stream[Trip], start func(Trip) time.Time, city func(Trip) string) {
	file.ToJSONLines(trips, "trips", "s3://lake/trips").Zstd().
		PartitionByTime("day", 24*time.Hour, start).
		PartitionBy("city", city)
}

// docs/parquet.md

func _(job *weir.Job, start func(Trip) time.Time) weir.Stream[Trip] {
	source := parquet.Read[Trip]("s3://lake/raw").OrderBy("pickup_at")
	trips := weir.From(job, "raw", source).EventTime(start, time.Hour)
	return trips
}
