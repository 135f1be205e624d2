package main

import (
	"context"
	"time"

	"github.com/weir/weir"
)

// checksums is a sink that counts rows and sums their hashes, exactly once.
type checksums[T any] struct {
	committer
	hash func(T) uint64
}

// A committer adds the totals of each transaction to the probe's, once.
type committer struct {
	*probe
	committed map[weir.TxnID]bool
}

func newCommitter(p *probe) committer { return committer{p, map[weir.TxnID]bool{}} }

func checksum[T any](rows weir.Stream[T], p *probe, hash func(T) uint64) {
	weir.To(rows, "checksum", checksums[T]{newCommitter(p), hash})
}

type totals struct{ Rows, Sum uint64 }

func (s committer) Recover(ctx context.Context, _ weir.Start, pending []weir.Txn[totals]) error {
	return s.Commit(ctx, pending)
}

func (s committer) Commit(_ context.Context, txns []weir.Txn[totals]) error {
	for _, txn := range txns {
		if !s.committed[txn.ID] {
			s.committed[txn.ID] = true
			s.rows = s.rows + txn.Value.Rows
			s.checksum = s.checksum + txn.Value.Sum
			if s.onCommit != nil {
				s.onCommit(txn.ID.Subtask, txn.Value.Rows)
			}
		}
	}
	return nil
}

func (s checksums[T]) Open(_ context.Context, _ weir.Start, subtask int) (weir.Writer[T, totals], error) {
	w := &checksumWriter[T]{probe: s.probe, hash: s.hash}
	if s.onOpen != nil {
		return hookedWriter[T]{w, s.onOpen(subtask)}, nil
	}
	return w, nil
}

type checksumWriter[T any] struct {
	probe *probe
	hash  func(T) uint64
	open  totals
	_     [64]byte // keeps the subtasks' writers on separate cache lines
}

func (w *checksumWriter[T]) Write(row T) error {
	w.open.Rows++
	w.open.Sum += w.hash(row)
	return nil
}

func (w *checksumWriter[T]) Prepare(weir.TxnID, bool) (totals, bool, error) {
	txn := w.open
	w.open = (totals{})
	changed := txn != totals{}
	if changed {
		w.probe.mu.Lock()
		w.probe.lastRow = time.Now()
		w.probe.mu.Unlock()
	}
	return txn, changed, nil
}

func (*checksumWriter[T]) Close() error { return nil }

// A hookedWriter lets a scenario watch, slow or fail the sink.
type hookedWriter[T any] struct {
	*checksumWriter[T]
	onRow func() error
}

func (w hookedWriter[T]) Write(row T) error {
	if err := w.onRow(); err != nil {
		return err
	}
	return w.checksumWriter.Write(row)
}
