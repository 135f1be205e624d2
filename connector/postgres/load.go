package postgres

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
)

// A loader puts lines with given columns into the table, within one transaction.
//
// COPY cannot upsert, so for that the lines go to a temporary table, which numbers them.
type loader struct {
	*session
	columns []string
	// The statements run before the first load, before each later one, to take the lines,
	// and after that. Only copy is needed to append.
	create, reset, copy, merge string
	used                       bool
}

func (s *session) newLoader(columns []string) *loader {
	l, table, list := &loader{session: s, columns: columns}, s.qualified(s.table), quote(columns...)
	if len(s.key) == 0 {
		l.copy = fmt.Sprintf("COPY %s (%s) FROM STDIN", table, list)
		return l
	}
	// A temporary table hides others of its name.
	unique := quote("weir_" + rand.Text())
	stage, number, key := "pg_temp."+unique, unique, quote(s.key...)

	l.create = fmt.Sprintf(`CREATE TEMPORARY TABLE %[1]s ON COMMIT DROP AS SELECT %[2]s FROM %[3]s WITH NO DATA;
		ALTER TABLE %[1]s ADD %[4]s bigint GENERATED ALWAYS AS IDENTITY (CACHE 100000)`, stage, list, table, number)
	// NULL keys are equal for DISTINCT and not for an index, so rows would go missing.
	for _, column := range s.key {
		l.create += fmt.Sprintf(", ALTER %s SET NOT NULL", quote(column))
	}
	l.reset = "TRUNCATE " + stage
	l.copy = fmt.Sprintf("COPY %s (%s) FROM STDIN", stage, list)

	var updates []string
	for _, column := range columns {
		if !slices.Contains(s.key, column) {
			updates = append(updates, fmt.Sprintf("%s = excluded.%[1]s", quote(column)))
		}
	}
	action := "NOTHING"
	if len(updates) > 0 {
		action = "UPDATE SET " + strings.Join(updates, ", ")
	}
	// Only the server knows which keys are equal: think of 1.0 and 1.00, or of collations.
	l.merge = fmt.Sprintf(`INSERT INTO %[1]s AS target (%[2]s) OVERRIDING SYSTEM VALUE
		SELECT DISTINCT ON (%[3]s) %[2]s FROM %[4]s ORDER BY %[3]s, %[5]s DESC
		ON CONFLICT (%[3]s) DO %[6]s`, table, list, key, stage, number, action)
	return l
}

// load applies all of the lines or none. The transaction goes on either way.
func (l *loader) load(ctx context.Context, lines []byte) error {
	// This is outside the savepoint, where the server can truncate a new table in place.
	prelude := l.create
	if l.used {
		prelude = l.reset
	}
	l.used = true
	if err := l.exec(ctx, prelude+"; SAVEPOINT load"); err != nil {
		return err
	}
	_, err := l.conn.PgConn().CopyFrom(ctx, bytes.NewReader(lines), l.copy)
	if err == nil {
		err = l.exec(ctx, l.merge+"; RELEASE load")
	}
	return l.undo(ctx, "load", err)
}

// undo goes back to a savepoint if there is an error, and returns that.
func (s *session) undo(ctx context.Context, savepoint string, cause error) error {
	if cause == nil || s.conn.IsClosed() {
		return cause
	}
	if err := s.rollBackTo(ctx, savepoint); err != nil {
		return err
	}
	return cause
}

func (s *session) rollBackTo(ctx context.Context, savepoint string) error {
	return s.exec(ctx, fmt.Sprintf("ROLLBACK TO %s; RELEASE %[1]s", savepoint))
}

// rehearse loads no lines, which has the server check names, rights and the key's index.
func (s *session) rehearse(ctx context.Context, columns []string) error {
	if err := s.exec(ctx, "SAVEPOINT rehearsal"); err != nil {
		return err
	}
	if err := s.newLoader(columns).load(ctx, nil); err != nil {
		return s.undo(ctx, "rehearsal", err)
	}
	return s.rollBackTo(ctx, "rehearsal")
}
