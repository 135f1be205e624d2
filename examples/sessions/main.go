// Sessions groups each visitor's clicks into visits that end after half an hour
// of quiet. It shows session windows with an aggregate that merges.
//
//	go run ./examples/sessions run --input examples/sessions/clicks.csv --output out
package main

import (
	"path/filepath"
	"time"

	"github.com/spf13/pflag"

	"github.com/weir/weir"
	"github.com/weir/weir/cli"
	"github.com/weir/weir/connector/file"
)

const (
	gap      = 30 * time.Minute
	maxDelay = time.Hour // a phone may be offline for a while
)

type click struct {
	Visitor string    `json:"visitor"`
	Time    time.Time `json:"time"`
	Page    string    `json:"page"`
}

type visit struct {
	Visitor string    `json:"visitor"`
	Start   time.Time `json:"start"`
	End     time.Time `json:"end"`
	Clicks  int       `json:"clicks"`
	Landing string    `json:"landing"`
}

// A trail is what is kept of a visit's clicks.
type trail struct {
	Clicks int
	First  click
}

func (t trail) add(c click) trail { return t.merge(trail{1, c}) }

// merge is called when a click arrives that bridges two visits.
func (t trail) merge(other trail) trail {
	if t.Clicks == 0 || other.First.Time.Before(t.First.Time) {
		t.First = other.First
	}
	t.Clicks += other.Clicks
	return t
}

func visits(clicks weir.Stream[click]) (done weir.Stream[visit], late weir.Stream[click]) {
	clicks.EventTime(func(c click) time.Time { return c.Time }, maxDelay)
	byVisitor := weir.KeyBy(clicks, func(c click) string { return c.Visitor })
	sessions := byVisitor.Sessions(gap)
	trails := weir.Aggregate(sessions, "trails", trail.add, trail.merge)
	done = weir.Map(trails, func(r weir.Result[string, trail]) visit {
		return visit{r.Key, r.Window.Start, r.Window.End.Add(-gap), r.Value.Clicks, r.Value.First.Page}
	})
	return done, sessions.Late()
}

func app() cli.App {
	var input, output string
	return cli.App{
		Name:  "sessions",
		Short: "Group clicks into visits",
		Flags: func(f *pflag.FlagSet) {
			f.StringVar(&input, "input", "", "CSV with the columns visitor, time and page")
			f.StringVar(&output, "output", "", "folder for the visits")
		},
		Required: []string{"input", "output"},
		Build: func(job *weir.Job) error {
			done, late := visits(weir.From(job, "clicks", file.CSV[click](input)))
			file.ToJSONLines(done, "visits", output)
			file.ToJSONLines(late, "late", filepath.Join(output, "late"))
			return nil
		},
	}
}

func main() { cli.Main(app()) }
