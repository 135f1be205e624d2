package table_test

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/internal/testing/testutil"
	"github.com/weir/weir/table"
)

// An edit is a change to an order or, with a segment, to a customer.
type edit struct {
	ID, Customer, Cents int64
	Segment             string
}

// edits is a source that loads a table of orders and a tenth as many customers. Once a checkpoint has
// those, it changes random rows, of which one in a hundred is a customer.
type edits struct {
	orders, changes int64
	ready           chan struct{}
	// halfway is when half of the changes had been read.
	halfway time.Time
}

func (e *edits) Splits(context.Context, []weir.Split[int64]) (weir.Listing[int64], error) {
	return weir.Listing[int64]{Splits: []weir.Split[int64]{{ID: "edits"}}}, nil
}

func (e *edits) Checkpointed(_ context.Context, splits []weir.Split[int64]) {
	if splits[0].Position == e.orders && !isClosed(e.ready) {
		close(e.ready)
	}
}

func (e *edits) Open(context.Context, weir.Split[int64], func()) (weir.Reader[edit, int64], error) {
	return &editReader{edits: e, random: rand.New(rand.NewPCG(1, 1))}, nil
}

type editReader struct {
	*edits
	random *rand.Rand
	next   int64
}

var segments = []string{"consumer", "corporate", "public sector", "small business"}

func (r *editReader) Read(out *weir.Collector[edit]) error {
	customers := r.orders / 10
	for more := true; more; r.next++ {
		if r.next == r.orders+r.changes/2 {
			r.halfway = time.Now()
		}
		id, segment := r.next, segments[r.random.IntN(len(segments))]
		switch {
		case r.next == r.orders+r.changes:
			return io.EOF
		case r.next == r.orders && !isClosed(r.ready):
			return nil
		case r.next < customers:
			out.Emit(edit{ID: id, Segment: segment})
		case r.next >= r.orders && r.next%100 == 0:
			more = out.Emit(edit{ID: r.random.Int64N(customers), Segment: segment})
			continue
		case r.next >= r.orders:
			id = r.random.Int64N(r.orders)
		}
		more = out.Emit(edit{ID: id, Customer: r.random.Int64N(customers), Cents: r.random.Int64N(10_000)})
	}
	return nil
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func (r *editReader) Position() int64 { return r.next }
func (r *editReader) Close() error    { return nil }

func discard[K comparable, V any](t table.Table[K, V], name string) {
	weir.To(t.Changes(), name, weir.EachFunc(func(context.Context, table.Change[K, V]) error { return nil }))
}

// BenchmarkChange times one change to the input of the queries of examples/liveview, at two sizes.
// As many changes come first that are not timed, since the first of them have the state sorted.
// Both sizes are too large for folding to spare much work. Give it a count, such as -benchtime 1000000x.
func BenchmarkChange(b *testing.B) {
	for _, orders := range []int64{500_000, 5_000_000} {
		b.Run(fmt.Sprint("orders=", orders), func(b *testing.B) {
			if b.N == 1 {
				return // This is the trial run, which is not worth loading the tables for.
			}
			source := &edits{orders: orders, changes: 2 * int64(b.N), ready: make(chan struct{})}
			job := weir.NewJob("bench", weir.Config{
				CheckpointDir: b.TempDir(), Checkpoints: checkpoint.Config{Interval: 100 * time.Millisecond}, Logger: slog.New(slog.DiscardHandler),
			})
			all := weir.From(job, "edits", source)
			tableOf := func(name string, customers bool) table.Table[int64, edit] {
				own := weir.Filter(all, func(e edit) bool { return (e.Segment != "") == customers })
				return table.From(own, name, func(e edit) table.Change[int64, edit] { return table.Change[int64, edit]{Key: e.ID, Row: e} })
			}
			orders, customers := tableOf("orders", false), tableOf("customers", true)
			cents := func(e edit) int64 { return e.Cents }
			sales := table.JoinOn(orders, customers, "sales", func(o edit) int64 { return o.Customer }, func(o, c edit) edit {
				return edit{Cents: o.Cents, Segment: c.Segment}
			})
			discard(table.Average(table.GroupBy(sales, func(_ int64, s edit) string { return s.Segment }), "revenue", cents), "revenue out")
			spent := table.Sum(table.GroupBy(orders, func(_ int64, o edit) int64 { return o.Customer }), "spent", cents)
			everyone := table.GroupBy(spent, func(int64, int64) struct{} { return struct{}{} })
			discard(table.Top(everyone, "top", 10, func(cents int64) int64 { return cents }), "top out")
			testutil.NoError(b, job.Run(b.Context()))
			b.ReportMetric(float64(time.Since(source.halfway).Nanoseconds())/float64(b.N), "ns/op")
		})
	}
}
