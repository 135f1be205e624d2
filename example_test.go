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

func ExampleKeyedStream_Sessions() {
	job := weir.NewJob("visits", weir.Config{})
	visits := weir.KeyBy(payments(job), card).Sessions(10 * time.Minute)
	counts := weir.Aggregate(visits, "counts", func(n int, _ Payment) int { return n + 1 }, func(a, b int) int { return a + b })
	weir.To(weir.Map(counts, func(r weir.Result[string, int]) string {
		return fmt.Sprintf("%s paid %d in %v", r.Key, r.Value, r.Window.End.Sub(r.Window.Start))
	}), "out", printed())
	if err := job.Run(context.Background()); err != nil {
		log.Fatal(err)
	}
	// Output:
	// visa paid 2 in 11m0s
	// amex paid 1 in 10m0s
}

const tooLarge weir.Tag[Payment] = "too large"

// screen passes small payments on, and sets the others aside.
type screen struct{ aside weir.SideOutput[Payment] }

func newScreen(s weir.Scope) *screen { return &screen{weir.NewSideOutput(s, tooLarge)} }

func (s *screen) Process(out *weir.Emitter[Payment], p Payment) error {
	if p.Cents > 65_000 {
		s.aside.Emit(p)
	} else {
		out.Emit(p)
	}
	return nil
}

func ExampleSide() {
	job := weir.NewJob("screening", weir.Config{})
	small := weir.Transform(payments(job), "screen", newScreen)
	weir.To(small, "small", weir.EachFunc(func(context.Context, Payment) error { return nil }))
	weir.To(weir.Map(weir.Side(small, tooLarge), func(p Payment) string {
		return fmt.Sprintf("%s: %d is too large", p.Card, p.Cents)
	}), "large", printed())
	if err := job.Run(context.Background()); err != nil {
		log.Fatal(err)
	}
	// Output: visa: 70000 is too large
}

func ExampleInbox() {
	ctx := context.Background()
	job := weir.NewJob("cards", weir.Config{})
	inbox := weir.NewInbox[Payment](job, "payments")
	weir.To(weir.Map(inbox.Stream(), card), "out", printed())
	handle, err := job.Start(ctx)
	if err != nil {
		log.Fatal(err)
	}

	receipt, err := inbox.Push(ctx, Payment{Card: "visa", Cents: 500})
	if err != nil {
		log.Fatal(err)
	}
	inbox.Close() // without this, the wait lasts until the next periodic checkpoint
	if err := receipt.Wait(ctx); err != nil {
		log.Fatal(err)
	}
	fmt.Println("confirmed")
	if err := handle.Wait(); err != nil {
		log.Fatal(err)
	}
	// Output:
	// visa
	// confirmed
}
