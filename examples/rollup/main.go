// Rollup counts and sums a column by key and window of time. Its output is
// exact, however often it is killed and started again. See docs/rollup.md.
package main

import (
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/cli"
	"github.com/weir/weir/connector/file"
)

// A row is what the job takes from a line of input.
type row struct {
	Key   string    `json:"key"`
	Time  time.Time `json:"time"`
	Value number    `json:"value"`
}

// totals are the state of one key in one window.
type totals struct {
	Count int64  `json:"count"`
	Sum   number `json:"sum"`
	Min   number `json:"min"`
	Max   number `json:"max"`
}

func (t totals) add(r row) totals {
	if t.Count == 0 || r.Value.less(t.Min) {
		t.Min = r.Value
	}
	if t.Count == 0 || t.Max.less(r.Value) {
		t.Max = r.Value
	}
	t.Count, t.Sum = t.Count+1, t.Sum.plus(r.Value)
	return t
}

// A result is a line of output.
type result struct {
	Key         string    `json:"key"`
	WindowStart time.Time `json:"window_start"`
	totals
}

func (o *options) build(job *weir.Job) error {
	if o.follow {
		if o.maxDelay == weir.Forever {
			return errors.New("--follow needs --max-delay, such as 1m: followed input never ends, so no window would ever close")
		}
	} else if o.maxLag != 0 {
		return errors.New("--max-lag needs --follow: input that ends closes its windows anyway")
	}
	if o.maxLag < 0 {
		return errors.New("--max-lag cannot be negative")
	}

	rows, badRows, err := o.read(job)
	if err != nil {
		return err
	}
	byKey := weir.KeyBy(rows, func(r row) string { return r.Key })
	windows := weir.Aggregate(byKey.Tumbling(o.window), "totals", totals.add, nil)
	results := weir.Map(windows, func(w weir.Result[string, totals]) result {
		return result{w.Key, w.Window.Start, w.Value}
	})
	file.ToJSONLines(results, "output", o.output)
	file.ToJSONLines(weir.Late[row](windows), "late", strings.TrimRight(o.output, "/")+"/late")
	if o.deadLetters != "" {
		file.ToJSONLines(badRows(), "dead-letters", o.deadLetters)
	}

	// With other values for these, the totals in a checkpoint would mean something else.
	column := func(name string) string { return strings.ToLower(strings.TrimSpace(name)) }
	job.Pin("--key", column(o.key))
	job.Pin("--time", column(o.time))
	job.Pin("--value", column(o.value))
	job.Pin("--window", o.window.String())
	job.Pin("--time-format", o.timeFormat)
	job.Pin("--decimal-comma", strconv.FormatBool(o.decimalComma))
	return nil
}

func main() {
	var o options
	cli.Main(cli.App{
		Name:     "rollup",
		Short:    "Count and sum a column by key and window of time",
		Example:  "  rollup run --input orders.csv --output out --key city --time placed --value total --window 24h --checkpoint-dir state",
		Flags:    o.declare,
		Required: []string{"input", "output", "key", "time", "value"},
		Build:    o.build,
		Hints: map[error]string{
			file.ErrTimeFormat:   "set the format with --time-format",
			file.ErrNumberFormat: "if numbers are written like 12,5 use --decimal-comma; if like 12.5, leave it out",
		},
	})
}
