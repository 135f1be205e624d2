package postgres

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/restart"
)

// A handover says that a lineage has left a table to another.
//
// Jobs that are restored from one savepoint, and the job that took it, would all write what
// follows it. So only one of them has the table at a time. Each start follows the handovers
// from its own lineage, or at first from its parent's, to the one that has the table, and
// takes it from that. It is refused if a lineage on the way has written meanwhile. A lineage
// that has handed the table over commits nothing, until a start of it takes the table back.
//
// Handovers are rows of the marker table, so that they need no further table or right. Such a
// row has an empty job, the table's name as its sink, and "FROM>TO" as its lineage. Names of
// jobs play no part, since a copy of a job often gets another. An epoch of -1 revokes the row.
// Views change hands together, under an empty name.
// Whoever reads or writes a lineage's handover holds a lock on that lineage's marker.
type handover struct {
	to string
	// at is how far the markers of to had come by then.
	at checkpoint.ID
}

const whereHandover = " WHERE job = '' AND sink = $1 AND starts_with(lineage, $2::text || '>') AND epoch >= 0"

// handoverFrom returns nil if the lineage has not left the table to another.
func (s *session) handoverFrom(ctx context.Context, lineage string) (*handover, error) {
	var h handover
	query := "SELECT lineage, epoch, seq FROM " + s.qualified(s.markers) + whereHandover
	err := s.conn.QueryRow(ctx, query, s.table, lineage).Scan(&h.to, &h.at.Epoch, &h.at.Seq)
	if errors.Is(err, pgx.ErrNoRows) {
		return nil, nil
	}
	h.to = strings.TrimPrefix(h.to, lineage+">")
	return &h, err
}

// lockLineage locks a lineage's markers, under whatever names, and returns the furthest.
func (s *session) lockLineage(ctx context.Context, lineage string) (furthest checkpoint.ID, err error) {
	rows, _ := s.conn.Query(ctx, "SELECT epoch, seq FROM "+s.qualified(s.markers)+" WHERE lineage = $1 ORDER BY job, sink FOR UPDATE", lineage)
	var id checkpoint.ID
	_, err = pgx.ForEachRow(rows, []any{&id.Epoch, &id.Seq}, func() error {
		if id.Compare(furthest) > 0 {
			furthest = id
		}
		return nil
	})
	return furthest, err
}

// takeOver gives the table to the lineage own, which goes on from where the lineage from is.
// With mayRepeat it does so even if another has written since.
func (s *session) takeOver(ctx context.Context, own, from string, mayRepeat bool) error {
	if from != own {
		if _, err := s.lockLineage(ctx, from); err != nil {
			return err
		}
	}
	owner := from
	for seen := map[string]bool{}; !seen[owner]; {
		seen[owner] = true
		h, err := s.handoverFrom(ctx, owner)
		if err != nil {
			return err
		}
		if h == nil {
			break
		}
		written, err := s.lockLineage(ctx, h.to)
		if err != nil {
			return err
		}
		if h.to != own && written.Compare(h.at) > 0 && !mayRepeat {
			return restart.Permanent(fmt.Errorf("another job with the same past (lineage %s) has written to it, up to checkpoint %v, "+
				"and this one would repeat those rows; %s", h.to, written, s.advise(rivalAdvice)))
		}
		owner = h.to
	}
	if owner == own {
		return nil
	}
	at, err := s.lockLineage(ctx, own)
	if err != nil {
		return err
	}
	if err := s.exec(ctx, "UPDATE "+s.qualified(s.markers)+" SET epoch = -1"+whereHandover, s.table, own); err != nil {
		return err
	}
	return s.exec(ctx, s.setMarkerSQL(markerKey{sink: s.table, lineage: owner + ">" + own}, at))
}

const rivalAdvice = "go on with that job, or give this one another table, " +
	"or repeat the rows on purpose with restore --rewind into a new checkpoint folder"

// checkOwner returns an error if the lineage has left the table to another.
func (s *session) checkOwner(ctx context.Context, lineage string) error {
	h, err := s.handoverFrom(ctx, lineage)
	if err != nil || h == nil {
		return err
	}
	return restart.Permanent(fmt.Errorf("another job with the same past (lineage %s) has taken it over, "+
		"and the two would write the same rows; %s", h.to, s.advise(rivalAdvice)))
}
