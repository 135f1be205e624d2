package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/weir/weir"
	"github.com/weir/weir/restart"
)

// recover checks that a start can write here, and commits pending. A refusal changes no row.
func (s *session) recover(ctx context.Context, start weir.Start, pending []weir.Txn[Txn]) error {
	if err := s.ensureTable(ctx, s.markers, markerColumns); err != nil {
		return err
	}
	if s.rejects != nil {
		if err := s.ensureTable(ctx, *s.rejects, rejectColumns); err != nil {
			return err
		}
	}
	own := markerKey{start.Job, start.Sink, start.Lineage}
	keys := []markerKey{own}
	for _, lineage := range start.Ancestors {
		keys = append(keys, markerKey{start.Job, start.Sink, lineage})
	}
	markers, err := s.begin(ctx, holder{own, start.Epoch}, append(keys, keysOf(pending)...))
	if err != nil {
		return err
	}
	if err := admit(start, markers); err != nil {
		return restart.Permanent(err)
	}
	if err := s.rehearse(ctx, s.columns); err != nil {
		return s.explain(err)
	}
	if err := s.rehearseRejects(ctx); err != nil {
		return err
	}
	return s.apply(ctx, markers, pending)
}

// admit returns why a start would repeat rows without having been asked to, or nil.
func admit(start weir.Start, markers map[markerKey]marker) error {
	own := markers[markerKey{start.Job, start.Sink, start.Lineage}]
	if own.applied.Compare(start.Resumed) > 0 {
		return fmt.Errorf("it has the rows of checkpoint %v, but the job resumes the older %v and would repeat them; "+
			"is the checkpoint folder an old copy?", own.applied, start.Resumed)
	}
	if !own.isNew || start.Rewound {
		return nil
	}
	// The nearest ancestor that wrote here has answered for those before it.
	for _, lineage := range start.Ancestors {
		if m := markers[markerKey{start.Job, start.Sink, lineage}]; m.applied.Compare(start.Resumed) > 0 {
			return fmt.Errorf("it has the rows of checkpoint %v, but the job is restored from the older %v and would repeat them; "+
				"choose another table and MarkerTable, or go back on purpose with restore --rewind", m.applied, start.Resumed)
		} else if !m.isNew {
			break
		}
	}
	return nil
}

// explain adds advice to the error of a rehearsal.
func (s *session) explain(err error) error {
	switch {
	case hasCode(err, undefinedTable) && strings.Contains(s.table, "."):
		return fmt.Errorf("%w; a schema is given with the option Schema", err)
	case hasCode(err, undefinedColumn):
		return fmt.Errorf("%w; add the column, or give the field a db tag", err)
	case hasCode(err, noMatchingIndex):
		return fmt.Errorf("an upsert needs a primary key or unique index on (%s): %w", quote(s.key...), err)
	}
	return err
}

// ensureTable looks before it creates, since even IF NOT EXISTS takes the right to do so.
func (s *session) ensureTable(ctx context.Context, table, columns string) error {
	name := s.qualified(table)
	exists := func() (yes bool, err error) {
		err = s.conn.QueryRow(ctx, "SELECT to_regclass($1) IS NOT NULL", name).Scan(&yes)
		return yes, err
	}
	if yes, err := exists(); yes || err != nil {
		return err
	}
	create := fmt.Sprintf("CREATE TABLE %s (%s)", name, columns)
	err := s.exec(ctx, create)
	if err == nil {
		return nil
	}
	if yes, _ := exists(); yes {
		return nil // another sink was faster
	}
	return fmt.Errorf("%s: %w", create, err)
}

func (s *session) commit(ctx context.Context, txns []weir.Txn[Txn]) error {
	newest := slices.MaxFunc(txns, byAge)
	markers, err := s.begin(ctx, holder{keyOf(newest), newest.ID.Checkpoint.Epoch}, keysOf(txns))
	if err != nil {
		return err
	}
	return s.apply(ctx, markers, txns)
}

// confirm fails unless txns have been committed. They cannot be applied without those of
// the other subtasks, since a marker stands for all of a checkpoint.
func (s *session) confirm(ctx context.Context, txns []weir.Txn[Txn]) error {
	newest := slices.MaxFunc(txns, byAge)
	applied, err := s.readMarker(ctx, keyOf(newest), "")
	if err == nil && applied.Compare(newest.ID.Checkpoint) < 0 {
		return errors.New("the last checkpoint has not been committed, so all subtasks must restart")
	}
	return err
}

func byAge(a, b weir.Txn[Txn]) int {
	return cmp.Or(a.ID.Checkpoint.Compare(b.ID.Checkpoint), cmp.Compare(a.ID.Subtask, b.ID.Subtask))
}

// apply loads the transactions that are newer than their markers, and commits. If the answer
// to that is lost, the job restarts, and the markers tell how it ended.
func (s *session) apply(ctx context.Context, markers map[markerKey]marker, txns []weir.Txn[Txn]) error {
	txns = slices.DeleteFunc(slices.SortedFunc(slices.Values(txns), byAge), func(txn weir.Txn[Txn]) bool {
		return txn.ID.Checkpoint.Compare(markers[keyOf(txn)].applied) <= 0
	})
	var l *loader
	moved := map[markerKey]weir.TxnID{}
	for _, txn := range txns {
		if l == nil || !slices.Equal(l.columns, txn.Value.Columns) {
			l = s.newLoader(txn.Value.Columns)
		}
		if err := s.loadOrReject(ctx, l, txn.Value); err != nil {
			return err
		}
		moved[keyOf(txn)] = txn.ID
	}
	for key, id := range moved {
		if err := s.moveMarker(ctx, key, id.Checkpoint); err != nil {
			return err
		}
	}
	return s.exec(ctx, "COMMIT")
}
