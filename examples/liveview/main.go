// Liveview keeps two queries over the customers and orders of a PostgreSQL database current, in tables
// of another. Whatever a reader sees there is the queries' exact result after some transaction. See
// docs/tables.md, and schema.sql for the tables.
package main

import (
	"github.com/spf13/pflag"

	"github.com/weir/weir"
	"github.com/weir/weir/cli"
	"github.com/weir/weir/connector/postgres"
	"github.com/weir/weir/connector/postgres/cdc"
	"github.com/weir/weir/table"
)

// The fields of these two are columns of the source. A pointer is nil for NULL.
type (
	customer struct {
		ID      int64
		Segment *string
	}
	order struct {
		ID                int64
		CustomerID, Cents *int64
	}
)

// The fields of these two are columns of the sink.
type (
	revenueRow struct {
		Segment       string
		Orders, Cents int64
	}
	topRow struct {
		Place             int
		CustomerID, Cents int64
	}
)

// cents counts NULL as zero. So a sum of only NULLs is zero, where SQL's would be NULL.
func (o order) cents() int64 {
	if o.Cents == nil {
		return 0
	}
	return *o.Cents
}

// A sale is an order with its customer's segment.
type sale struct {
	Segment string
	Cents   int64
}

type totals struct{ Orders, Cents int64 }

var addSales = table.Aggregator[sale, totals]{
	Add:    func(t totals, s sale) totals { return totals{t.Orders + 1, t.Cents + s.Cents} },
	Remove: func(t totals, s sale) totals { return totals{t.Orders - 1, t.Cents - s.Cents} },
	Merge:  func(a, b totals) totals { return totals{a.Orders + b.Orders, a.Cents + b.Cents} },
}

func revenueBySegment(orders table.Table[int64, order], customers table.Table[int64, customer]) postgres.TableView {
	sales := table.JoinOn(orders, customers, "sales",
		func(o order) int64 { return *o.CustomerID },
		func(o order, c customer) sale { return sale{*c.Segment, o.cents()} })
	bySegment := table.GroupBy(sales, func(_ int64, s sale) string { return s.Segment })
	revenue := table.Aggregate(bySegment, "revenue", addSales)
	return postgres.View(revenue, "revenue", func(segment string, t totals) revenueRow {
		return revenueRow{segment, t.Orders, t.Cents}
	}, "segment")
}

func topCustomers(orders table.Table[int64, order]) postgres.TableView {
	byCustomer := table.GroupBy(orders, func(_ int64, o order) int64 { return *o.CustomerID })
	spent := table.Sum(byCustomer, "spent", order.cents)
	everyone := table.GroupBy(spent, func(int64, int64) struct{} { return struct{}{} })
	top := table.Top(everyone, "top", 10, func(cents int64) int64 { return cents })
	return postgres.View(top, "top_customers", func(p table.Place[struct{}], r table.Ranked[int64, int64]) topRow {
		return topRow{p.Rank, r.Key, r.Row}
	}, "place")
}

func build(job *weir.Job, source, sink, reload string) {
	db := cdc.From(job, "source", source).Reload(reload)
	customers := cdc.Table(db, "customers", func(c customer) int64 { return c.ID })
	orders := cdc.Table(db, "orders", func(o order) int64 { return o.ID })

	// NULL joins with nothing, and cannot be the key of a row in the sink.
	customers = table.Filter(customers, func(_ int64, c customer) bool { return c.Segment != nil })
	orders = table.Filter(orders, func(_ int64, o order) bool { return o.CustomerID != nil })
	postgres.Keep("views", sink, revenueBySegment(orders, customers), topCustomers(orders))
}

func main() {
	var source, sink, reload string
	cli.Main(cli.App{
		Name:  "liveview",
		Short: "Keep revenue by segment, and the top ten customers, current in PostgreSQL",
		Flags: func(f *pflag.FlagSet) {
			f.StringVar(&source, "source", "", "read the tables customers and orders at `URL`; a password is better kept in $PGPASSFILE")
			f.StringVar(&sink, "sink", "", "keep the tables revenue and top_customers at `URL`")
			f.StringVar(&reload, "reload", "", "read the tables again, once for each new `TOKEN`, as after their slot was lost")
		},
		Required: []string{"source", "sink"},
		Build: func(job *weir.Job) error {
			build(job, source, sink, reload)
			return nil
		},
	})
}
