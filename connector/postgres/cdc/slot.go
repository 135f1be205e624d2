package cdc

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
)

// A slot is a replication slot as the server has it.
type slot struct {
	name   string
	exists bool
	// lost says that the server has invalidated it, or that it is of another database, since all
	// databases of a server share the names of slots.
	lost bool
	// holder is the server process that uses it, or zero.
	holder    int32
	confirmed lsn
	// retained is the WAL that the server keeps for it, in bytes.
	retained int64
}

func lookUpSlot(ctx context.Context, conn *pgx.Conn, name string) (slot, error) {
	s := slot{name: name}
	var confirmed int64
	err := conn.QueryRow(ctx, `SELECT true, coalesce(wal_status = 'lost' OR database <> current_database(), false), coalesce(active_pid, 0),
			coalesce(confirmed_flush_lsn - '0/0', 0)::int8, coalesce(pg_current_wal_lsn() - restart_lsn, 0)::int8
		FROM pg_replication_slots WHERE slot_name = $1`, name).Scan(&s.exists, &s.lost, &s.holder, &confirmed, &s.retained)
	s.confirmed = lsn(confirmed)
	if errors.Is(err, pgx.ErrNoRows) {
		return s, nil
	}
	return s, err
}

// releasePatience is how long the server gets to notice that the slot's last reader has gone.
const releasePatience = 2 * time.Second

// awaitSlot returns the slot once nothing uses it, or else as it is after a while.
func awaitSlot(ctx context.Context, conn *pgx.Conn, name string) (slot, error) {
	deadline := time.Now().Add(releasePatience)
	for {
		s, err := lookUpSlot(ctx, conn, name)
		if err != nil || s.holder == 0 || time.Now().After(deadline) {
			return s, err
		}
		time.Sleep(10 * time.Millisecond)
	}
}

// checkFree returns an error that may pass, since the server can take long to notice a lost connection.
func (s slot) checkFree() error {
	if s.holder == 0 {
		return nil
	}
	return fmt.Errorf("replication slot %s is in use by server process %d; stop any other job that has resumed the same checkpoint or savepoint, "+
		"or if there is none, run SELECT pg_terminate_backend(%[2]d)", s.name, s.holder)
}

// checkHas refuses a slot that lacks changes after a position. The server would skip them in silence.
func (s slot) checkHas(from lsn) error {
	switch {
	case !s.exists:
		return permanent("replication slot %s is gone, and with it the changes since the last checkpoint; %s", s.name, reloadAdvice)
	case s.lost:
		return permanent("the server has invalidated replication slot %s, and removed changes that the job has not read; "+
			"raise max_slot_wal_keep_size or idle_replication_slot_timeout, and %s", s.name, reloadAdvice)
	case s.confirmed > from:
		return permanent("replication slot %s has moved on to %v, but this checkpoint needs the changes from %v; resume the newest checkpoint, or %s",
			s.name, s.confirmed, from, reloadAdvice)
	}
	return nil
}

// warnOfIdleSlots names the slots that jobs like this one may have left behind. Only a person can
// tell whether such a job will be resumed.
func warnOfIdleSlots(ctx context.Context, conn *pgx.Conn, prefix string) ([]string, error) {
	result, _ := conn.Query(ctx, `SELECT slot_name::text FROM pg_replication_slots
		WHERE starts_with(slot_name, $1) AND database = current_database() AND NOT active`, prefix)
	return pgx.CollectRows(result, func(row pgx.CollectableRow) (warning string, err error) {
		var name string
		err = row.Scan(&name)
		return fmt.Sprintf("replication slot %s retains WAL, and no job reads it; unless its job will be resumed, "+
			"run SELECT pg_drop_replication_slot('%[1]s'); DROP PUBLICATION %[1]s", name), err
	})
}
