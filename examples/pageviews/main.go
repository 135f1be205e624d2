// Pageviews counts the views of each page by the minute, from one Kafka topic into another.
// It runs in one process with "run", and on many machines with "coordinator" and "worker":
// see docs/cluster.md.
package main

import (
	"time"

	"github.com/spf13/pflag"

	"github.com/weir/weir"
	"github.com/weir/weir/cli"
	_ "github.com/weir/weir/cluster"
	"github.com/weir/weir/connector/kafka"
)

// maxDelay is how much older than the newest in its partition a view may be.
const maxDelay = 10 * time.Second

type view struct {
	Page string    `json:"page"`
	Time time.Time `json:"time"`
}

type count struct {
	Page   string    `json:"page"`
	Minute time.Time `json:"minute"`
	Views  int64     `json:"views"`
}

func byMinute(views weir.Stream[view]) weir.Stream[count] {
	views.EventTime(func(v view) time.Time { return v.Time }, maxDelay)
	byPage := weir.KeyBy(views, func(v view) string { return v.Page })
	counts := weir.Aggregate(byPage.Tumbling(time.Minute), "count", func(n int64, _ view) int64 { return n + 1 }, nil)
	return weir.Map(counts, func(r weir.Result[string, int64]) count { return count{r.Key, r.Window.Start, r.Value} })
}

func main() {
	var brokers []string
	cli.Main(cli.App{
		Name:  "pageviews",
		Short: `Count the topic "views" into the topic "counts"`,
		Flags: func(f *pflag.FlagSet) {
			f.StringSliceVar(&brokers, "brokers", nil, "Kafka brokers, as host:port")
		},
		Required: []string{"brokers"},
		Build: func(job *weir.Job) error {
			servers := kafka.Brokers(brokers...)
			views := weir.From(job, "views", kafka.JSON[view](servers, "views").Group("pageviews"))
			weir.To(byMinute(views), "counts", kafka.JSONSink[count](servers, "counts"))
			return nil
		},
	})
}
