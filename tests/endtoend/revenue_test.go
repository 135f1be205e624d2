//go:build unix

package endtoend

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
)

func revenue(t *testing.T) pipeline {
	b := newBroker(t, false)
	p := revenueOn(t, b)
	p.broker = b
	return p
}

// revenueOn sets up the example, with a schema of its own.
func revenueOn(t *testing.T, kafka topics) pipeline {
	database.Start(t)
	program, err := buildExample()
	must(t, err)
	table, err := os.ReadFile("../../examples/revenue/schema.sql")
	must(t, err)
	schema := "s" + strings.ToLower(rand.Text())
	url := database.URL() + "&search_path=" + schema

	var conn *pgx.Conn
	connect := func() *pgx.Conn {
		if conn == nil || conn.Ping(t.Context()) != nil { // a crash of the server has cut it
			conn, err = pgx.Connect(t.Context(), url)
			must(t, err)
		}
		return conn
	}
	_, err = connect().Exec(t.Context(), "CREATE SCHEMA "+schema+";"+string(table))
	must(t, err)
	t.Cleanup(func() {
		if conn != nil {
			conn.PgConn().Conn().Close()
		}
	})

	g := newGate(t, database.Address())
	statement := func(sql string) func([]byte) bool {
		return func(b []byte) bool { return len(b) > 5 && b[0] == 'Q' && bytes.HasPrefix(b[5:], []byte(sql)) }
	}
	return pipeline{
		program: program, env: []string{"DATABASE_URL=" + strings.Replace(url, database.Address(), g.address(), 1)},
		topics: kafka, sink: g, begins: statement("BEGIN"), commits: statement("COMMIT"),
		model: revenueModel,
		output: func() []string {
			rows, _ := connect().Query(t.Context(), "SELECT shop, extract(epoch FROM minute)::bigint, orders, cents FROM revenue")
			lines, err := pgx.CollectRows(rows, func(row pgx.CollectableRow) (string, error) {
				values, err := row.Values()
				return fmt.Sprintln(values...), err
			})
			must(t, err)
			slices.Sort(lines)
			return lines
		},
	}
}
