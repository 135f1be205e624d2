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
	keys := slices.Concat([]markerKey{own}, ancestorKeys(start), keysToCommit(start.Previous, pending))
	markers, err := s.begin(ctx, holder{own, start.Epoch}, keys)
	if err != nil {
		return err
	}
	if err := s.admit(ctx, start, markers); err != nil {
		return err
	}
	if err := s.rehearse(ctx, s.columns); err != nil {
		return s.explain(err)
	}
	if err := s.rehearseRejects(ctx); err != nil {
		return err
	}
	if err := s.adoptEmptyTable(ctx, markers, start, pending); err != nil {
		return err
	}
	return s.apply(ctx, markers, start.Previous, pending)
}

// admit gives the table to a start, unless that would repeat rows without having been asked to.
func (s *session) admit(ctx context.Context, start weir.Start, markers map[markerKey]marker) error {
	own := markers[markerKey{start.Job, start.Sink, start.Lineage}]
	if own.applied.Compare(start.Resumed) > 0 {
		return restart.Permanent(fmt.Errorf("it has the rows of checkpoint %v, but the job resumes the older %v and would repeat them; "+
			"is the checkpoint folder an old copy?", own.applied, start.Resumed))
	}
	if !own.isNew || len(start.Ancestors) == 0 {
		return s.takeOver(ctx, start.Lineage, start.Lineage, false)
	}
	// The nearest ancestor that has been here has answered for those before it.
	ancestors := ancestorKeys(start)
	nearest := ancestors[max(0, slices.IndexFunc(ancestors, func(key markerKey) bool { return !markers[key].isNew }))]
	if applied := markers[nearest].applied; applied.Compare(start.Resumed) > 0 && !start.Rewound {
		return restart.Permanent(fmt.Errorf("it has the rows of checkpoint %v, but the job is restored from the older %v and would repeat them; "+
			"choose another table and MarkerTable, or go back on purpose with restore --rewind", applied, start.Resumed))
	}
	return s.takeOver(ctx, start.Lineage, nearest.lineage, start.Rewound)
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
	markers, err := s.begin(ctx, holder{keyOf(newest), newest.ID.Checkpoint.Epoch}, keysToCommit(newest.Previous, txns))
	if err != nil {
		return err
	}
	if err := s.checkOwner(ctx, newest.ID.Lineage); err != nil {
		return err
	}
	return s.apply(ctx, markers, newest.Previous, txns)
}

// checkCommitted fails unless txns have been committed. They cannot be applied without those of
// the other subtasks, since a marker stands for all of a checkpoint.
func (s *session) checkCommitted(ctx context.Context, txns []weir.Txn[Txn]) error {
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
func (s *session) apply(ctx context.Context, markers map[markerKey]marker, previous weir.CommitID, txns []weir.Txn[Txn]) error {
	if err := s.verify(markers, previous, txns); err != nil {
		return err
	}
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
