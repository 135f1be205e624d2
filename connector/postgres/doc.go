// Package postgres writes a stream of structs to a PostgreSQL table, exactly once.
//
//	weir.To(events, "events", postgres.Append[Event](url, "events"))
//	weir.To(totals, "totals", postgres.Upsert[Total](url, "totals", "account", "day"))
//
// [Keep] keeps tables of the database equal to those of package table, with upserts and deletes.
//
// Rows wait in the checkpoint. Once that is complete, they are applied in one database
// transaction, together with a marker that keeps them from being applied again. The server
// needs no special settings.
package postgres
