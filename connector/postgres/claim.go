package postgres

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"github.com/weir/weir"
	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/restart"
)

// This file keeps a job from changing a view that does not hold what the job has written.
//
// A view gets only changes, so it is right only if it starts empty and gets all of one history.
// Its claim says whose that is: the sink and lineage that last committed to it, or that found it empty.
// A claim is a row of the marker table, and is locked with the markers. It has an empty job, the
// table's name as its sink, "view" as its lineage, and a hash of the owner's marker key as its numbers.

const startOver = "empty the tables and start over with a new checkpoint folder"

// advise returns the way on from a refusal: the usual one, unless the sink has views.
func (t *target) advise(usual string) string {
	if t.hasViews() {
		return startOver + ", since a view can neither go back nor follow two jobs"
	}
	return usual
}

func (t *target) claimKeys() (keys []markerKey) {
	for _, view := range t.views {
		keys = append(keys, markerKey{sink: view.table, lineage: "view"})
	}
	return keys
}

func claimOf(owner markerKey) checkpoint.ID {
	sum := sha256.Sum256([]byte(owner.job + "\x00" + owner.sink + "\x00" + owner.lineage))
	return checkpoint.ID{Epoch: binary.BigEndian.Uint64(sum[:]) >> 1, Seq: binary.BigEndian.Uint64(sum[8:]) >> 1}
}

func (m marker) claimedBy(owners ...markerKey) bool {
	return slices.ContainsFunc(owners, func(owner markerKey) bool { return m.applied == claimOf(owner) })
}

// claimViews gives the views to a start that has written nothing yet, if they are empty.
func (s *session) claimViews(ctx context.Context, markers map[markerKey]marker, start weir.Start, pending []weir.Txn[Txn]) error {
	own := markerKey{start.Job, start.Sink, start.Lineage}
	if start.Previous != (weir.CommitID{}) || len(pending) > 0 {
		return s.releaseOthers(ctx, keysToCommit(start.Previous, pending))
	}
	owners := append(ancestorKeys(start), own)
	for _, key := range s.claimKeys() {
		// The state of a job may have rows that a sink which is added to it never gets.
		if !start.Resumed.IsZero() && !markers[key].claimedBy(owners...) {
			return s.notClaimed(key, markers[key], own)
		}
		var hasRows bool
		if err := s.conn.QueryRow(ctx, "SELECT EXISTS (SELECT FROM "+s.qualified(key.sink)+")").Scan(&hasRows); err != nil {
			return err
		}
		if hasRows {
			return restart.Permanent(fmt.Errorf("%s has rows that this job has not written, and would never delete; "+
				"resume the job that wrote them, with its checkpoint folder, or start again after: %s", s.qualified(key.sink), s.truncateSQL()))
		}
		if err := s.moveMarker(ctx, key, claimOf(own)); err != nil {
			return err
		}
	}
	return s.releaseOthers(ctx, owners)
}

// releaseOthers ends the owners' claims to tables that are no longer among the views. Those miss
// changes from now on, and must not pass for current if they are added again.
func (s *session) releaseOthers(ctx context.Context, owners []markerKey) error {
	var tables []string
	for _, view := range s.views {
		tables = append(tables, view.table)
	}
	release := "UPDATE " + s.qualified(s.markers) + ` SET epoch = 0, seq = 0
		WHERE job = '' AND lineage = 'view' AND epoch = $1 AND seq = $2 AND sink <> ALL ($3::text[])`
	for _, owner := range owners {
		claim := claimOf(owner)
		if err := s.exec(ctx, release, claim.Epoch, claim.Seq, tables); err != nil {
			return err
		}
	}
	return nil
}

func (s *session) truncateSQL() string {
	var tables []string
	for _, view := range s.views {
		tables = append(tables, s.qualified(view.table))
	}
	return "TRUNCATE " + strings.Join(tables, ", ")
}

// followClaims checks that the views are those of the previous commit, or of txns, and leaves
// them to the lineage of txns.
func (s *session) followClaims(ctx context.Context, markers map[markerKey]marker, previous weir.CommitID, txns []weir.Txn[Txn]) error {
	owner := keyOfCommit(previous)
	if len(txns) > 0 {
		owner = keyOf(slices.MaxFunc(txns, byAge))
	}
	for _, key := range s.claimKeys() {
		switch claim := markers[key]; {
		case owner == markerKey{}, claim.claimedBy(owner):
		case claim.claimedBy(keyOfCommit(previous)):
			if err := s.moveMarker(ctx, key, claimOf(owner)); err != nil {
				return err
			}
		default:
			return s.notClaimed(key, claim, owner)
		}
	}
	return nil
}

func (s *session) notClaimed(key markerKey, claim marker, owner markerKey) error {
	problem := "another job has taken over %s, so it does not hold what this one has written"
	if claim.applied.IsZero() {
		problem = "the job has not kept %s ever since its first start, so that may lack rows"
	}
	return restart.Permanent(fmt.Errorf("%s; %s\nif it was only renamed, or both it and its view have no rows yet, run: %s",
		fmt.Sprintf(problem, s.qualified(key.sink)), startOver, s.setMarkerSQL(key, claimOf(owner))))
}
