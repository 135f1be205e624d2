package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/jackc/pgx/v5"
)

// A target is where a sink writes.
type target struct {
	// connect hides the connection string from whatever prints the sink.
	connect func(context.Context) (*pgx.Conn, error)
	schema  *string // nil for the search path
	table   string
	columns []string
	key     []string // empty to append
	markers string
	rejects *string // nil if a rejected row ends the job
}

// maxNameBytes is where the server cuts a name off, so that two could become one.
const maxNameBytes = 63

func (t *target) validate() error {
	names := append([]string{t.table, t.markers}, t.columns...)
	for _, optional := range []*string{t.schema, t.rejects} {
		if optional != nil {
			names = append(names, *optional)
		}
	}
	for _, name := range names {
		if name == "" || len(name) > maxNameBytes || !utf8.ValidString(name) || strings.ContainsRune(name, 0) {
			return fmt.Errorf("%q is no name: one has 1 to %d bytes of UTF-8, and no NUL", name, maxNameBytes)
		}
	}
	for i, column := range t.key {
		if !slices.Contains(t.columns, column) {
			return fmt.Errorf("no field is for the key column %q; the row has %q", column, t.columns)
		} else if slices.Contains(t.key[:i], column) {
			return fmt.Errorf("the key has column %q twice", column)
		}
	}
	if t.table == t.markers || t.rejects != nil && (*t.rejects == t.table || *t.rejects == t.markers) {
		return errors.New("rows, markers and rejected rows each need a table of their own")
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
