package weir_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/weir/weir"
)

type Payment struct {
	Card  string
	Cents int64
	Time  time.Time
}

func card(p Payment) string { return p.Card }

// printed prints records once a checkpoint has committed them.
func printed() weir.Sink[string, []string] {
	return weir.CommitFunc(func(_ context.Context, _ weir.TxnID, lines []string) error {
		for _, line := range lines {
			fmt.Println(line)
		}
		return nil
	})
}

// payments returns a stream of three payments.
func payments(job *weir.Job) weir.Stream[Payment] {
	inbox := weir.NewInbox[Payment](job, "payments")
	defer inbox.Close()
	nine := time.Date(2026, 3, 1, 9, 0, 0, 0, time.UTC)
	for _, p := range []Payment{{"visa", 60_000, nine}, {"visa", 70_000, nine.Add(time.Minute)}, {"amex", 500, nine.Add(time.Hour)}} {
		if _, err := inbox.Push(context.Background(), p); err != nil {
			log.Fatal(err)
		}
	}
	return inbox.Stream().EventTime(func(p Payment) time.Time { return p.Time }, time.Minute)
}

func Example() {
	job := weir.NewJob("card-limits", weir.Config{})
	alerts := weir.ProcessFunc(weir.KeyBy(payments(job), card), "limit",
		func(c *weir.Context[string, string], spent weir.Value[int64], p Payment) error {
			spent.Set(spent.Get() + p.Cents)
			if spent.Get() > 100_000 {
				c.Emit(fmt.Sprintf("%s has spent %d", c.Key(), spent.Get()))
			}
			return nil
		})
	weir.To(alerts, "alerts", printed())
	if err := job.Run(context.Background()); err != nil {
		log.Fatal(err)
	}
	// Output: visa has spent 130000
}

// quiet reports a card that has not been used for ten minutes.
type quiet struct {
	deadline weir.Value[time.Time]
	timer    weir.Timer
}

func newQuiet(s *weir.Setup[string, string]) *quiet {
	q := &quiet{deadline: weir.NewValue[time.Time](s, "deadline")}
	q.timer = weir.NewTimer(s, "quiet", func(c *weir.Context[string, string]) error {
		c.Emit(c.Key() + " is quiet at " + c.Time().Format(time.Kitchen))
		q.deadline.Clear()
		return nil
	})
	return q
}

func (q *quiet) Process(c *weir.Context[string, string], _ Payment) error {
	if next := c.Time().Add(10 * time.Minute); next.After(q.deadline.Get()) {
		q.timer.Cancel(q.deadline.Get())
		q.timer.Set(next)
		q.deadline.Set(next)
	}
	return nil
}

func ExampleProcess() {
	job := weir.NewJob("quiet-cards", weir.Config{})
	weir.To(weir.Process(weir.KeyBy(payments(job), card), "quiet", newQuiet), "out", printed())
	if err := job.Run(context.Background()); err != nil {
		log.Fatal(err)
	}
	// Output:
	// visa is quiet at 9:11AM
	// amex is quiet at 10:10AM
}

func ExampleAggregate() {
	job := weir.NewJob("hourly", weir.Config{})
	hours := weir.KeyBy(payments(job), card).Tumbling(time.Hour)
	sums := weir.Aggregate(hours, "sums", func(sum int64, p Payment) int64 { return sum + p.Cents }, nil)
	weir.To(weir.Map(sums, func(r weir.Result[string, int64]) string {
		return fmt.Sprintf("%s %s %d", r.Window.Start.Format(time.Kitchen), r.Key, r.Value)
	}), "out", printed())
	if err := job.Run(context.Background()); err != nil {
		log.Fatal(err)
	}
	// Output:
	// 9:00AM visa 130000
	// 10:00AM amex 500
}
