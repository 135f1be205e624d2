package postgres

import (
	"context"
	"fmt"
	"slices"

	"github.com/weir/weir"
	"github.com/weir/weir/connector/internal/reuse"
	"github.com/weir/weir/restart"
)

// Keep adds a sink that keeps tables of one database equal to tables of the job. All that a
// checkpoint changes in them is committed in one transaction. They must be empty when the job
// first starts, and nothing else may add or delete their rows.
//
// name is the sink's identity in checkpoints. Each view also has an operator, name/table, whose
// state is the key of each row. conn is as for [Append].
func Keep(name, conn string, view TableView, more ...TableView) *Views {
	v := &Views{sink: &viewSink{newTarget(conn)}}
	for _, view := range slices.Concat([]TableView{view}, more) {
		v.sink.views = append(v.sink.views, view.shape)
		v.changes = append(v.changes, view.changes(name+"/"+view.table))
	}
	v.Outlet = weir.To(v.changes[0].Union(v.changes[1:]...), name, v.sink)
	return v
}

// Views is a sink that [Keep] has added to a job. Its options change it and return it.
type Views struct {
	weir.Outlet
	sink    *viewSink
	changes []weir.Stream[viewChange]
}

// Schema is as [Sink.Schema].
func (v *Views) Schema(name string) *Views {
	v.sink.schema = &name
	return v
}

// MarkerTable is as [Sink.MarkerTable].
func (v *Views) MarkerTable(name string) *Views {
	v.sink.markers = name
	return v
}

// Formerly gives names that the sink has had, and with it the operators of its views.
func (v *Views) Formerly(names ...string) *Views {
	v.Outlet.Formerly(names...)
	for i, changes := range v.changes {
		for _, name := range names {
			changes.Formerly(name + "/" + v.sink.views[i].table)
		}
	}
	return v
}

// A viewSink is the [weir.Sink] of [Views]. It commits as a [Sink] does.
type viewSink struct{ target }

// A viewTxn is the part of a [Txn] that is for one view.
type viewTxn struct {
	Table        string
	Columns, Key []string
	// Rows are in COPY's text format, and Tenures has that of each.
	Rows    []byte
	Tenures []tenureID
}

func (s *viewSink) Partitioner() func(viewChange, int) int {
	return func(c viewChange, n int) int { return int(c.Tenure[0] % uint64(n)) }
}

func (s *viewSink) KeepConnections() (release func()) { return s.keeper.keep() }

func (s *viewSink) Recover(ctx context.Context, start weir.Start, pending []weir.Txn[Txn]) error {
	if err := s.validate(); err != nil {
		return s.failure(restart.Permanent(err))
	}
	return s.withSession(ctx, func(c *session) error { return c.recover(ctx, start, pending) })
}

func (s *viewSink) Commit(ctx context.Context, txns []weir.Txn[Txn]) error {
	return s.withSession(ctx, func(c *session) error { return c.commit(ctx, txns) })
}

func (s *viewSink) Confirm(ctx context.Context, last weir.CommitID) error {
	return s.withSession(ctx, func(c *session) error { return c.confirm(ctx, last) })
}

func (s *viewSink) Open(_ context.Context, start weir.Start, _ int) (weir.Writer[viewChange, Txn], error) {
	w := &viewWriter{sink: s, txn: Txn{Job: start.Job, Sink: start.Sink}}
	for _, sh := range s.views {
		w.txn.Views = append(w.txn.Views, viewTxn{Table: sh.table, Columns: sh.columns, Key: sh.key})
	}
	return w, nil
}

// A viewWriter collects lines in memory.
type viewWriter struct {
	sink  *viewSink
	txn   Txn
	bytes int
}

func (w *viewWriter) Write(c viewChange) error {
	if c.Error != "" {
		return weir.BadRecord(fmt.Errorf("table %s: cannot encode a row: %s", w.sink.qualified(c.Table), c.Error))
	}
	view := &w.txn.Views[slices.IndexFunc(w.sink.views, func(sh shape) bool { return sh.table == c.Table })]
	view.Rows = append(withRoom(view.Rows), c.Row...)
	view.Tenures = append(view.Tenures, c.Tenure)
	w.bytes += len(c.Row) + 8*len(c.Tenure)
	return nil
}

func (w *viewWriter) Full() bool { return w.bytes >= bufferBytes }

func (w *viewWriter) Prepare(weir.TxnID, bool) (Txn, bool, error) {
	txn, ok := w.txn, w.bytes > 0
	w.txn.Views = slices.Clone(txn.Views)
	for i := range w.txn.Views {
		view := &w.txn.Views[i]
		view.Rows = reuse.Buffer(view.Rows)
		view.Tenures = nil
	}
	w.bytes = 0
	return txn, ok, nil
}

func (w *viewWriter) Close() error { return nil }
