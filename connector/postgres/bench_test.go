package postgres_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/weir/weir"
	"github.com/weir/weir/connector/postgres"
)

type event struct {
	ID      int64
	Account string
	Amount  float64
	At      time.Time
	Paid    bool
}

const (
	appendRows   = 4_000_000
	upsertRows   = 1_000_000
	eventColumns = "(id bigint, account text, amount float8, at timestamptz, paid bool)"
	onConflict   = " ON CONFLICT (id) DO UPDATE SET account = excluded.account, amount = excluded.amount, at = excluded.at, paid = excluded.paid"
)

// measure reports the rows per second of write, which finds the table as fill leaves it.
func measure(b *testing.B, rows int, key, fill string, write func(d *db, events []event)) {
	d := newDB(b, "CREATE TABLE events "+eventColumns+";"+key)
	events := make([]event, rows)
	for i := range events {
		// Multiplying by a prime scatters the ids.
		id := int64(i * 7919 % rows)
		events[i] = event{id, fmt.Sprint("account-", i%5000), float64(i%100000) / 100, time.UnixMilli(1.7e12 + int64(i)).UTC(), i%2 == 0}
	}
	for b.Loop() {
		b.StopTimer()
		d.exec("TRUNCATE events;" + fill)
		d.exec("CHECKPOINT")
		b.StartTimer()
		write(d, events)
	}
	b.ReportMetric(float64(b.N*rows)/b.Elapsed().Seconds(), "rows/s")
	d.want("SELECT count(account) FROM events", fmt.Sprintf("(%d)", rows))
	d.exec("DROP TABLE events")
}

func copyFrom(d *db, table string, events []event) {
	values := make([]any, 5)
	_, err := d.conn.CopyFrom(d.Context(), pgx.Identifier{table}, []string{"id", "account", "amount", "at", "paid"},
		pgx.CopyFromSlice(len(events), func(i int) ([]any, error) {
			e := &events[i]
			return append(values[:0], e.ID, e.Account, e.Amount, e.At, e.Paid), nil
		}))
	d.ok(err)
}

func BenchmarkAppend(b *testing.B) {
	b.Run("pgx", func(b *testing.B) {
		measure(b, appendRows, "", "", func(d *db, events []event) { copyFrom(d, "events", events) })
	})
	b.Run("weir", func(b *testing.B) {
		measure(b, appendRows, "", "", func(d *db, events []event) {
			d.ok(run(b, weir.Config{CheckpointDir: b.TempDir()}, postgres.Append[event](d.url, "events"), events...))
		})
	})
}

// Half of the keys are in the table already. No key comes twice, which the bare statements rely on.
func BenchmarkUpsert(b *testing.B) {
	upsert := func(name string, write func(d *db, events []event)) {
		b.Run(name, func(b *testing.B) {
			measure(b, upsertRows, "ALTER TABLE events ADD PRIMARY KEY (id)", fmt.Sprintf("INSERT INTO events SELECT generate_series(1, %d, 2)", upsertRows), write)
		})
	}
	upsert("pgx-copy", func(d *db, events []event) {
		d.exec("BEGIN; CREATE TEMPORARY TABLE stage " + eventColumns + " ON COMMIT DROP")
		copyFrom(d, "stage", events)
		d.exec("INSERT INTO events SELECT * FROM stage ORDER BY id" + onConflict + "; COMMIT")
	})
	upsert("pgx-unnest", func(d *db, events []event) {
		n := len(events)
		ids, accounts, amounts, times, paid := make([]int64, n), make([]string, n), make([]float64, n), make([]time.Time, n), make([]bool, n)
		for i, e := range events {
			ids[i], accounts[i], amounts[i], times[i], paid[i] = e.ID, e.Account, e.Amount, e.At, e.Paid
		}
		_, err := d.conn.Exec(d.Context(), "INSERT INTO events SELECT * FROM unnest($1::bigint[], $2::text[], $3::float8[], $4::timestamptz[], $5::bool[])"+onConflict,
			ids, accounts, amounts, times, paid)
		d.ok(err)
	})
	upsert("weir", func(d *db, events []event) {
		d.ok(run(d, weir.Config{CheckpointDir: d.TempDir()}, postgres.Upsert[event](d.url, "events", "id"), events...))
	})
}

// BenchmarkViewLatency reports the time from a change to its commit in two views of 100,000 rows,
// with a checkpoint every 100 ms. Each change follows a commit, and so waits for most of that.
func BenchmarkViewLatency(b *testing.B) {
	const rows = 100_000
	d := newDB(b, keyedItems+"CREATE TABLE others (LIKE items INCLUDING ALL)")
	cfg := weir.Config{CheckpointDir: b.TempDir(), Parallelism: 2}
	cfg.Checkpoints.Interval = 100 * time.Millisecond
	l := mustStart(d, cfg, func(t names) {
		postgres.Keep("out", d.url, postgres.View(t, "items", toItem, "id"), postgres.View(t, "others", toItem, "id"))
	})
	l.apply(manyNames(rows)...)
	var took []time.Duration
	for b.Loop() {
		id, began := len(took), time.Now()
		l.apply(del(id), set(id+1, "changed"), set(rows+id, "new"))
		took = append(took, time.Since(began))
	}
	slices.Sort(took)
	b.ReportMetric(took[len(took)/2].Seconds()*1000, "p50-ms")
	b.ReportMetric(took[len(took)*99/100].Seconds()*1000, "p99-ms")
}

// BenchmarkViewLoad puts a million rows into a view, in one checkpoint.
func BenchmarkViewLoad(b *testing.B) {
	changes := manyNames(upsertRows)
	for b.Loop() {
		d := newDB(b, keyedItems)
		mustStart(d, weir.Config{CheckpointDir: b.TempDir()}, keepItems(d.url)).apply(changes...)
		d.want("SELECT count(*) FROM items", fmt.Sprintf("(%d)", upsertRows))
	}
	b.ReportMetric(float64(b.N*upsertRows)/b.Elapsed().Seconds(), "rows/s")
}

func manyNames(n int) (changes []nameChange) {
	for id := range n {
		changes = append(changes, set(id, fmt.Sprint("name-", id)))
	}
	return changes
}
