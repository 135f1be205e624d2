package cdc_test

import (
	"context"
	"log"
	"os"

	"github.com/weir/weir"
	"github.com/weir/weir/connector/file"
	"github.com/weir/weir/connector/postgres/cdc"
	"github.com/weir/weir/table"
)

// This job writes each customer's total whenever it changes.
func Example() {
	type Order struct{ ID, CustomerID, Cents int64 }

	job := weir.NewJob("totals", weir.Config{CheckpointDir: "checkpoints"})
	db := cdc.From(job, "shop", os.Getenv("DATABASE_URL"))
	orders := cdc.Table(db, "orders", func(o Order) int64 { return o.ID })
	byCustomer := table.GroupBy(orders, func(_ int64, o Order) int64 { return o.CustomerID })
	totals := table.Sum(byCustomer, "totals", func(o Order) int64 { return o.Cents })
	weir.To(totals.Changes(), "out", file.JSONLinesSink[table.Change[int64, int64]]("totals"))
	if err := job.Run(context.Background()); err != nil {
		log.Fatal(err)
	}
}
