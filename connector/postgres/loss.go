package postgres

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/weir/weir"
	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/restart"
)

// This file notices a database that has lost commits.
//
// Rows and their marker are written in one transaction, so a replica or a backup has both or
// neither. The job's checkpoints say which commit came last, and the marker must have reached
// that before it moves on. Only the commit that is pending can be made up for, since the
// checkpoint holds no other rows.

// verify returns an error unless the database has the previous commit, and the markers tell
// whether it has txns. Every start makes its marker before any row is prepared, so one that
// is missing here has been lost.
func (s *session) verify(markers map[markerKey]marker, previous weir.CommitID, txns []weir.Txn[Txn]) error {
	if previous != (weir.CommitID{}) {
		key := keyOfCommit(previous)
		switch m := markers[key]; {
		case m.isNew:
			return s.missingMarker(key, previous.Checkpoint, txns)
		case m.applied.Compare(previous.Checkpoint) < 0:
			return s.wentBack(key, m.applied, previous.Checkpoint)
		case m.applied != previous.Checkpoint && slices.ContainsFunc(txns, func(txn weir.Txn[Txn]) bool {
			return keyOf(txn) == key && txn.ID.Checkpoint.Compare(m.applied) > 0
		}):
			return restart.Permanent(fmt.Errorf("it has the rows of a checkpoint %v that this job has not committed, and would get them twice; "+
				"does another job run on a copy of the checkpoint folder?", m.applied))
		}
	}
	for _, key := range keysOf(txns) {
		if markers[key].isNew {
			return s.missingMarker(key, checkpoint.ID{}, txns)
		}
	}
	return nil
}

// confirm returns an error unless the database has the last commit.
func (s *session) confirm(ctx context.Context, last weir.CommitID) error {
	key := keyOfCommit(last)
	applied, err := s.readMarker(ctx, key)
	missing := errors.Is(err, pgx.ErrNoRows) || hasCode(err, undefinedTable)
	if err != nil && !missing {
		return err
	}
	return s.verify(map[markerKey]marker{key: {applied, missing}}, last, nil)
}

// adoptEmptyTable lets a job that is restored from another's savepoint begin in a new place,
// where its ancestors have no markers. With rows in the table, that could as well be the old
// place with its markers gone.
func (s *session) adoptEmptyTable(ctx context.Context, markers map[markerKey]marker, start weir.Start, pending []weir.Txn[Txn]) error {
	inherited := map[markerKey]checkpoint.ID{}
	for _, key := range keysOf(pending) {
		inherited[key] = checkpoint.ID{}
	}
	if start.Previous != (weir.CommitID{}) {
		inherited[keyOfCommit(start.Previous)] = start.Previous.Checkpoint
	}
	for key, id := range inherited {
		if key.lineage == start.Lineage || !markers[key].isNew {
			continue
		}
		if empty, err := s.isEmpty(ctx); !empty {
			return err
		}
		if err := s.moveMarker(ctx, key, id); err != nil {
			return err
		}
		markers[key] = marker{applied: id}
	}
	return nil
}

// isEmpty reports whether the table is known to have no rows. The user may lack the right to look.
func (s *session) isEmpty(ctx context.Context) (empty bool, err error) {
	table := s.qualified(s.table)
	var visible bool
	err = s.conn.QueryRow(ctx, "SELECT has_any_column_privilege($1::text, 'SELECT') AND NOT row_security_active($1::text)", table).Scan(&visible)
	if err != nil || !visible {
		return false, err
	}
	err = s.conn.QueryRow(ctx, "SELECT NOT EXISTS (SELECT FROM "+table+")").Scan(&empty)
	return empty, err
}

func (s *session) wentBack(key markerKey, applied, committed checkpoint.ID) error {
	lost := fmt.Sprintf("after checkpoint %v and up to %v", applied, committed)
	if applied.IsZero() {
		lost = fmt.Sprintf("from the start of lineage %s and up to checkpoint %v", key.lineage, committed)
	}
	return restart.Permanent(fmt.Errorf("it lacks the rows that were committed %s; has the database gone back to a backup or a lagging replica?\n"+
		"bring back the database that has them, or %s\n"+
		"to go on without them, run: %s", lost, s.advise("write them again with restore --rewind, from a checkpoint or a savepoint before the gap"), s.setMarkerSQL(key, committed)))
}

// missingMarker explains the loss of a marker that had reached committed at least.
func (s *session) missingMarker(key markerKey, committed checkpoint.ID, txns []weir.Txn[Txn]) error {
	var rows int
	var newest checkpoint.ID
	for _, txn := range txns {
		if keyOf(txn) == key {
			rows += bytes.Count(txn.Value.Rows, []byte{'\n'})
			for _, view := range txn.Value.Views {
				rows += len(view.Tenures)
			}
			newest = txn.ID.Checkpoint
		}
	}
	advice := "to go on with the table as it is, run: " + s.setMarkerSQL(key, committed)
	if rows > 0 {
		advice = fmt.Sprintf("checkpoint %v holds the last %d rows; if the table lacks them, run: %s\nif it has them, run: %s",
			newest, rows, s.setMarkerSQL(key, committed), s.setMarkerSQL(key, newest))
	}
	return restart.Permanent(fmt.Errorf("the marker of lineage %s is missing from %s, so nothing tells which of its rows the table has; "+
		"was the marker deleted, or is this another database or an old backup?\n"+
		"bring the marker back, or empty the table and start over with a new checkpoint folder, or set the marker by hand\n%s",
		key.lineage, s.qualified(s.markers), advice))
}

// setMarkerSQL returns a statement for the user to run.
func (s *session) setMarkerSQL(key markerKey, id checkpoint.ID) string {
	return fmt.Sprintf("INSERT INTO %s (job, sink, lineage, epoch, seq) VALUES (%s, %s, %s, %d, %d) "+
		"ON CONFLICT (job, sink, lineage) DO UPDATE SET epoch = excluded.epoch, seq = excluded.seq;",
		s.qualified(s.markers), literal(key.job), literal(key.sink), literal(key.lineage), id.Epoch, id.Seq)
}

// literal quotes text for SQL, in the form that does not depend on standard_conforming_strings.
func literal(text string) string {
	return "E'" + strings.NewReplacer(`'`, `''`, `\`, `\\`, "\n", `\n`).Replace(text) + "'"
}
