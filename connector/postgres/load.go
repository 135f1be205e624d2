package postgres

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/weir/weir/connector/postgres/internal/copytext"
)

// minBinaryBytes is the size from which the binary format repays asking for the columns' types.
const minBinaryBytes = 32 << 10

// A loader puts lines with given columns into the table, within one transaction.
//
// COPY cannot upsert, so for that the lines go to a temporary table, which numbers them.
type loader struct {
	*session
	columns []string
	into    string // the table that takes the lines, and its columns
	// An upsert runs these before the first load, before each later one, and after each.
	create, reset, merge string
	used                 bool
	// types are those of the columns, once they are known. textOnly is set when the binary
	// format has failed.
	types    []uint32
	textOnly bool
}

func (s *session) newLoader(columns []string) *loader {
	l := &loader{session: s, columns: columns}
	table := s.qualified(s.table)
	list := quote(columns...)
	if len(s.key) == 0 {
		l.into = fmt.Sprintf("%s (%s)", table, list)
		return l
	}
	// A temporary table hides others of its name.
	unique := quote("weir_" + rand.Text())
	stage := "pg_temp." + unique
	number := unique
	key := quote(s.key...)

	l.create = fmt.Sprintf(`CREATE TEMPORARY TABLE %[1]s ON COMMIT DROP AS SELECT %[2]s FROM %[3]s WITH NO DATA;
		ALTER TABLE %[1]s ADD %[4]s bigint GENERATED ALWAYS AS IDENTITY (CACHE 100000)`, stage, list, table, number)
	// NULL keys are equal for DISTINCT and not for an index, so rows would go missing.
	for _, column := range s.key {
		l.create += fmt.Sprintf(", ALTER %s SET NOT NULL", quote(column))
	}
	l.reset = "TRUNCATE " + stage
	l.into = fmt.Sprintf("%s (%s)", stage, list)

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
//
// Text is what counts, and binary only a faster way to say the same. So if that fails, for
// whatever reason, it is tried no more, and the error that the caller sees is about text.
func (l *loader) load(ctx context.Context, lines []byte) error {
	if !l.textOnly && len(lines) >= minBinaryBytes {
		err := l.attempt(ctx, func() error { return l.copyBinary(ctx, lines) })
		if err == nil || l.conn.IsClosed() {
			return err
		}
		l.textOnly = true
	}
	err := l.attempt(ctx, func() error { return l.copyText(ctx, lines) })
	if !hasCode(err, intervalOverflow) {
		return err
	}
	return l.attempt(ctx, func() error {
		if err := l.learnTypes(ctx); err != nil {
			return err
		}
		return l.copyText(ctx, copytext.UpgradeDurations(lines, l.types))
	})
}

func (l *loader) copyText(ctx context.Context, lines []byte) error {
	_, err := l.conn.PgConn().CopyFrom(ctx, bytes.NewReader(lines), "COPY "+l.into+" FROM STDIN")
	return err
}

func (l *loader) attempt(ctx context.Context, copyLines func() error) error {
	// This is outside the savepoint, where the server can truncate a new table in place.
	prelude := l.create
	if l.used {
		prelude = l.reset
	}
	l.used = true
	if err := l.exec(ctx, prelude+"; SAVEPOINT load"); err != nil {
		return err
	}
	err := copyLines()
	if err == nil {
		err = l.exec(ctx, l.merge+"; RELEASE load")
	}
	return l.undo(ctx, "load", err)
}

func (l *loader) learnTypes(ctx context.Context) error {
	if l.types != nil {
		return nil
	}
	// Unlike a look at the catalog, this locks the table, so the types stay as they are.
	values := make([]string, len(l.columns))
	for i := range values {
		values[i] = fmt.Sprint("$", i+1)
	}
	insert := fmt.Sprintf("INSERT INTO %s OVERRIDING SYSTEM VALUE VALUES (%s)", l.into, strings.Join(values, ", "))
	described, err := l.conn.PgConn().Prepare(ctx, "", insert, nil)
	if err != nil {
		return err
	}
	l.types = described.ParamOIDs
	return nil
}

func (l *loader) copyBinary(ctx context.Context, lines []byte) error {
	if err := l.learnTypes(ctx); err != nil {
		return err
	}
	rows := copytext.NewBinaryReader(lines, l.types)
	if rows == nil {
		return errors.ErrUnsupported
	}
	_, err := l.conn.PgConn().CopyFrom(ctx, rows, "COPY "+l.into+" FROM STDIN (FORMAT binary)")
	return err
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
