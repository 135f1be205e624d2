package faults

import (
	"context"
	"maps"
	"slices"
	"sync"
	"testing"

	"github.com/weir/weir"
)

// A row is what every job here writes.
type row struct {
	Kind           string
	Key, At, Value int
}

// A ledger is a transactional sink that outlives jobs, and fails the test if a
// job breaks its side of the contract.
type ledger struct {
	t     *testing.T
	hooks *hooks

	mu        sync.Mutex
	starts    []weir.Start
	staged    map[weir.TxnID][]row
	committed []weir.TxnID
	rows      []row
	recovered int // transactions that were left for Recover to commit
}

func newLedger(t *testing.T, h *hooks) *ledger {
	return &ledger{t: t, hooks: h, staged: map[weir.TxnID][]row{}}
}

func (l *ledger) Recover(_ context.Context, start weir.Start, pending []weir.Txn[int]) error {
	return l.recover(start, nil, pending)
}

// divisible is a ledger whose subtasks can restart one by one.
type divisible struct{ *ledger }

func (l divisible) RecoverSubtasks(_ context.Context, start weir.Start, subtasks []int, pending []weir.Txn[int]) error {
	return l.recover(start, subtasks, pending)
}

func (l *ledger) recover(start weir.Start, subtasks []int, pending []weir.Txn[int]) error {
	if err := l.hooks.pass("recover"); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if n := len(l.starts); n > 0 && start.Epoch <= l.starts[n-1].Epoch {
		l.t.Errorf("epoch %d starts after epoch %d", start.Epoch, l.starts[n-1].Epoch)
	}
	l.starts = append(l.starts, start)
	for _, id := range l.committed {
		if id.Lineage == start.Lineage && id.Checkpoint.Compare(start.Resumed) > 0 {
			l.t.Errorf("the job resumes %v, but has committed %v", start.Resumed, id)
		}
	}
	for _, txn := range pending {
		if !slices.Contains(l.committed, txn.ID) {
			l.publish(txn)
			l.recovered++
		}
	}
	maps.DeleteFunc(l.staged, func(id weir.TxnID, _ []row) bool {
		return (id.Lineage == start.Lineage || slices.Contains(start.Ancestors, id.Lineage)) && (subtasks == nil || slices.Contains(subtasks, id.Subtask))
	})
	return nil
}

// Commit can fail before, between and after its transactions.
func (l *ledger) Commit(_ context.Context, txns []weir.Txn[int]) error {
	for _, txn := range txns {
		if err := l.hooks.pass("commit"); err != nil {
			return err
		}
		l.mu.Lock()
		l.publish(txn)
		l.mu.Unlock()
	}
	return l.hooks.pass("committed")
}

func (l *ledger) publish(txn weir.Txn[int]) {
	rows, ok := l.staged[txn.ID]
	if !ok || len(rows) != txn.Value {
		l.t.Errorf("%v is committed with %d rows, but %d are staged", txn.ID, txn.Value, len(rows))
	}
	if n := len(l.committed); n > 0 && txn.ID.Checkpoint.Compare(l.committed[n-1].Checkpoint) < 0 {
		l.t.Errorf("%v is committed after %v", txn.ID, l.committed[n-1])
	}
	delete(l.staged, txn.ID)
	l.committed, l.rows = append(l.committed, txn.ID), append(l.rows, rows...)
}

// visible returns the committed rows.
func (l *ledger) visible() []row {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.rows)
}

// unsettled returns the number of prepared transactions that are not committed.
func (l *ledger) unsettled() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.staged)
}

func (l *ledger) Open(context.Context, weir.Start, int) (weir.Writer[row, int], error) {
	if err := l.hooks.pass("open writer"); err != nil {
		return nil, err
	}
	l.hooks.open.Add(1)
	return &ledgerWriter{ledger: l}, nil
}

type ledgerWriter struct {
	*ledger
	buffer []row
	ended  bool
}

func (w *ledgerWriter) Write(r row) error {
	if w.ended {
		w.t.Errorf("%v is written after the last transaction", r)
	}
	w.buffer = append(w.buffer, r)
	return w.hooks.pass("write")
}

func (w *ledgerWriter) Prepare(id weir.TxnID, last bool) (rows int, ok bool, err error) {
	rows, w.ended = len(w.buffer), last
	if rows > 0 {
		w.mu.Lock()
		if w.staged[id] != nil || slices.Contains(w.committed, id) {
			w.t.Errorf("%v is prepared twice", id)
		}
		w.staged[id], w.buffer = w.buffer, nil
		w.mu.Unlock()
	}
	return rows, rows > 0, w.hooks.pass("prepare")
}

func (w *ledgerWriter) Close() error {
	w.hooks.open.Add(-1)
	return nil
}
