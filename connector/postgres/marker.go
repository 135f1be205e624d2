package postgres

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/weir/weir"
	"github.com/weir/weir/checkpoint"
)

const markerColumns = "job text, sink text, lineage text, epoch bigint NOT NULL, seq bigint NOT NULL, PRIMARY KEY (job, sink, lineage)"

// A markerKey names a row of the marker table.
type markerKey struct{ job, sink, lineage string }

// A marker says how far one lineage of a sink has committed.
type marker struct {
	applied checkpoint.ID
	isNew   bool // its row was made by this transaction
}

func keyOf(txn weir.Txn[Txn]) markerKey {
	return markerKey{txn.Value.Job, txn.Value.Sink, txn.ID.Lineage}
}

func keyOfCommit(id weir.CommitID) markerKey { return markerKey{id.Job, id.Sink, id.Lineage} }

// keysToCommit returns the keys of the markers that a commit depends on.
func keysToCommit(previous weir.CommitID, txns []weir.Txn[Txn]) []markerKey {
	keys := keysOf(txns)
	if previous != (weir.CommitID{}) {
		keys = append(keys, keyOfCommit(previous))
	}
	return keys
}

// ancestorKeys returns the keys under which a start's ancestors may have written, nearest first.
func ancestorKeys(start weir.Start) (keys []markerKey) {
	for _, lineage := range start.Ancestors {
		if lineage == start.Previous.Lineage {
			keys = append(keys, keyOfCommit(start.Previous)) // the job or the sink may have been renamed
		}
		keys = append(keys, markerKey{start.Job, start.Sink, lineage})
	}
	return keys
}

func keysOf(txns []weir.Txn[Txn]) (keys []markerKey) {
	for _, txn := range txns {
		keys = append(keys, keyOf(txn))
	}
	return slices.Compact(keys)
}

// tag stands for the key in an application_name, which has room for 63 bytes of ASCII.
func (k markerKey) tag() string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", k))
	return fmt.Sprintf("weir-%x", sum[:12])
}

// A holder is the instance of a job on whose behalf markers are locked.
type holder struct {
	markerKey
	epoch uint64
}

// name is how others see the holder's transaction. Names sort by epoch.
func (h holder) name() string { return fmt.Sprintf("%s %020d", h.tag(), h.epoch) }

// begin starts a transaction and locks markers in it, so that commits take turns.
//
// An instance that freezes keeps its locks. The server ends it if that happens between two
// statements, but has no timeout for a COPY that waits for data. So whoever is kept waiting
// ends its predecessors. That is safe at any moment: their rows and markers go together.
func (s *session) begin(ctx context.Context, h holder, keys []markerKey) (map[markerKey]marker, error) {
	for {
		markers, err := s.tryBegin(ctx, h, keys)
		if !hasCode(err, lockNotAvailable) {
			return markers, err
		}
		if err := s.exec(ctx, "ROLLBACK"); err != nil {
			return nil, err
		}
		if err := s.evict(ctx, h, keys); err != nil {
			return nil, err
		}
	}
}

func (s *session) tryBegin(ctx context.Context, h holder, keys []markerKey) (map[markerKey]marker, error) {
	// A deferred constraint would fail at COMMIT, too late to set a row aside. And a commit
	// that the server forgets would be lost, since the job moves on.
	err := s.exec(ctx, `BEGIN ISOLATION LEVEL READ COMMITTED;
		SET CONSTRAINTS ALL IMMEDIATE;
		SET LOCAL lock_timeout = '250ms';
		SET LOCAL idle_in_transaction_session_timeout = '1min';
		SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off';
		SET LOCAL application_name = `+literal(h.name()))
	if err != nil {
		return nil, err
	}
	s.begun = true
	markers := map[markerKey]marker{}
	var batch pgx.Batch
	for i, key := range keys {
		if !slices.Contains(keys[:i], key) {
			s.queueLock(&batch, key, markers)
		}
	}
	batch.Queue("SET LOCAL lock_timeout TO DEFAULT")
	if err := s.conn.SendBatch(ctx, &batch).Close(); err != nil {
		return nil, fmt.Errorf("its marker in %s: %w", s.qualified(s.markers), err)
	}
	return markers, nil
}

// queueLock has the batch lock a marker, which it makes if there is none, and read it into markers.
func (s *session) queueLock(batch *pgx.Batch, key markerKey, markers map[markerKey]marker) {
	var m marker
	table := s.qualified(s.markers)
	insert := "INSERT INTO " + table + " (job, sink, lineage, epoch, seq) VALUES ($1, $2, $3, 0, 0) ON CONFLICT (job, sink, lineage) DO NOTHING"
	batch.Queue(insert, key.job, key.sink, key.lineage).Exec(func(tag pgconn.CommandTag) error {
		m.isNew = tag.RowsAffected() == 1
		return nil
	})
	batch.Queue("SELECT epoch, seq FROM "+table+whereKey+" FOR UPDATE", key.job, key.sink, key.lineage).QueryRow(func(row pgx.Row) error {
		err := row.Scan(&m.applied.Epoch, &m.applied.Seq)
		markers[key] = m
		return err
	})
}

const whereKey = " WHERE job = $1 AND sink = $2 AND lineage = $3"

func (s *session) readMarker(ctx context.Context, key markerKey) (id checkpoint.ID, err error) {
	query := "SELECT epoch, seq FROM " + s.qualified(s.markers) + whereKey
	err = s.conn.QueryRow(ctx, query, key.job, key.sink, key.lineage).Scan(&id.Epoch, &id.Seq)
	return id, err
}

func (s *session) moveMarker(ctx context.Context, key markerKey, to checkpoint.ID) error {
	update := "UPDATE " + s.qualified(s.markers) + " SET epoch = $4, seq = $5" + whereKey
	return s.exec(ctx, update, key.job, key.sink, key.lineage, to.Epoch, to.Seq)
}

// evict ends the transactions of h's earlier epochs, and those of its other keys, which are
// its ancestors and former names. It spares successors, namesakes that use another marker table,
// and those that it has no right to end.
func (s *session) evict(ctx context.Context, h holder, keys []markerKey) error {
	tags := make([]string, len(keys))
	for i, key := range keys {
		tags[i] = key.tag()
	}
	return s.exec(ctx, `SELECT pg_terminate_backend(pid) FROM pg_stat_activity
		WHERE datname = current_database() AND usename = current_user
		AND split_part(application_name, ' ', 1) = ANY ($1::text[])
		AND (split_part(application_name, ' ', 1) <> $2 OR application_name COLLATE "C" < $3)
		AND pid IN (SELECT pid FROM pg_locks WHERE relation = to_regclass($4))`, tags, h.tag(), h.name(), s.qualified(s.markers))
}
