// Package cdc reads tables of a PostgreSQL database as tables of package table: first a consistent
// snapshot, and then every change, through logical replication.
//
//	db := cdc.From(job, "shop", url)
//	customers := cdc.Table(db, "customers", func(c Customer) int64 { return c.ID })
//	orders := cdc.Table(db, "orders", func(o Order) int64 { return o.ID })
//
// Once the snapshot is through, each checkpoint has all the tables as they were after one
// transaction. The server needs wal_level = logical.
package cdc
