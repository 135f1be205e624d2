package browser

import (
	"context"
	"log/slog"
	"net/http/httptest"
	"strconv"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/control"
)

// numbers is a source with two splits that never end.
type numbers struct{ next int64 }

func (numbers) Splits(_ context.Context, known []weir.Split[int64]) (l weir.Listing[int64], _ error) {
	for i := len(known); i < 2; i++ {
		l.Splits = append(l.Splits, weir.Split[int64]{ID: strconv.Itoa(i), Endless: true})
	}
	return l, nil
}

func (numbers) Open(_ context.Context, split weir.Split[int64], _ func()) (weir.Reader[int64, int64], error) {
	return &numbers{split.Position}, nil
}

func (n *numbers) Read(out *weir.Collector[int64]) error {
	for more := true; more; {
		n.next++
		more = out.Emit(n.next)
	}
	return nil
}

func (n *numbers) Position() int64 { return n.next }
func (*numbers) Close() error      { return nil }

type stream = weir.Stream[int64]

func from(job *weir.Job, name string) stream {
	return weir.From(job, name, numbers{}).EventTime(func(int64) time.Time { return time.Now() }, time.Second)
}

func through(s stream, names ...string) stream {
	for _, name := range names {
		s = weir.Map(s, func(n int64) int64 { return n }).Name(name)
	}
	return s
}

// keyed adds a stateful operator, which pauses for so long at every 64th record.
func keyed(s stream, name string, pause time.Duration) stream {
	return weir.ProcessFunc(weir.KeyBy(s, func(n int64) int64 { return n % 5003 }), name,
		func(c *weir.Context[int64, int64], total weir.Value[int64], n int64) error {
			total.Set(total.Get() + n)
			if n%64 == 0 {
				time.Sleep(pause)
			}
			c.Emit(n)
			return nil
		}, weir.Queryable())
}

func to(s stream, name string) {
	weir.To(s, name, weir.EachFunc(func(context.Context, int64) error { return nil }))
}

// shop has 30 operators, with a loop among them.
func shop(job *weir.Job) {
	orders := through(from(job, "orders"), "parse orders", "validate", "add tax")
	clicks := keyed(through(from(job, "clicks").RateLimit(2000), "parse clicks", "drop bots"), "sessions", 0)
	stock := keyed(through(from(job, "stock").RateLimit(300), "parse stock"), "levels", 0)
	to(through(orders.Rebalance(), "redact"), "archive")
	to(keyed(clicks, "funnels", 0), "dashboard")
	to(through(stock, "low stock"), "reorders")
	scored := keyed(keyed(orders.Union(clicks), "enrich", 0), "fraud score", 8*time.Millisecond)
	to(through(scored, "suspicious", "add history"), "alerts")
	to(keyed(scored, "revenue by region and hour", 0), "warehouse")
	shipped := weir.Loop(stock.Rebalance(), "retry", func(s stream) (again, out stream) {
		reserved := keyed(s, "reserve", 0)
		return weir.Filter(reserved, func(int64) bool { return false }).Name("unfilled"), reserved
	})
	to(through(shipped, "label"), "shipments")
}

// watch starts a job, and opens its page once that blames the operator.
func watch(t *testing.T, name string, parallelism int, build func(*weir.Job), culprit string) *tab {
	job := weir.NewJob(name, weir.Config{
		Parallelism: parallelism, Checkpoints: checkpoint.Config{Alignment: checkpoint.Auto}, Logger: slog.New(slog.DiscardHandler),
	})
	build(job)
	server := httptest.NewServer(control.Handler(start(t, job), ""))
	t.Cleanup(server.Close)
	b := open(t, server.URL+"/", server.URL+"/")
	b.sees("#answers", "records/s", culprit+" is the bottleneck")
	return b
}

const boxesAreApart = `[...document.querySelectorAll("#graph .frame")].map((e) => e.getBoundingClientRect()).every((a, i, all) =>
	all.slice(0, i).every((b) => a.right <= b.left || b.right <= a.left || a.bottom <= b.top || b.bottom <= a.top))`

func TestBackPressureShowsAtEveryLayer(t *testing.T) {
	t.Parallel()
	b := watch(t, "shop", 2, shop, "fraud score")
	b.check(`document.querySelectorAll("#graph .box").length === 30`)
	b.sees("#details h3", "fraud score")
	for _, layer := range []string{"stream", "job", "execution", "physical"} {
		b.chooseLayer(layer)
		b.sees("#graph .box.culprit.busy", "fraud score", "bottleneck")
		b.sees("#graph .box.blocked", "enrich", "blocked")
		b.check(`document.querySelectorAll("#graph .edge.back").length === 1`)
		b.check(boxesAreApart)
	}
	b.sees("#throughput .legend li", "fraud score", "/s")
	b.sees("#watermarks .legend li", "lowest", "UTC")

	const background = `getComputedStyle(document.body).backgroundColor`
	before := evaluate[string](b, background)
	b.press("#theme", "\r")
	b.check(background+` !== $?`, before)
}
