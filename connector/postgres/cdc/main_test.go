package cdc_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/jackc/pgx/v5"
	"go.uber.org/goleak"

	"github.com/weir/weir"
	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/connector/postgres/cdc"
	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/restart"
	"github.com/weir/weir/storage"
	"github.com/weir/weir/table"
)

var (
	server     testserver.Postgres
	configured sync.Once
)

// With these settings, a commit under synchronous_commit = on waits for a standby that never comes.
const logical = `wal_level = logical
max_replication_slots = 100
max_wal_senders = 100
max_connections = 200
fsync = off
synchronous_commit = local
synchronous_standby_names = 'nobody'
`

func TestMain(m *testing.M) {
	goleak.VerifyTestMain(m, goleak.Cleanup(func(code int) {
		if err := server.Close(); err != nil {
			fmt.Println(err)
			code = 1
		}
		os.Exit(code)
	}))
}

// A db is a schema of one test, a connection with which to change it, and the settings of its jobs.
type db struct {
	testing.TB
	// name is that of the schema, and of the source.
	name, url string
	conn      *pgx.Conn
	cfg       weir.Config
	reload    string
}

func newDB(tb testing.TB, ddl string) *db {
	configured.Do(func() {
		server.Start(tb)
		server.Configure(tb, map[string]string{"postgresql.auto.conf": logical})
	})
	server.Start(tb) // This skips the test if there is no server.
	return newDBOn(tb, &server, ddl)
}

func newDBOn(tb testing.TB, server *testserver.Postgres, ddl string) *db {
	d := &db{TB: tb, name: "s" + strings.ToLower(rand.Text()[:12]), cfg: weir.Config{
		Storage:     storage.Memory(),
		Checkpoints: checkpoint.Config{Interval: 30 * time.Millisecond},
		Parallelism: 2,
		Restart:     restart.FixedDelay{Attempts: 100, Delay: time.Millisecond},
		Logger:      slog.New(slog.DiscardHandler),
	}}
	d.url = server.URL() + "&search_path=" + d.name
	d.conn = d.connect()
	d.exec("CREATE SCHEMA " + d.name + ";" + ddl)
	tb.Cleanup(func() {
		// A slot that stays would slow later tests down. The server may have gone, or still use it.
		_, _ = d.conn.Exec(context.Background(), "SELECT pg_drop_replication_slot(slot_name) FROM "+d.slots()+" AND NOT active")
	})
	return d
}

func (d *db) connect() *pgx.Conn {
	conn, err := pgx.Connect(d.Context(), d.url)
	d.ok(err)
	d.Cleanup(func() { conn.PgConn().Conn().Close() })
	return conn
}

func (d *db) ok(err error) {
	d.Helper()
	if err != nil {
		d.Fatal(err)
	}
}

func (d *db) exec(sql string) {
	d.Helper()
	_, err := d.conn.Exec(d.Context(), sql)
	d.ok(err)
}

func get[V any](d *db, query string) (v V) {
	d.Helper()
	d.ok(d.conn.QueryRow(d.Context(), query, pgx.QueryExecModeExec).Scan(&v))
	return v
}

// slots is the end of a query for the slots of the test's source.
func (d *db) slots() string {
	return "pg_replication_slots WHERE starts_with(slot_name, 'weir_" + d.name + "')"
}

func (d *db) slot() string { return get[string](d, "SELECT slot_name::text FROM "+d.slots()) }

// until returns once missing has nothing to say.
func (d *db) until(missing func() string) {
	d.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(5 * time.Millisecond) {
		what := missing()
		if what == "" {
			return
		} else if time.Now().After(deadline) {
			d.Fatalf("%.2000s", what)
		}
	}
}

// await returns once a condition in SQL holds.
func (d *db) await(condition string) {
	d.Helper()
	d.until(func() string {
		return get[string](d, "SELECT CASE WHEN "+condition+" THEN '' ELSE $$not: "+condition+"$$ END")
	})
}

// awaitConfirmed returns once the slot has been confirmed past all that has been committed.
func (d *db) awaitConfirmed() {
	d.Helper()
	d.await("(SELECT confirmed_flush_lsn >= '" + get[string](d, "SELECT pg_current_wal_flush_lsn()::text") + "' FROM " + d.slots() + ")")
}

func (d *db) start(build func(*cdc.Database)) *weir.Handle {
	d.Helper()
	job := weir.NewJob("job", d.cfg)
	build(cdc.From(job, d.name, d.url).Reload(d.reload))
	h, err := job.Start(d.Context())
	d.ok(err)
	d.Cleanup(func() {
		if err := h.Stop(); d.Failed() {
			d.Logf("the job has ended with %v, and its last failure was %v", err, h.Status().Err)
		}
	})
	return h
}

// wantEnd waits for a job to fail for good, with an error that has the parts, and returns its text.
func (d *db) wantEnd(h *weir.Handle, parts ...string) (text string) {
	d.Helper()
	select {
	case <-h.Done():
	case <-time.After(time.Minute):
		d.Fatalf("the job goes on, want an error with %q", parts)
	}
	err := h.Wait()
	if !restart.IsPermanent(err) || strings.Contains(err.Error(), testserver.PostgresPassword) {
		d.Fatalf("got %v, want a permanent error without the password", err)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			d.Fatalf("the error lacks %q: %v", part, err)
		}
	}
	return err.Error()
}

type item struct {
	ID   int64
	Name string
}

const items = "CREATE TABLE items (id bigint PRIMARY KEY, name text); INSERT INTO items VALUES (1, 'a'), (2, 'b');"

func itemID(i item) int64 { return i.ID }

// itemsInto returns a job that copies the table items.
func itemsInto(v *view[int64, item]) func(*cdc.Database) {
	return func(db *cdc.Database) { v.show(cdc.Table(db, "items", itemID), "out") }
}

// wantItems waits until a view has what the table items has now.
func (d *db) wantItems(v *view[int64, item]) {
	d.Helper()
	result, _ := d.conn.Query(d.Context(), "SELECT id::bigint, name::text FROM items", pgx.QueryExecModeExec)
	all, err := pgx.CollectRows(result, pgx.RowToStructByPos[item])
	d.ok(err)
	want := map[int64]item{}
	for _, i := range all {
		want[i.ID] = i
	}
	v.want(d, want)
}

// A view is a sink that keeps a table in memory, exactly once.
type view[K comparable, V any] struct {
	// onCommit may look at the rows after each commit, and fail the job. onWrite may hold it up.
	onCommit func(map[K]V) error
	onWrite  func()

	mu        sync.Mutex
	rows      map[K]V
	committed map[weir.TxnID]bool
}

func newView[K comparable, V any]() *view[K, V] {
	return &view[K, V]{rows: map[K]V{}, committed: map[weir.TxnID]bool{}, onCommit: func(map[K]V) error { return nil }, onWrite: func() {}}
}

func (v *view[K, V]) show(t table.Table[K, V], name string) { weir.To(t.Changes(), name, v) }

func (v *view[K, V]) get() map[K]V {
	v.mu.Lock()
	defer v.mu.Unlock()
	return maps.Clone(v.rows)
}

func (v *view[K, V]) want(d *db, rows map[K]V) {
	d.Helper()
	d.until(func() string {
		got := v.get()
		if len(got) != len(rows) {
			return fmt.Sprintf("got %d rows, want %d", len(got), len(rows))
		}
		return cmp.Diff(rows, got)
	})
}

func (v *view[K, V]) Recover(ctx context.Context, _ weir.Start, pending []weir.Txn[[]table.Change[K, V]]) error {
	return v.Commit(ctx, pending)
}

func (v *view[K, V]) Commit(_ context.Context, txns []weir.Txn[[]table.Change[K, V]]) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	before := len(v.committed)
	for _, txn := range txns {
		if v.committed[txn.ID] {
			continue
		}
		v.committed[txn.ID] = true
		for _, c := range txn.Value {
			v.rows[c.Key] = c.Row
			if c.Deleted {
				delete(v.rows, c.Key)
			}
		}
	}
	if len(v.committed) == before {
		return nil
	}
	return v.onCommit(v.rows)
}

func (v *view[K, V]) Open(context.Context, weir.Start, int) (weir.Writer[table.Change[K, V], []table.Change[K, V]], error) {
	return &viewWriter[K, V]{view: v}, nil
}

type viewWriter[K comparable, V any] struct {
	view    *view[K, V]
	changes []table.Change[K, V]
}

func (w *viewWriter[K, V]) Write(c table.Change[K, V]) error {
	w.view.onWrite()
	w.changes = append(w.changes, c)
	return nil
}

func (w *viewWriter[K, V]) Prepare(weir.TxnID, bool) ([]table.Change[K, V], bool, error) {
	changes := w.changes
	w.changes = nil
	return changes, len(changes) > 0, nil
}

func (*viewWriter[K, V]) Close() error { return nil }
