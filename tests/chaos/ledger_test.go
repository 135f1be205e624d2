package chaos

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/checkpoint"
)

// A ledger is a transactional sink that notes where a job breaks its side of the contract.
type ledger struct {
	durable func() (checkpoint.ID, error)
	// disturb is called before each transaction is published.
	disturb func() error
	buffers bool
	calls   atomic.Int64 // commits and recoveries that are under way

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

// A receipt describes a transaction in the checkpoint. Only a ledger that buffers adds the records.
type receipt struct {
	Count   int
	Records []byte
}

func (l *ledger) receiptOf(records []record) receipt {
	r := receipt{Count: len(records)}
	if l.buffers {
		r.Records = fmt.Append(nil, records)
	}
	return r
}

func (r receipt) equal(other receipt) bool {
	return r.Count == other.Count && bytes.Equal(r.Records, other.Records)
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

func (l *ledger) Recover(_ context.Context, start weir.Start, pending []weir.Txn[receipt]) error {
	return l.recover(start, pending, func(int) bool { return true })
}

// A regionalLedger lets its subtasks restart one by one.
type regionalLedger struct{ *ledger }

func (l regionalLedger) RecoverSubtasks(_ context.Context, start weir.Start, subtasks []int, pending []weir.Txn[receipt]) error {
	return l.recover(start, pending, func(subtask int) bool { return slices.Contains(subtasks, subtask) })
}

func (l *ledger) recover(start weir.Start, pending []weir.Txn[receipt], restarts func(subtask int) bool) error {
	defer l.enter()()
	if start.Epoch <= l.epoch {
		l.flag("epoch %d recovers after epoch %d", start.Epoch, l.epoch)
	}
	l.epoch = start.Epoch
	for _, p := range pending {
		if !restarts(p.ID.Subtask) {
			l.flag("%v is recovered, although its subtask goes on", p.ID)
		}
	}
	if err := l.commit(pending); err != nil {
		return err
	}
	for id, t := range l.txns {
		switch {
		case !restarts(id.Subtask):
		case t.fate == prepared:
			t.fate = discarded
		case t.fate == committed && id.Checkpoint.Compare(start.Resumed) > 0:
			l.flag("the job resumes %v, but has committed %v", start.Resumed, id)
		}
	}
	return nil
}

// enter begins a commit or a recovery, and locks the ledger until leave is called. It takes
// a while, in which another call would show. A buffering ledger takes so long that the sources wait.
func (l *ledger) enter() (leave func()) {
	overlaps := l.calls.Add(1) > 1
	if l.buffers {
		time.Sleep(2 * time.Millisecond)
	} else {
		time.Sleep(100 * time.Microsecond)
	}
	l.mu.Lock()
	if overlaps {
		l.flag("two commits or recoveries overlap")
	}
	return func() {
		l.calls.Add(-1)
		l.mu.Unlock()
	}
}

func (l *ledger) Commit(_ context.Context, txns []weir.Txn[receipt]) error {
	defer l.enter()()
	if len(txns) == 0 {
		l.flag("a commit has no transactions")
	}
	return l.commit(txns)
}

// An earlyCommitter lets a ledger begin its commits before their checkpoints are complete.
type earlyCommitter struct{ of *ledger }

func (e earlyCommitter) CommitEarly(ctx context.Context, txns []weir.Txn[receipt], complete func() error) error {
	if err := complete(); err != nil {
		return err
	}
	return e.of.Commit(ctx, txns)
}

// sink returns the ledger with the optional methods that an outlet asks for.
func (l *ledger) sink(o outlet) weir.Sink[record, receipt] {
	switch {
	case o.regional && o.early:
		return struct {
			regionalLedger
			earlyCommitter
		}{regionalLedger{l}, earlyCommitter{l}}
	case o.regional:
		return regionalLedger{l}
	case o.early:
		return struct {
			*ledger
			earlyCommitter
		}{l, earlyCommitter{l}}
	default:
		return l
	}
}

func (l *ledger) commit(txns []weir.Txn[receipt]) error {
	if len(txns) == 0 {
		return nil
	}
	durable, err := l.durable()
	if err != nil {
		l.flag("a power cut during a commit would leave: %w", err)
	}
	for i, x := range txns {
		if err := l.disturb(); err != nil {
			return err
		}
		if i > 0 && x.ID.Checkpoint.Compare(txns[i-1].ID.Checkpoint) < 0 {
			l.flag("%v is committed after %v", x.ID, txns[i-1].ID)
		}
		switch t := l.txns[x.ID]; {
		case t == nil || !l.receiptOf(t.records).equal(x.Value):
			l.flag("%v is committed, but was never prepared", x.ID)
		case t.fate == discarded:
			l.flag("%v is committed, but was discarded", x.ID)
		case x.ID.Checkpoint.Compare(durable) > 0:
			l.flag("%v is committed, but the newest durable checkpoint is %v", x.ID, durable)
		case t.fate == prepared:
			t.fate, l.committed = committed, append(l.committed, t.records...)
		}
	}
	return nil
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

func (l *ledger) Open(_ context.Context, _ weir.Start, subtask int) (weir.Writer[record, receipt], error) {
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

func (w *writer) Prepare(id weir.TxnID, _ bool) (r receipt, ok bool, _ error) {
	if len(w.buffer) == 0 {
		return r, false, nil
	}
	r = w.receiptOf(w.buffer)
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.txns[id] != nil {
		w.flag("%v is prepared twice", id)
	}
	if id.Subtask != w.subtask {
		w.flag("%v is prepared by subtask %d", id, w.subtask)
	}
	w.txns[id], w.buffer = &txn{w.buffer, prepared}, nil
	return r, true, nil
}

func (w *writer) Close() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.writers--
	return nil
}
