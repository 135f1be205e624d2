package postgres

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/weir/weir"
	"github.com/weir/weir/connector/internal/reuse"
	"github.com/weir/weir/connector/postgres/internal/copytext"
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
	// keyLayout has only the key columns. deleted is nil unless the sink deletes.
	keyLayout *copytext.Layout[T]
	deleted   func(T) bool
	err       error // why the sink cannot work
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
	// Views take the place of Columns and Rows in a transaction of [Keep].
	Views []viewTxn
}

// Append adds a row to the table for each record. conn is a connection string, as a URL or
// as keywords and values; the PG* environment variables supply what it leaves out.
func Append[T any](conn, table string) *Sink[T] {
	s := &Sink[T]{target: newTarget(conn)}
	s.table = table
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

// DeleteIf makes an [Upsert] delete the row with a record's key if deleted is true of the record,
// whose other fields are then ignored. The last record for a key wins. So that there is a last
// one, the sink partitions its input by the key columns; set the option before [weir.To].
func (s *Sink[T]) DeleteIf(deleted func(T) bool) *Sink[T] {
	switch {
	case s.err != nil:
	case len(s.key) == 0:
		s.err = errors.New("DeleteIf needs a key to delete by; use Upsert")
	case deleted == nil:
		s.err = errors.New("DeleteIf needs a function")
	default:
		s.deleted = deleted
		s.columns = withChange(s.layout.Columns)
		s.keyLayout = s.layout.Only(s.key)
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

// NeedsOrder implements [weir.OrderedSink].
func (s *Sink[T]) NeedsOrder() bool { return len(s.key) > 0 }

// Partitioner implements [weir.KeyedSink].
func (s *Sink[T]) Partitioner() func(v T, n int) int {
	if s.deleted == nil || s.check() != nil {
		return nil
	}
	return func(v T, n int) int {
		key, _ := s.keyLayout.Append(nil, &v) // the writer reports a key that cannot be encoded
		return int(crc32.ChecksumIEEE(key)>>1) % n
	}
}

// KeepConnections implements [weir.ConnectionKeeper].
func (s *Sink[T]) KeepConnections() (release func()) { return s.keeper.keep() }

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
	w.row = v
	w.txn.Rows, err = w.sink.appendLine(withRoom(w.txn.Rows), &w.row)
	if err != nil {
		return w.sink.failure(weir.BadRecord(fmt.Errorf("cannot encode a row: %w", err)))
	}
	return nil
}

// withRoom doubles a buffer that is nearly full. Left to append, a large one would grow by a
// quarter, and be copied five times over.
func withRoom(lines []byte) []byte {
	if cap(lines)-len(lines) < 1<<10 {
		return slices.Grow(lines, max(len(lines), 4<<10))
	}
	return lines
}

// appendLine adds a record's line to dst. After an error it returns dst as it was.
func (s *Sink[T]) appendLine(dst []byte, row *T) ([]byte, error) {
	if s.deleted != nil && s.deleted(*row) {
		key, err := s.keyLayout.Append(nil, row)
		if err != nil {
			return dst, err
		}
		return endWith(s.layout.Widen(dst, key, s.key), deletion), nil
	}
	dst, err := s.layout.Append(dst, row)
	if s.deleted != nil && err == nil {
		dst = endWith(dst, update)
	}
	return dst, err
}

func (w *writer[T]) Full() bool { return len(w.txn.Rows) >= bufferBytes }

func (w *writer[T]) Prepare(weir.TxnID, bool) (Txn, bool, error) {
	txn := w.txn
	w.txn.Rows = reuse.Buffer(txn.Rows)
	return txn, len(txn.Rows) > 0, nil
}

func (w *writer[T]) Close() error { return nil }
