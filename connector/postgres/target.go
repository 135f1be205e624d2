package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/jackc/pgx/v5"

	"github.com/weir/weir/connector/postgres/internal/pgserver"
)

// A target is where a sink writes.
type target struct {
	// connect hides the connection string from whatever prints the sink.
	connect func(context.Context) (*pgx.Conn, error)
	keeper  *keeper
	schema  *string // nil for the search path
	// A sink has either one table, as its shape, or views.
	shape
	views   []shape
	markers string
	rejects *string // nil if a rejected row ends the job
}

// A shape says which table some lines are for, and what they hold.
type shape struct {
	table   string
	columns []string // end with changeColumn if lines may delete
	key     []string // empty to append
}

func newTarget(conn string) target {
	return target{connect: pgserver.Connector(conn), keeper: new(keeper), markers: "weir_commits"}
}

func (t *target) hasViews() bool { return len(t.views) > 0 }

// shapes returns those of all the tables that take the sink's rows.
func (t *target) shapes() []shape {
	if t.hasViews() {
		return t.views
	}
	return []shape{t.shape}
}

// label names the tables in an error.
func (t *target) label() string {
	var names []string
	for _, sh := range t.shapes() {
		names = append(names, t.qualified(sh.table))
	}
	if len(names) == 1 {
		return "table " + names[0]
	}
	return "tables " + strings.Join(names, ", ")
}

// maxNameBytes is where the server cuts a name off, so that two could become one.
const maxNameBytes = 63

func (t *target) validate() error {
	tables := []string{t.markers}
	if t.rejects != nil {
		tables = append(tables, *t.rejects)
	}
	var names []string
	if t.schema != nil {
		names = append(names, *t.schema)
	}
	for _, sh := range t.shapes() {
		if err := sh.validateKey(); err != nil {
			return err
		}
		tables = append(tables, sh.table)
		names = append(names, sh.columns...)
	}
	for _, name := range slices.Concat(tables, names) {
		if name == "" || len(name) > maxNameBytes || !utf8.ValidString(name) || strings.ContainsRune(name, 0) {
			return fmt.Errorf("%q is no name: one has 1 to %d bytes of UTF-8, and no NUL", name, maxNameBytes)
		}
	}
	for i, table := range tables {
		if slices.Contains(tables[:i], table) {
			return errors.New("rows, markers and rejected rows each need a table of their own")
		}
	}
	return nil
}

func (sh shape) validateKey() error {
	for i, column := range sh.key {
		if !slices.Contains(sh.rowColumns(), column) {
			return fmt.Errorf("no field is for the key column %q; the row has %q", column, sh.rowColumns())
		} else if slices.Contains(sh.key[:i], column) {
			return fmt.Errorf("the key has column %q twice", column)
		}
	}
	return nil
}

// qualified returns the name of one of the sink's tables as SQL.
func (t *target) qualified(table string) string {
	if t.schema == nil {
		return quote(table)
	}
	return quote(*t.schema) + "." + quote(table)
}

// quote returns names as a list in SQL.
func quote(names ...string) string {
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = pgx.Identifier{name}.Sanitize()
	}
	return strings.Join(quoted, ", ")
}
