package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/weir/weir"
	"github.com/weir/weir/connector/internal/reuse"
	"github.com/weir/weir/connector/postgres/internal/copytext"
	"github.com/weir/weir/connector/postgres/internal/pgserver"
	"github.com/weir/weir/restart"
)

// bufferBytes is how much a subtask holds before it asks for a checkpoint.
const bufferBytes = 16 << 20

// A Sink writes the struct T as rows of a table. A field goes to the column that its db tag
// names, or else to its name in snake case; the tag "-" leaves it out. The fields of embedded
// structs count as T's own, and nil is NULL.
//
// Names are taken as they are, as if in double quotes. Options change the sink and return
// it. One that is invalid fails the job as it starts.
type Sink[T any] struct {
	target
	layout *copytext.Layout[T]
	err    error // why the sink cannot work
}

// Txn is how a checkpoint stores rows that await their commit. Its fields are not part of
// the API.
type Txn struct {
	// Job and Sink name the marker, which thus stays the same if either is renamed.
	Job, Sink string
	// Columns are those of Rows, whatever has become of T since.
	Columns []string
	// Rows are in COPY's text format.
	Rows []byte
}

// Append adds a row to the table for each record. conn is a connection string, as a URL or
// as keywords and values; the PG* environment variables supply what it leaves out.
func Append[T any](conn, table string) *Sink[T] {
	s := &Sink[T]{target: target{connect: pgserver.Connector(conn), table: table, markers: "weir_commits"}}
	s.layout, s.err = copytext.For[T]()
	if s.err == nil {
		s.columns = s.layout.Columns
	}
	return s
}

// Upsert is like [Append], but a record replaces the row that has its values in the key
// columns. The table needs a primary key or unique index on just those.
func Upsert[T any](conn, table string, key ...string) *Sink[T] {
	s := Append[T](conn, table)
	s.key = slices.Clone(key)
	if len(key) == 0 {
		s.err = errors.New("an upsert needs at least one key column")
	}
	return s
}

// Schema says where all of the sink's tables are. By default the search path does.
func (s *Sink[T]) Schema(name string) *Sink[T] {
	s.schema = &name
	return s
}

// MarkerTable names the table that records what has been committed. It is created if it is
// missing, and any number of sinks can share it. The default is "weir_commits".
func (s *Sink[T]) MarkerTable(name string) *Sink[T] {
	s.markers = name
	return s
}

// RejectTable diverts the rows that the server rejects to the named table, with the reason,
// and commits the rest. It is created if it is missing. Without it such a row ends the job;
// the option can be added then, and applies to the rows that wait in the checkpoint.
func (s *Sink[T]) RejectTable(name string) *Sink[T] {
	s.rejects = &name
	return s
}

func (s *Sink[T]) check() error {
	err := s.err
	if err == nil {
		err = s.validate()
	}
	if err != nil {
		return s.failure(restart.Permanent(err))
	}
	return nil
}

// Recover implements [weir.Sink].
func (s *Sink[T]) Recover(ctx context.Context, start weir.Start, pending []weir.Txn[Txn]) error {
	if err := s.check(); err != nil {
		return err
	}
	return s.withSession(ctx, func(c *session) error { return c.recover(ctx, start, pending) })
}

// RecoverSubtasks implements [weir.SubtaskRecoverer]. Writers leave nothing on the server,
// so it only makes sure that pending has been committed.
func (s *Sink[T]) RecoverSubtasks(ctx context.Context, _ weir.Start, _ []int, pending []weir.Txn[Txn]) error {
	if len(pending) == 0 {
		return nil
	}
	return s.withSession(ctx, func(c *session) error { return c.checkCommitted(ctx, pending) })
}

// Commit implements [weir.Sink].
func (s *Sink[T]) Commit(ctx context.Context, txns []weir.Txn[Txn]) error {
	if err := s.check(); err != nil {
		return err
	}
	return s.withSession(ctx, func(c *session) error { return c.commit(ctx, txns) })
}

// Confirm implements [weir.Confirmer].
func (s *Sink[T]) Confirm(ctx context.Context, last weir.CommitID) error {
	return s.withSession(ctx, func(c *session) error { return c.confirm(ctx, last) })
}

// Open implements [weir.Sink].
func (s *Sink[T]) Open(_ context.Context, start weir.Start, _ int) (weir.Writer[T, Txn], error) {
	if err := s.check(); err != nil {
		return nil, err
	}
	return &writer[T]{sink: s, txn: Txn{Job: start.Job, Sink: start.Sink, Columns: s.columns}}, nil
}

// A writer collects rows in memory, and never talks to the server.
type writer[T any] struct {
	sink *Sink[T]
	txn  Txn
	row  T // spares each record a move to the heap
}

func (w *writer[T]) Write(v T) (err error) {
	// Left to append, a large buffer would grow by a quarter, and be copied five times over.
	if rows := w.txn.Rows; cap(rows)-len(rows) < 1<<10 {
		w.txn.Rows = slices.Grow(rows, max(len(rows), 4<<10))
	}
	w.row = v
	w.txn.Rows, err = w.sink.layout.Append(w.txn.Rows, &w.row)
	if err != nil {
		return w.sink.failure(weir.BadRecord(fmt.Errorf("cannot encode a row: %w", err)))
	}
	return nil
}

func (w *writer[T]) Full() bool { return len(w.txn.Rows) >= bufferBytes }

func (w *writer[T]) Prepare(weir.TxnID, bool) (Txn, bool, error) {
	txn := w.txn
	w.txn.Rows = reuse.Buffer(txn.Rows)
	return txn, len(txn.Rows) > 0, nil
}

func (w *writer[T]) Close() error { return nil }
