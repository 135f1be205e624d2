package postgres

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/weir/weir/connector/postgres/internal/copytext"
)

// minBinaryBytes is the size from which the binary format repays asking for the columns' types.
const minBinaryBytes = 32 << 10

// A loader puts lines into a table, within one transaction.
//
// COPY cannot upsert, so for that the lines go to a stage, from which they are merged.
type loader struct {
	*session
	shape
	stage string // empty until the first load, and for an append
	// stageOnly leaves the merge to the caller.
	stageOnly bool
	// types are those of the columns, once they are known. textOnly is set when the binary
	// format has failed.
	types    []uint32
	textOnly bool
}

// newLoader returns a loader for the sink's one table.
func (s *session) newLoader(columns []string) *loader {
	return &loader{session: s, shape: shape{s.table, columns, s.key}}
}

// into returns the table that takes the lines, and its columns.
func (l *loader) into() string {
	return fmt.Sprintf("%s (%s)", cmp.Or(l.stage, l.qualified(l.table)), quote(l.columns...))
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
	_, err := l.conn.PgConn().CopyFrom(ctx, bytes.NewReader(lines), "COPY "+l.into()+" FROM STDIN")
	return err
}

func (l *loader) attempt(ctx context.Context, copyLines func() error) error {
	// This is outside the savepoint, where the server can truncate a table in place.
	prelude, err := l.readyStage(ctx)
	if err != nil {
		return err
	}
	if err := l.exec(ctx, prelude+"; SAVEPOINT load"); err != nil {
		return err
	}
	err = copyLines()
	l.filled[l.stage] = !errors.Is(err, errors.ErrUnsupported)
	if err == nil {
		err = l.finish(ctx)
	}
	return l.undo(ctx, "load", err)
}

// finish follows a COPY that has succeeded.
func (l *loader) finish(ctx context.Context) error {
	switch {
	case l.stageOnly:
		return nil // the end of the transaction releases the savepoint
	case l.stage == "":
		return l.exec(ctx, "RELEASE load")
	case !l.deletes():
		return l.exec(ctx, l.upsertSQL("("+l.latestSQL()+") latest")+"; RELEASE load")
	}
	if err := l.merge(ctx, l); err != nil {
		return err
	}
	return l.exec(ctx, "RELEASE load")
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
	insert := fmt.Sprintf("INSERT INTO %s OVERRIDING SYSTEM VALUE VALUES (%s)", l.into(), strings.Join(values, ", "))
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
	_, err := l.conn.PgConn().CopyFrom(ctx, rows, "COPY "+l.into()+" FROM STDIN (FORMAT binary)")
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
func (s *session) rehearse(ctx context.Context, sh shape) error {
	if err := s.exec(ctx, "SAVEPOINT rehearsal"); err != nil {
		return err
	}
	l := &loader{session: s, shape: sh}
	if err := l.load(ctx, nil); err != nil {
		return s.undo(ctx, "rehearsal", err)
	}
	return s.rollBackTo(ctx, "rehearsal")
}
