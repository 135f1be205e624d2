package postgres_test

import (
	"crypto/rand"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"go.uber.org/goleak"

	"github.com/weir/weir"
	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/connector/postgres"
	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/restart"
	"github.com/weir/weir/weirtest"
)

var server testserver.Postgres

func TestMain(m *testing.M) {
	goleak.VerifyTestMain(m, goleak.Cleanup(func(code int) {
		if err := server.Close(); err != nil {
			fmt.Println(err)
			code = 1
		}
		os.Exit(code)
	}))
}

// A db is a schema of one test, and a connection with which to look at it.
type db struct {
	testing.TB
	schema, url string
	address     string // of the server
	conn        *pgx.Conn
}

func newDB(tb testing.TB, ddl string) *db {
	server.Start(tb)
	return newDBOn(tb, &server, ddl)
}

func newDBOn(tb testing.TB, server *testserver.Postgres, ddl string) *db {
	d := &db{TB: tb, address: server.Address(), schema: "s" + strings.ToLower(rand.Text())}
	d.url = server.URL() + "&search_path=" + d.schema
	d.connect()
	d.exec("CREATE SCHEMA " + d.schema + ";" + ddl)
	return d
}

func (d *db) connect() {
	conn, err := pgx.Connect(d.Context(), d.url)
	d.ok(err)
	d.Cleanup(func() { conn.PgConn().Conn().Close() })
	d.conn = conn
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

func column[V any](d *db, query string) []V {
	d.Helper()
	rows, _ := d.conn.Query(d.Context(), query)
	values, err := pgx.CollectRows(rows, pgx.RowTo[V])
	d.ok(err)
	return values
}

// want compares the rows of a query, each as the server prints it.
func (d *db) want(query string, rows ...string) {
	d.Helper()
	if got := column[string](d, "SELECT q::text FROM ("+query+") q"); !slices.Equal(got, rows) {
		d.Fatalf("%s\n got %q\nwant %q", query, got, rows)
	}
}

// await returns once a query has a row.
func (d *db) await(query string) {
	d.Helper()
	for deadline := time.Now().Add(time.Minute); !column[bool](d, "SELECT EXISTS ("+query+")")[0]; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			d.Fatalf("no row for %s", query)
		}
	}
}

func wantPermanent(tb testing.TB, err error, parts ...string) {
	tb.Helper()
	if !restart.IsPermanent(err) {
		tb.Fatalf("got %v, want a permanent error", err)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			tb.Errorf("the error lacks %q: %v", part, err)
		}
	}
}

func wantTransient(tb testing.TB, err error) {
	tb.Helper()
	if err == nil || restart.IsPermanent(err) {
		tb.Fatalf("got %v, want an error that allows a restart", err)
	}
}

type item struct {
	ID   int
	Name string
}

const items = "CREATE TABLE items (id int, name text);"

func run[T any](tb testing.TB, cfg weir.Config, sink *postgres.Sink[T], rows ...T) error {
	if cfg.Logger == nil {
		cfg.Logger = slog.New(slog.DiscardHandler)
	}
	job := weir.NewJob("job", cfg)
	weir.To(weir.From(job, "in", weirtest.Records(rows)), "out", sink)
	return job.Run(tb.Context())
}

type txns = []weir.Txn[postgres.Txn]

// startAt is a start of the lineage "a" that resumes the last checkpoint of held.
func startAt(epoch uint64, held txns) weir.Start {
	start := weir.Start{Job: "job", Sink: "out", Lineage: "a", Epoch: epoch}
	if len(held) > 0 {
		last := held[len(held)-1]
		start.Resumed, start.Previous = last.ID.Checkpoint, last.Previous
	}
	return start
}

// prepare returns rows as the transaction of a checkpoint of the lineage "a".
func prepare[T any](d *db, sink *postgres.Sink[T], epoch, seq uint64, rows ...T) txns {
	d.Helper()
	w, err := sink.Open(d.Context(), startAt(epoch, nil), 0)
	d.ok(err)
	for _, row := range rows {
		d.ok(w.Write(row))
	}
	id := weir.TxnID{Lineage: "a", Checkpoint: checkpoint.ID{Epoch: epoch, Seq: seq}}
	value, _, err := w.Prepare(id, false)
	d.ok(err)
	d.ok(w.Close())
	return txns{{ID: id, Value: value}}
}

func begin[T any](d *db, sink *postgres.Sink[T]) *postgres.Sink[T] {
	d.Helper()
	d.ok(sink.Recover(d.Context(), startAt(1, nil), nil))
	return sink
}
