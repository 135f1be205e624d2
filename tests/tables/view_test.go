package tables

import (
	"context"
	"fmt"
	"maps"
	"sync"

	"github.com/weir/weir"
	"github.com/weir/weir/table"
)

// A write is a change to the result, or else says how many transactions have gone into the query.
type write struct {
	Change       table.Change[int64, row]
	Transactions int
}

// A view is a sink that compares its rows with the right ones after each commit. It outlives crashes.
type view struct {
	// answers has the right rows after each number of transactions.
	answers []map[int64]row

	mu           sync.Mutex
	applied      map[weir.TxnID]bool
	rows         map[int64]row
	transactions int
	// checked has the numbers of transactions after which the view has been looked at.
	checked map[int]bool
	faults  []string
}

func newView(answers []map[int64]row) *view {
	return &view{answers: answers, applied: map[weir.TxnID]bool{}, rows: map[int64]row{}, checked: map[int]bool{}}
}

func (v *view) Recover(ctx context.Context, _ weir.Start, pending []weir.Txn[[]write]) error {
	return v.Commit(ctx, pending)
}

func (v *view) Commit(_ context.Context, txns []weir.Txn[[]write]) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, txn := range txns {
		if !v.applied[txn.ID] {
			v.apply(txn.Value)
		}
		v.applied[txn.ID] = true
	}
	v.checked[v.transactions] = true
	if want := v.answers[v.transactions]; !maps.Equal(v.rows, want) {
		v.faults = append(v.faults, fmt.Sprintf("after %d transactions the rows are %v, want %v", v.transactions, v.rows, want))
	}
	return nil
}

func (v *view) apply(writes []write) {
	for _, w := range writes {
		c := w.Change
		switch {
		case w.Transactions > 0:
			v.transactions = w.Transactions
		case !c.Deleted:
			v.rows[c.Key] = c.Row
		case v.rows[c.Key] != c.Row:
			v.faults = append(v.faults, fmt.Sprintf("%v deletes the row %v", c, v.rows[c.Key]))
		default:
			delete(v.rows, c.Key)
		}
	}
}

// outcome is the same for every run without a fault.
func (v *view) outcome() []string {
	v.mu.Lock()
	defer v.mu.Unlock()
	return append(v.faults, fmt.Sprint(v.transactions, " transactions"))
}

func (*view) Open(context.Context, weir.Start, int) (weir.Writer[write, []write], error) {
	return new(viewWriter), nil
}

type viewWriter struct{ writes []write }

func (w *viewWriter) Write(v write) error {
	w.writes = append(w.writes, v)
	return nil
}

func (w *viewWriter) Prepare(weir.TxnID, bool) ([]write, bool, error) {
	writes := w.writes
	w.writes = nil
	return writes, len(writes) > 0, nil
}

func (*viewWriter) Close() error { return nil }
