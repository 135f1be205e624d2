package weirtest_test

// Examples have no *testing.T, which a bubble needs, so most of these are tests.

import (
	"context"
	"fmt"
	"log"
	"slices"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/weirtest"
)

type payment struct {
	Card  string
	Cents int
}

func byCard(s weir.Stream[payment]) weir.KeyedStream[string, payment] {
	return weir.KeyBy(s, func(p payment) string { return p.Card })
}

// limit emits a card's total whenever that is above 100.
func limit(s weir.Stream[payment]) weir.Stream[int] {
	return weir.ProcessFunc(byCard(s), "limit", func(c *weir.Context[string, int], spent weir.Value[int], p payment) error {
		spent.Set(spent.Get() + p.Cents)
		if spent.Get() > 100 {
			c.Emit(spent.Get())
		}
		return nil
	})
}

func TestExampleOperator(t *testing.T) {
	weirtest.Run(t, weir.Config{}, func(t *testing.T, h *weirtest.Harness) {
		payments, alerts := weirtest.Operator(h, limit)
		payments.Send(payment{"visa", 60})
		h.Checkpoint()

		h.Crash()
		h.Config.Parallelism = 3
		h.Restore()

		payments.Send(payment{"visa", 70})
		if got := alerts.Take(); !slices.Equal(got, []int{130}) {
			t.Errorf("got alerts %v", got)
		}
		if spent, _ := weirtest.Value[int](h, "limit", "value", "visa"); spent != 130 {
			t.Errorf("the card has spent %d", spent)
		}
	})
}

type total = weir.Result[string, int]

// hourlyTotals is a job that gets files in production and fakes in a test.
func hourlyTotals[P, X any](job *weir.Job, from weir.Source[payment, P], to weir.Sink[total, X]) {
	hours := byCard(weir.From(job, "payments", from)).Tumbling(time.Hour)
	weir.To(weir.Aggregate(hours, "sum", func(sum int, p payment) int { return sum + p.Cents }, nil), "totals", to)
}

func TestExampleJob(t *testing.T) {
	weirtest.Run(t, weir.Config{}, func(t *testing.T, h *weirtest.Harness) {
		payments, totals := weirtest.NewInput[payment](h, "payments"), weirtest.NewOutput[total]("totals")
		h.Start(func(job *weir.Job) { hourlyTotals(job, payments.Source(), totals.Sink()) })

		noon := time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)
		payments.SendAt(payment{"visa", 5}, noon)
		payments.SendAt(payment{"visa", 7}, noon.Add(time.Hour))
		payments.Watermark(noon.Add(time.Hour))
		if got := totals.Take(); len(got) != 1 || got[0].Value != 5 {
			t.Errorf("the first hour came to %v", got)
		}
		h.End()
		if got := totals.Committed(); len(got) != 2 {
			t.Errorf("committed %v", got)
		}
	})
}

// Records and an Output also work without a harness, in a job that ends by itself.
func ExampleRecords() {
	job := weir.NewJob("card-limits", weir.Config{})
	payments := weir.From(job, "payments", weirtest.Records([]payment{{"visa", 60}, {"amex", 5}, {"visa", 70}}))
	alerts := weirtest.NewOutput[int]("alerts")
	alerts.Collect(limit(payments))
	if err := job.Run(context.Background()); err != nil {
		log.Fatal(err)
	}
	fmt.Println(alerts.Committed())
	// Output: [130]
}
