package postgres

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/weir/weir/connector/postgres/internal/copytext"
	"github.com/weir/weir/restart"
)

const rejectColumns = "rejected_at timestamptz NOT NULL DEFAULT now(), job text, sink text, target text, columns text[], line bytea, error text"

// A reject is a row of the reject table. Line is bytes, since it may be no valid text.
type reject struct {
	Job, Sink, Target string
	Columns           []string
	Line              []byte
	Error             string
}

// loadOrReject loads the rows of a transaction, in order.
//
// The server does not always say which row it rejects, so after a rejection the batch is
// halved until it is that row, and after a success it is doubled. One bad row thus costs
// few loads, and a run of them costs one each.
func (s *session) loadOrReject(ctx context.Context, l *loader, txn Txn) error {
	var rejects []reject
	setAside := func(line []byte, reason string) error {
		if s.rejects == nil {
			return restart.Permanent(fmt.Errorf("a row is rejected: %s; the rows wait in the checkpoint, "+
				"so change the table to take them, or divert this one with the option RejectTable", reason))
		}
		rejects = append(rejects, reject{txn.Job, txn.Sink, s.table, txn.Columns, line, reason})
		return nil
	}

	rest := txn.Rows
	if !slices.Equal(txn.Columns, s.columns) {
		// An earlier version of the job wrote these, and a column may have gone since.
		if cause := s.rehearse(ctx, l.shape); hasCode(cause, undefinedColumn) {
			for line := range bytes.Lines(rest) {
				if err := setAside(line, cause.Error()); err != nil {
					return err
				}
			}
			rest = nil
		} else if cause != nil {
			return cause
		}
	}
	for size := len(rest); len(rest) > 0; {
		lines := copytext.Head(rest, size)
		err := l.load(ctx, lines)
		switch cause := rejection(err); {
		case err == nil:
			rest, size = rest[len(lines):], 2*len(lines)
		case cause == nil:
			return err
		case len(copytext.Head(lines, 0)) < len(lines):
			size = len(lines) / 2
		default:
			reason, err := s.describe(ctx, cause, txn.Columns, lines)
			if err == nil {
				err = setAside(lines, reason)
			}
			if err != nil {
				return err
			}
			rest, size = rest[len(lines):], 0
		}
	}
	if len(rejects) == 0 {
		return nil
	}
	return s.divert(ctx, rejects)
}

// describe says which columns of a line are at fault, and why.
func (s *session) describe(ctx context.Context, e *pgconn.PgError, columns []string, line []byte) (string, error) {
	blamed, err := s.blame(ctx, e, columns, line)
	reason := e.Error()
	if e.Detail != "" {
		reason += ": " + strings.TrimSuffix(e.Detail, ".")
	}
	if len(blamed) > 0 {
		reason = fmt.Sprintf("column %s: %s", quote(blamed...), reason)
	} else if e.Where != "" {
		reason += ", in " + e.Where
	}
	return strings.ToValidUTF8(reason, "\uFFFD"), err
}

func (s *session) blame(ctx context.Context, e *pgconn.PgError, columns []string, line []byte) ([]string, error) {
	if e.ColumnName != "" {
		return []string{e.ColumnName}, nil
	}
	if i := copytext.NotText(line); i >= 0 && e.Code == badEncoding {
		return columns[i : i+1], nil
	}
	for _, column := range columns {
		if strings.Contains(e.Where, ", line 1, column "+column+": ") {
			return []string{column}, nil
		}
	}
	if e.ConstraintName == "" || e.TableName == "" {
		return nil, nil
	}
	// A unique index need not have a constraint.
	rows, _ := s.conn.Query(ctx, `SELECT attname FROM pg_attribute
		JOIN pg_class t ON t.oid = attrelid JOIN pg_namespace n ON n.oid = t.relnamespace
		WHERE nspname = $1 AND t.relname = $2 AND (
			EXISTS (SELECT FROM pg_constraint WHERE conrelid = t.oid AND conname = $3 AND attnum = ANY (conkey)) OR
			EXISTS (SELECT FROM pg_index JOIN pg_class i ON i.oid = indexrelid WHERE indrelid = t.oid AND i.relname = $3 AND attnum = ANY (indkey)))
		ORDER BY attnum`, e.SchemaName, e.TableName, e.ConstraintName)
	return pgx.CollectRows(rows, pgx.RowTo[string])
}

func (s *session) divert(ctx context.Context, rejects []reject) error {
	layout, err := copytext.For[reject]()
	var lines []byte
	for i := 0; err == nil && i < len(rejects); i++ {
		lines, err = layout.Append(lines, &rejects[i])
	}
	table := s.qualified(*s.rejects)
	if err == nil {
		_, err = s.conn.PgConn().CopyFrom(ctx, bytes.NewReader(lines), fmt.Sprintf("COPY %s (%s) FROM STDIN", table, quote(layout.Columns...)))
	}
	if err != nil {
		return fmt.Errorf("its rejected rows in %s: %w", table, err)
	}
	return nil
}

// rehearseRejects has the server check the reject table, before a row depends on it.
func (s *session) rehearseRejects(ctx context.Context) error {
	if s.rejects == nil {
		return nil
	}
	return s.divert(ctx, nil)
}
