package weir

import (
	"context"
	"slices"
	"sync"
)

// EachFunc returns a sink that calls f with each record, at once, from all
// subtasks side by side. Delivery is at least once: after a failure, f gets the
// records since the last checkpoint again. An error fails the task.
func EachFunc[T any](f func(ctx context.Context, v T) error) Sink[T, struct{}] { return eachSink[T](f) }

type eachSink[T any] func(context.Context, T) error

// Nothing is ever prepared, so there is nothing to commit.
func (eachSink[T]) Recover(context.Context, Start, []Txn[struct{}]) error { return nil }
func (eachSink[T]) Commit(context.Context, []Txn[struct{}]) error         { return nil }

func (f eachSink[T]) Open(ctx context.Context, _ Start, _ int) (Writer[T, struct{}], error) {
	return eachWriter[T]{ctx, f}, nil
}

type eachWriter[T any] struct {
	ctx context.Context
	f   eachSink[T]
}

func (w eachWriter[T]) Write(v T) error                           { return w.f(w.ctx, v) }
func (eachWriter[T]) Prepare(TxnID, bool) (struct{}, bool, error) { return struct{}{}, false, nil }
func (eachWriter[T]) Close() error                                { return nil }

// CommitFunc returns a sink that keeps records in the checkpoint, and calls f
// with them, one batch at a time, when that is complete. So f sees only what no
// failure can take back. An error restarts the job, and f gets the batch again.
//
// Within one process, f accepts each batch exactly once. A new process repeats
// the batches of the checkpoint that it resumes, with the same ids and records:
// store the id together with the effect to make that exactly once too.
//
// The records of one checkpoint interval must fit in memory, and in 1 GiB when
// encoded. If f takes longer than an interval over them, the sources wait for it. The
// sink can be used for one call of [To].
func CommitFunc[T any](f func(ctx context.Context, id TxnID, records []T) error) Sink[T, []T] {
	return &commitSink[T]{f: f}
}

type commitSink[T any] struct {
	f func(context.Context, TxnID, []T) error
	// mu guards against a call that an earlier run has left behind.
	mu        sync.Mutex
	delivered map[TxnID]bool
}

func (s *commitSink[T]) Recover(ctx context.Context, _ Start, pending []Txn[[]T]) error {
	return s.Commit(ctx, pending)
}

func (s *commitSink[T]) Commit(ctx context.Context, txns []Txn[[]T]) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	// Only the newest checkpoint is ever committed again.
	if !slices.ContainsFunc(txns, func(t Txn[[]T]) bool { return s.delivered[t.ID] }) {
		s.delivered = map[TxnID]bool{}
	}
	for _, txn := range txns {
		if s.delivered[txn.ID] {
			continue
		}
		if err := s.f(ctx, txn.ID, txn.Value); err != nil {
			return err
		}
		s.delivered[txn.ID] = true
	}
	return nil
}

func (s *commitSink[T]) Open(context.Context, Start, int) (Writer[T, []T], error) {
	return new(commitWriter[T]), nil
}

type commitWriter[T any] struct{ records []T }

func (w *commitWriter[T]) Write(v T) error {
	w.records = append(w.records, v)
	return nil
}

func (w *commitWriter[T]) Prepare(TxnID, bool) ([]T, bool, error) {
	records := w.records
	w.records = nil
	return records, len(records) > 0, nil
}

func (*commitWriter[T]) Close() error { return nil }
