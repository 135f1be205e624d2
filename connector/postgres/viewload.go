package postgres

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/weir/weir"
	"github.com/weir/weir/restart"
)

// loadViews applies what transactions, oldest first, change in views. They are of one run of
// the job, since each start commits all earlier ones, and so they list the same views.
func (s *session) loadViews(ctx context.Context, txns []weir.Txn[Txn]) error {
	if len(txns) == 0 {
		return nil
	}
	var loaders []*loader
	for i, view := range txns[0].Value.Views {
		parts := make([]viewTxn, len(txns))
		for j, txn := range txns {
			parts[j] = txn.Value.Views[i]
		}
		lines, inserts := netChanges(parts)
		if len(lines) == 0 {
			continue
		}
		l := &loader{session: s, shape: shape{view.Table, view.Columns, view.Key}, stageOnly: true}
		if err := l.load(ctx, lines); err != nil {
			return s.explainRejection(ctx, err, "a row of "+s.qualified(view.Table))
		}
		if inserts {
			if err := l.checkCollisions(ctx); err != nil {
				return err
			}
		}
		loaders = append(loaders, l)
	}
	if len(loaders) == 0 {
		return nil
	}
	return s.explainRejection(ctx, s.merge(ctx, loaders...), "a row")
}

// netChanges returns a line for each tenure, unless it both begins and ends in parts. Deletions
// come first, so that a row which takes over a key has the last word. inserts says whether a
// tenure begins.
func netChanges(parts []viewTxn) (lines []byte, inserts bool) {
	type net struct {
		line   []byte
		begins bool
	}
	var count, size int
	for _, part := range parts {
		count += len(part.Tenures)
		size += len(part.Rows)
	}
	nets := make([]net, 0, count)
	index := make(map[tenureID]int, count)
	for _, part := range parts {
		ids := part.Tenures
		for line := range bytes.Lines(part.Rows) {
			if i, seen := index[ids[0]]; seen {
				nets[i].line = line
			} else {
				index[ids[0]] = len(nets)
				nets = append(nets, net{line, changeOf(line) == insertion})
			}
			ids = ids[1:]
		}
	}
	lines = make([]byte, 0, size)
	for _, n := range nets {
		if changeOf(n.line) == deletion && !n.begins {
			lines = append(lines, n.line...)
		}
	}
	for _, n := range nets {
		if changeOf(n.line) == deletion {
			continue
		}
		lines = append(lines, n.line...)
		if n.begins {
			lines[len(lines)-2] = byte(insertion)
			inserts = true
		}
	}
	return lines, inserts
}

// checkCollisions fails if the staged lines would give a key two rows, of which an upsert would
// hide one. The server is asked, since it may take different values for one key.
func (l *loader) checkCollisions(ctx context.Context) error {
	var key string
	query := fmt.Sprintf("SELECT ROW(%[1]s)::text FROM %[2]s line GROUP BY %[1]s HAVING count(*) FILTER (WHERE NOT %[3]s) > 1 OR bool_and(%[4]s) AND %[5]s",
		quote(l.key...), l.stage, is(deletion), is(insertion), l.inTableSQL())
	err := l.conn.QueryRow(ctx, query+" LIMIT 1").Scan(&key)
	if errors.Is(err, pgx.ErrNoRows) {
		return nil
	}
	if err != nil {
		return err
	}
	return restart.Permanent(fmt.Errorf("two rows have the key (%s) = %s in %s; if the job has not written the one that is there, delete it and start again; "+
		"otherwise give the view key columns that tell its rows apart, or combine the rows with table.GroupBy, and then %s",
		quote(l.key...), key, l.qualified(l.table), startOver))
}

// explainRejection adds the way on to an error, if rows are to blame for it.
func (s *session) explainRejection(ctx context.Context, err error, row string) error {
	cause := rejection(err)
	if cause == nil {
		return err
	}
	reason, err := s.describe(ctx, cause, nil, nil)
	if err != nil {
		return err
	}
	return restart.Permanent(fmt.Errorf("%s is rejected: %s; the rows wait in the checkpoint, so change the table to take them, and start again", row, reason))
}
