package chaos

import (
	"context"
	"time"

	"github.com/weir/weir"
)

// A lap is a record in a loop, which scrambles it each time round.
type lap struct {
	Record record
	Left   int
}

func loop(through func(laps weir.Stream[lap], name string) weir.Stream[lap]) func(stream, string) stream {
	return func(in stream, name string) stream {
		laps := weir.Map(in, func(r record) lap { return lap{r, lapsOf(r)} })
		return weir.Loop(laps, name, func(laps weir.Stream[lap]) (weir.Stream[lap], stream) {
			laps = weir.Map(through(laps, name+"-body"), func(l lap) lap { return lap{scramble(l.Record), l.Left - 1} })
			done := weir.Filter(laps, func(l lap) bool { return l.Left == 0 })
			return weir.Filter(laps, func(l lap) bool { return l.Left > 0 }), weir.Map(done, func(l lap) record { return l.Record })
		})
	}
}

func throughKeys(laps weir.Stream[lap], name string) weir.Stream[lap] {
	byKey := weir.KeyBy(laps, func(l lap) int { return l.Record.Key })
	return weir.ProcessFunc(byKey, name, func(c *weir.Context[int, lap], seen weir.Value[int], l lap) error {
		seen.Set(seen.Get() + 1)
		c.Emit(l)
		return nil
	}).Parallelism(3)
}

func throughCalls(laps weir.Stream[lap], name string) weir.Stream[lap] {
	return weir.Async(laps.Rebalance(), name, weir.AsyncOptions{Concurrency: 5}, func(_ context.Context, l lap) (lap, error) {
		time.Sleep(time.Duration(l.Record.Value%3) * 200 * time.Microsecond)
		return l, nil
	})
}
