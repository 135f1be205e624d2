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
	keys := slices.Concat([]markerKey{own}, ancestorKeys(start), keysToCommit(start.Previous, pending), s.claimKeys())
	markers, err := s.begin(ctx, holder{own, start.Epoch}, keys)
	if err != nil {
		return err
	}
	if err := s.admit(ctx, start, markers); err != nil {
		return err
	}
	for _, sh := range s.shapes() {
		if err := s.rehearse(ctx, sh); err != nil {
			return s.explain(sh, err)
		}
		if err := s.checkKeyIsImmediate(ctx, sh); err != nil {
			return err
		}
	}
	if err := s.rehearseRejects(ctx); err != nil {
		return err
	}
	if s.hasViews() {
		err = s.claimViews(ctx, markers, start, pending)
	} else {
		err = s.adoptEmptyTable(ctx, markers, start, pending)
	}
	if err != nil {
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
	// A repeat would not take back what a view has gained since.
	mayRepeat := start.Rewound && !s.hasViews()
	if applied := markers[nearest].applied; applied.Compare(start.Resumed) > 0 && !mayRepeat {
		return restart.Permanent(fmt.Errorf("it has the rows of checkpoint %v, but the job is restored from the older %v and would repeat them; %s",
			applied, start.Resumed, s.advise("choose another table and MarkerTable, or go back on purpose with restore --rewind")))
	}
	return s.takeOver(ctx, start.Lineage, nearest.lineage, mayRepeat)
}

// explain adds advice to the error of a rehearsal.
func (s *session) explain(sh shape, err error) error {
	table := s.qualified(sh.table)
	switch {
	case hasCode(err, undefinedTable) && strings.Contains(sh.table, "."):
		return fmt.Errorf("%w; a schema is given with the option Schema", err)
	case hasCode(err, undefinedTable):
		return fmt.Errorf("%w; create it with the columns (%s)", err, quote(sh.rowColumns()...))
	case hasCode(err, undefinedColumn):
		return fmt.Errorf("%w; add the column to %s, or give the field a db tag", err, table)
	case hasCode(err, noMatchingIndex):
		return fmt.Errorf("an upsert into %s needs a primary key or unique index on (%s): %w", table, quote(sh.key...), err)
	case hasCode(err, noRight) && sh.deletes():
		return fmt.Errorf("%w; grant the user SELECT, INSERT, UPDATE and DELETE on %s, and TEMPORARY on the database", err, table)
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
	keys := slices.Concat(keysToCommit(newest.Previous, txns), s.claimKeys())
	markers, err := s.begin(ctx, holder{keyOf(newest), newest.ID.Checkpoint.Epoch}, keys)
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
	applied, err := s.readMarker(ctx, keyOf(newest))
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
	if err := s.followClaims(ctx, markers, previous, txns); err != nil {
		return err
	}
	txns = slices.DeleteFunc(slices.SortedFunc(slices.Values(txns), byAge), func(txn weir.Txn[Txn]) bool {
		return txn.ID.Checkpoint.Compare(markers[keyOf(txn)].applied) <= 0
	})
	if err := s.loadRows(ctx, txns); err != nil {
		return err
	}
	if err := s.loadViews(ctx, txns); err != nil {
		return err
	}
	moved := map[markerKey]weir.TxnID{}
	for _, txn := range txns {
		moved[keyOf(txn)] = txn.ID
	}
	for key, id := range moved {
		if err := s.moveMarker(ctx, key, id.Checkpoint); err != nil {
			return err
		}
	}
	return s.exec(ctx, "COMMIT")
}

// loadRows loads the rows of a sink with one table. Those of an upsert are merged together,
// so that the table's constraints meet only the last for each key.
func (s *session) loadRows(ctx context.Context, txns []weir.Txn[Txn]) error {
	var l *loader
	for len(txns) > 0 {
		batch := txns[0].Value
		if s.hasViews() != (len(batch.Views) > 0) {
			return restart.Permanent(errors.New("the checkpoint holds rows of another kind of sink with this name; give the sink a new name"))
		}
		parts := [][]byte{batch.Rows}
		for _, next := range txns[1:] {
			if len(s.key) == 0 || keyOf(next) != keyOf(txns[0]) || !slices.Equal(next.Value.Columns, batch.Columns) {
				break
			}
			parts = append(parts, next.Value.Rows)
		}
		txns = txns[len(parts):]
		if len(parts) > 1 {
			batch.Rows = slices.Concat(parts...)
		}
		if len(batch.Rows) == 0 {
			continue
		}
		if l == nil || !slices.Equal(l.columns, batch.Columns) {
			l = s.newLoader(batch.Columns)
		}
		if err := s.loadOrReject(ctx, l, batch); err != nil {
			return err
		}
	}
	return nil
}
