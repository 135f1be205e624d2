package cdc_test

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/connector/postgres/cdc"
	"github.com/weir/weir/table"
)

var benchChanges = flag.Int("changes", 2_000_000, "the changes that BenchmarkBesidePgRecvlogical reads")

// BenchmarkBesidePgRecvlogical has pg_recvlogical and a job read the same WAL, one after the other.
// pg_recvlogical writes pgoutput's bytes to the null device. The job parses them, keeps the table in
// its state, and takes checkpoints at the default interval. Both times include the start.
//
//	go test ./connector/postgres/cdc -run '^$' -bench Recvlogical -benchtime 3x
func BenchmarkBesidePgRecvlogical(b *testing.B) {
	for _, perTransaction := range []int{1, 1000} {
		b.Run(fmt.Sprintf("rows-per-transaction=%d", perTransaction), func(b *testing.B) {
			var theirs, ours time.Duration
			for b.Loop() {
				a, c := readBoth(b, perTransaction)
				theirs += a
				ours += c
			}
			changes := float64(b.N * *benchChanges)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(changes/theirs.Seconds(), "pg_recvlogical-changes/s")
			b.ReportMetric(changes/ours.Seconds(), "weir-changes/s")
			b.ReportMetric(100*theirs.Seconds()/ours.Seconds(), "%-of-pg_recvlogical")
		})
	}
}

func readBoth(b *testing.B, perTransaction int) (theirs, ours time.Duration) {
	type order struct{ ID, CustomerID, Cents int64 }
	d := newDB(b, "CREATE TABLE orders (id bigint PRIMARY KEY, customer_id bigint, cents bigint); INSERT INTO orders VALUES (-1, 0, 0)")
	d.cfg = weir.Config{CheckpointDir: b.TempDir(), Logger: d.cfg.Logger}
	v, last := newView[int64, order](), make(chan struct{})
	build := func(db *cdc.Database) {
		orders := cdc.Table(db, "orders", func(o order) int64 {
			// The key function is the first to see the row that marks the end, and only once with its other columns.
			if o.ID == -2 && o.Cents == 1 && last != nil {
				close(last)
				last = nil
			}
			return o.ID
		})
		v.show(table.Filter(orders, func(id int64, _ order) bool { return id < 0 }), "out")
	}
	h := d.start(build)
	v.want(d, map[int64]order{-1: {ID: -1}})
	d.ok(h.Stop())
	d.await("(SELECT NOT active FROM " + d.slots() + ")")
	slot := d.slot()
	d.exec("SELECT pg_copy_logical_replication_slot('" + slot + "', '" + slot + "_copy')")

	// Each row is inserted, updated twice and deleted, in turns of 100,000 rows.
	d.exec(fmt.Sprintf(`DO $$ DECLARE rows int := least(%d / 4, 100000); first int; BEGIN
		SET synchronous_commit = off;
		FOR done IN 0..%[1]d - 1 BY %d LOOP
			first := done / (4 * rows) * rows + done %% rows;
			CASE done / rows %% 4
				WHEN 0 THEN INSERT INTO orders SELECT id, id %% 1000, id FROM generate_series(first, first + %[2]d - 1) id;
				WHEN 3 THEN DELETE FROM orders WHERE id BETWEEN first AND first + %[2]d - 1;
				ELSE UPDATE orders SET cents = cents + 1 WHERE id BETWEEN first AND first + %[2]d - 1;
			END CASE;
			COMMIT;
		END LOOP; END $$`, *benchChanges, perTransaction))
	d.exec("SET synchronous_commit = local; INSERT INTO orders VALUES (-2, 0, 1)")
	end := get[string](d, "SELECT pg_current_wal_flush_lsn()::text")

	began := time.Now()
	out, err := exec.Command(server.Program("pg_recvlogical"), "--dbname", server.URL(), "--slot", slot+"_copy", "--start", "--no-loop",
		"--endpos", end, "--file", os.DevNull, "--fsync-interval", "0", "-o", "proto_version=1", "-o", "publication_names="+slot).CombinedOutput()
	if err != nil {
		b.Fatalf("%v: %s", err, out)
	}
	theirs = time.Since(began)

	reached := last
	began = time.Now()
	h = d.start(build)
	select {
	case <-reached:
	case <-h.Done():
	}
	ours = time.Since(began)
	d.ok(h.Stop())
	v.want(d, map[int64]order{-1: {ID: -1}, -2: {ID: -2, Cents: 1}})
	return theirs, ours
}
