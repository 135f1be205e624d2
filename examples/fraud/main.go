// Fraud raises an alert when a card spends more, within some minutes, than the
// rule in force allows. It shows timers, map state with a time to live, and
// broadcast state.
//
//	go run ./examples/fraud run --payments examples/fraud/payments.jsonl --rules examples/fraud/rules.jsonl --output out
package main

import (
	"time"

	"github.com/spf13/pflag"

	"github.com/weir/weir"
	"github.com/weir/weir/cli"
	"github.com/weir/weir/connector/file"
)

type payment struct {
	Card  string    `json:"card"`
	Time  time.Time `json:"time"`
	Cents int64     `json:"cents"`
}

// A rule is in force from its time until that of the next.
type rule struct {
	From    time.Time `json:"from"`
	Cents   int64     `json:"cents"`
	Minutes int       `json:"minutes"` // up to memory
}

type alert struct {
	Card  string    `json:"card"`
	Time  time.Time `json:"time"`
	Cents int64     `json:"cents"`
}

// memory is how long a card's payments are kept.
const memory = 24 * time.Hour

// A detector judges a payment not when it arrives, but when the watermark reaches
// it. By then all earlier payments and rules are in, whatever their order was,
// so every run raises the same alerts.
type detector struct {
	rules *weir.BroadcastMap[int64, rule] // by time
	spent weir.OrderedMap[int64, int64]   // by time
	judge weir.Timer
}

func newDetector(s *weir.Setup[string, alert]) *detector {
	d := &detector{
		rules: weir.NewBroadcastMap[int64, rule](s, "rules"),
		spent: weir.NewOrderedMap[int64, int64](s, "spent", weir.TTL(memory)),
	}
	d.judge = weir.NewTimer(s, "judge", d.onTimer)
	return d
}

func (d *detector) ProcessBroadcast(_ *weir.Emitter[alert], r rule) error {
	d.rules.Set(r.From.UnixMilli(), r)
	return nil
}

func (d *detector) Process(c *weir.Context[string, alert], p payment) error {
	at := c.Time().UnixMilli()
	d.spent.Set(at, d.spent.Get(at)+p.Cents)
	d.judge.Set(c.Time())
	return nil
}

func (d *detector) onTimer(c *weir.Context[string, alert]) error {
	now := c.Time()
	var inForce *rule
	for from, r := range d.rules.All() {
		if from <= now.UnixMilli() {
			inForce = &r
		}
	}
	if inForce == nil {
		return nil
	}
	var total int64
	for at, cents := range d.spent.From(now.Add(-time.Duration(inForce.Minutes) * time.Minute).UnixMilli()) {
		if at > now.UnixMilli() {
			break
		}
		total += cents
	}
	if total > inForce.Cents {
		c.Emit(alert{c.Key(), now, total})
	}
	return nil
}

// detect takes its sources and sink as parameters, so that a test can give its own.
func detect[P, R, X any](job *weir.Job, payments weir.Source[payment, P], rules weir.Source[rule, R], alerts weir.Sink[alert, X]) {
	paid := weir.From(job, "payments", payments).EventTime(func(p payment) time.Time { return p.Time }, time.Minute)
	// Rules are rare, so time must not wait for the next.
	ruled := weir.From(job, "rules", rules).EventTime(func(r rule) time.Time { return r.From }, 0).IdleAfter(10 * time.Second)
	byCard := weir.KeyBy(paid, func(p payment) string { return p.Card })
	weir.To(weir.ProcessBroadcast(byCard, ruled, "detector", newDetector), "alerts", alerts)
}

func app() cli.App {
	var payments, rules, output string
	return cli.App{
		Name:  "fraud",
		Short: "Raise alerts on cards that spend too fast",
		Flags: func(f *pflag.FlagSet) {
			f.StringVar(&payments, "payments", "", "JSON Lines of card, time and cents")
			f.StringVar(&rules, "rules", "", "JSON Lines of from, cents and minutes")
			f.StringVar(&output, "output", "", "folder for the alerts")
		},
		Required: []string{"payments", "rules", "output"},
		Build: func(job *weir.Job) error {
			detect(job, file.JSONLines[payment](payments), file.JSONLines[rule](rules), file.JSONLinesSink[alert](output))
			return nil
		},
	}
}

func main() { cli.Main(app()) }
