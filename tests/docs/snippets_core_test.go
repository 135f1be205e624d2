package docs

import (
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/connector/file"
)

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
