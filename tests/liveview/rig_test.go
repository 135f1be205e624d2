//go:build unix

package liveview

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/internal/testing/testutil"
)

var must = testutil.NoError

// A rig is a server with a source and a sink database, and the job's program.
type rig struct {
	testing.TB
	program, checkpoints string
	source, sink         string
}

// newRig fills the source with so many customers, and ten times as many orders.
func newRig(tb testing.TB, customers int) *rig {
	server := testserver.StartPostgres(tb)
	server.Configure(tb, map[string]string{"postgresql.auto.conf": "wal_level = logical\ndeadlock_timeout = 20ms\n"})
	program, err := testserver.Build(tb.TempDir(), "../../examples/liveview")
	must(tb, err)
	r := &rig{TB: tb, program: program, checkpoints: tb.TempDir(), source: server.URL(), sink: server.URL() + "&dbname=views"}

	schema, err := os.ReadFile("../../examples/liveview/schema.sql")
	must(tb, err)
	ofSource, ofSink, _ := strings.Cut(string(schema), "\n\n")
	source := r.connect(r.source)
	r.exec(source, "CREATE DATABASE views")
	r.exec(r.connect(r.sink), ofSink)
	r.exec(source, ofSource)
	r.exec(source, "INSERT INTO customers SELECT i, 'segment ' || i % 5 FROM generate_series(1, $1::int) i", customers)
	r.exec(source, "INSERT INTO orders SELECT i, 1 + i * 7 % $1, 100 * (i % 13) FROM generate_series(1, 10 * $1::int) i", customers)
	return r
}

func (r *rig) connect(url string) *pgx.Conn {
	conn, err := pgx.Connect(r.Context(), url)
	must(r, err)
	r.Cleanup(func() { _ = conn.Close(context.Background()) }) // The server goes anyway.
	return conn
}

func (r *rig) exec(conn *pgx.Conn, sql string, args ...any) {
	r.Helper()
	_, err := conn.Exec(r.Context(), sql, args...)
	must(r, err)
}

func (r *rig) start(flags ...string) *testserver.Process {
	args := append([]string{"run", "--source", r.source, "--sink", r.sink, "--checkpoint-dir", r.checkpoints}, flags...)
	return testserver.Start(r, exec.Command(r.program, args...))
}

// await waits for something while the job runs.
func (r *rig) await(p *testserver.Process, what string, done func() bool) {
	r.Helper()
	testserver.Eventually(r, what, func() bool {
		r.mustRun(p)
		return done()
	})
}

func (r *rig) mustRun(p *testserver.Process) {
	r.Helper()
	if p.Ended() {
		r.Fatalf("the job has ended:\n%s", p.Log())
	}
}

// repeat calls f until stop is called, which returns f's error, if it has had one.
func repeat(f func() error) (stop func() error) {
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	go func() {
		var err error
		for err == nil && ctx.Err() == nil {
			err = f()
		}
		ended <- err
		close(ended)
	}()
	return func() error {
		cancel()
		return <-ended
	}
}

func stopAll(stops []func() error) (err error) {
	for _, stop := range stops {
		err = errors.Join(err, stop())
	}
	return err
}
