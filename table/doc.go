// Package table keeps the results of queries current while their input changes.
//
// A [Table] is rows by key that are set and deleted. It is made from a stream of changes, goes
// through filters, groups and joins, and becomes a stream of changes again:
//
//	orders := table.FromChanges(orderChanges, "orders")
//	byCustomer := table.GroupBy(orders, func(_ int64, o Order) int64 { return o.Customer })
//	spent := table.Sum(byCustomer, "spent", func(o Order) int64 { return o.Cents })
//	weir.To(spent.Changes(), "out", sink)
//
// What a sink commits at a checkpoint is the query's exact result on the input up to that
// checkpoint's barriers. A job with a table must therefore have aligned checkpoints.
//
// A row is taken out of a result by computing again what it has put in. So every function given
// here must return the same for the same row, and must change neither a row nor anything that one
// points to.
package table
