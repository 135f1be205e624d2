package chaos

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/weir/weir"
	"github.com/weir/weir/checkpoint"
)

// A ledger is a transactional sink that notes where a job breaks its side of the contract.
type ledger struct {
	durable func() (checkpoint.ID, error)
	buffers bool

	mu         sync.Mutex
	txns       map[weir.TxnID]*txn
	committed  []record
	writers    int    // that are open
	epoch      uint64 // of the latest recovery
	violations []error
}

type txn struct {
	records []record
	fate    fate
}

type fate string

const (
	prepared  fate = "prepared"
	committed fate = "committed"
	discarded fate = "discarded"
)

func (l *ledger) flag(format string, args ...any) {
	l.violations = append(l.violations, fmt.Errorf(format, args...))
}

func (l *ledger) Recover(_ context.Context, start weir.Start, pending []weir.Txn[int]) error {
	l.recover(start, pending, func(int) bool { return true })
	return nil
}

// A regionalLedger lets its subtasks restart one by one.
type regionalLedger struct{ *ledger }

func (l regionalLedger) RecoverSubtasks(_ context.Context, start weir.Start, subtasks []int, pending []weir.Txn[int]) error {
	l.recover(start, pending, func(subtask int) bool { return slices.Contains(subtasks, subtask) })
	return nil
}

func (l *ledger) recover(start weir.Start, pending []weir.Txn[int], restarts func(subtask int) bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if start.Epoch <= l.epoch {
		l.flag("epoch %d recovers after epoch %d", start.Epoch, l.epoch)
	}
	l.epoch = start.Epoch
	for _, p := range pending {
		if !restarts(p.ID.Subtask) {
			l.flag("%v is recovered, although its subtask goes on", p.ID)
		}
	}
	l.commit(pending)
	for id, t := range l.txns {
		switch {
		case !restarts(id.Subtask):
		case t.fate == prepared:
			t.fate = discarded
		case t.fate == committed && id.Checkpoint.Compare(start.Resumed) > 0:
			l.flag("the job resumes %v, but has committed %v", start.Resumed, id)
		}
	}
}

func (l *ledger) Commit(_ context.Context, txns []weir.Txn[int]) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(txns) == 0 {
		l.flag("a commit has no transactions")
	}
	l.commit(txns)
	return nil
}

func (l *ledger) commit(txns []weir.Txn[int]) {
	if len(txns) == 0 {
		return
	}
	durable, err := l.durable()
	if err != nil {
		l.flag("a power cut during a commit would leave: %w", err)
	}
	for i, x := range txns {
		if i > 0 && x.ID.Checkpoint.Compare(txns[i-1].ID.Checkpoint) < 0 {
			l.flag("%v is committed after %v", x.ID, txns[i-1].ID)
		}
		switch t := l.txns[x.ID]; {
		case t == nil || len(t.records) != x.Value:
			l.flag("%v is committed, but was never prepared", x.ID)
		case t.fate == discarded:
			l.flag("%v is committed, but was discarded", x.ID)
		case x.ID.Checkpoint.Compare(durable) > 0:
			l.flag("%v is committed, but the newest durable checkpoint is %v", x.ID, durable)
		case t.fate == prepared:
			t.fate, l.committed = committed, append(l.committed, t.records...)
		}
	}
}

// verdict returns the first violation, or what an ended job has left unsettled.
func (l *ledger) verdict() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.violations) > 0 {
		return l.violations[0]
	}
	for id, t := range l.txns {
		if t.fate == prepared {
			return fmt.Errorf("%v is neither committed nor discarded", id)
		}
	}
	if l.writers != 0 {
		return fmt.Errorf("%d writers are still open", l.writers)
	}
	return nil
}

func (l *ledger) Open(_ context.Context, _ weir.Start, subtask int) (weir.Writer[record, int], error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.writers++
	return &writer{ledger: l, subtask: subtask}, nil
}

type writer struct {
	*ledger
	subtask int
	buffer  []record
}

func (w *writer) Write(r record) error {
	w.buffer = append(w.buffer, r)
	return nil
}

func (w *writer) Full() bool { return w.buffers && len(w.buffer) >= 8 }

func (w *writer) Prepare(id weir.TxnID, _ bool) (records int, ok bool, _ error) {
	if records = len(w.buffer); records == 0 {
		return 0, false, nil
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.txns[id] != nil {
		w.flag("%v is prepared twice", id)
	}
	if id.Subtask != w.subtask {
		w.flag("%v is prepared by subtask %d", id, w.subtask)
	}
	w.txns[id], w.buffer = &txn{w.buffer, prepared}, nil
	return records, true, nil
}

func (w *writer) Close() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.writers--
	return nil
}
