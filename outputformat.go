package weir

import (
	"context"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"
)

// An OutputFormat is the short way to write a [Sink] for a place that can keep a part of
// the output out of sight, such as a temporary file or a staging table. A part holds what
// one subtask writes between two checkpoints; in a staged job, all that it writes.
//
// The names of parts never repeat, and are made of lower-case letters, digits and
// underscores.
type OutputFormat[T any] interface {
	// Create starts a hidden part. Subtasks call it concurrently.
	Create(ctx context.Context, part string) (PartWriter[T], error)
	// Publish makes a closed part visible. For one that is, it does nothing.
	Publish(ctx context.Context, part string) error
	// Hidden lists the parts that are neither published nor deleted.
	Hidden(ctx context.Context) ([]string, error)
	// Delete removes a hidden part.
	Delete(ctx context.Context, part string) error
}

// A PartWriter writes one part of an [OutputFormat].
type PartWriter[T any] interface {
	Write(v T) error
	// Close makes the part durable, and leaves it hidden.
	Close() error
}

// ToFormat is [To] for an [OutputFormat].
func ToFormat[T any](s Stream[T], name string, format OutputFormat[T]) Outlet {
	return To(s, name, formatSink[T]{format})
}

type formatSink[T any] struct{ format OutputFormat[T] }

// partPrefix keeps apart the sinks and the histories that share a place.
func partPrefix(sink, lineage string) string {
	return fmt.Sprintf("part_%08x_%s_", crc32.ChecksumIEEE([]byte(sink)), lineage)
}

func (s formatSink[T]) Recover(ctx context.Context, start Start, pending []Txn[string]) error {
	return s.RecoverSubtasks(ctx, start, nil, pending)
}

func (s formatSink[T]) RecoverSubtasks(ctx context.Context, start Start, subtasks []int, pending []Txn[string]) error {
	if err := s.Commit(ctx, pending); err != nil {
		return err
	}
	hidden, err := s.format.Hidden(ctx)
	for i := 0; err == nil && i < len(hidden); i++ {
		epoch, subtask, ok := parsePart(start, hidden[i])
		if ok && epoch < start.Epoch && (subtasks == nil || slices.Contains(subtasks, subtask)) {
			err = s.format.Delete(ctx, hidden[i])
		}
	}
	return err
}

// parsePart returns the epoch and subtask of a part that the sink's lineage has made. The parts of
// an ancestor get epoch zero, since all that it has left hidden is to be deleted.
func parsePart(start Start, part string) (epoch uint64, subtask int, ok bool) {
	for _, lineage := range append([]string{start.Lineage}, start.Ancestors...) {
		if rest, ours := strings.CutPrefix(part, partPrefix(start.Sink, lineage)); ours {
			_, err := fmt.Sscanf(rest, "%d_%d_", &epoch, &subtask)
			if lineage != start.Lineage {
				epoch = 0
			}
			return epoch, subtask, err == nil
		}
	}
	return 0, 0, false
}

func (s formatSink[T]) Commit(ctx context.Context, txns []Txn[string]) error {
	for _, txn := range txns {
		if err := s.format.Publish(ctx, txn.Value); err != nil {
			return fmt.Errorf("publish %s: %w", txn.Value, err)
		}
	}
	return nil
}

func (s formatSink[T]) Open(ctx context.Context, start Start, subtask int) (Writer[T, string], error) {
	prefix := fmt.Sprintf("%s%d_%d_", partPrefix(start.Sink, start.Lineage), start.Epoch, subtask)
	return &formatWriter[T]{ctx: ctx, format: s.format, prefix: prefix}, nil
}

type formatWriter[T any] struct {
	ctx    context.Context
	format OutputFormat[T]
	prefix string
	parts  int
	// open is the current part. It is nil until a record comes.
	open PartWriter[T]
}

func (w *formatWriter[T]) name() string { return fmt.Sprint(w.prefix, w.parts) }

func (w *formatWriter[T]) Write(v T) error {
	if w.open == nil {
		w.parts++
		part, err := w.format.Create(w.ctx, w.name())
		if err != nil {
			return err
		}
		w.open = part
	}
	return w.open.Write(v)
}

func (w *formatWriter[T]) Prepare(TxnID, bool) (string, bool, error) {
	written := w.open != nil
	return w.name(), written, w.Close()
}

// Close leaves an unprepared part to the next start.
func (w *formatWriter[T]) Close() error {
	part := w.open
	w.open = nil
	if part == nil {
		return nil
	}
	return part.Close()
}
