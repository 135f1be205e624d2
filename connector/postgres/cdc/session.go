package cdc

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/weir/weir/connector/postgres/internal/pgserver"
	"github.com/weir/weir/restart"
)

// A session is the two connections of a source. That for replication is taken up by the snapshot and
// then by the changes, so questions about the slot and the catalog go over the other.
type session struct {
	sql, replication *pgx.Conn
	server           identity
	// walEnd is how far the server had flushed its WAL when the session began.
	walEnd lsn
}

// An identity says which WAL a position is in.
type identity struct {
	System, Timeline string
	Database         uint32
}

// An lsn is a place in the WAL.
type lsn uint64

func (l lsn) String() string { return fmt.Sprintf("%X/%X", uint64(l>>32), uint32(l)) }

func parseLSN(text []byte) (lsn, error) {
	var high, low uint32
	_, err := fmt.Sscanf(string(text), "%X/%X", &high, &low)
	return lsn(high)<<32 | lsn(low), err
}

// settings fix how values are printed, and lift the limits that a long snapshot would run into. Not
// every version of the server has all of them.
const settings = `SELECT set_config(name, value, false) FROM pg_settings JOIN (VALUES
	('DateStyle', 'ISO'), ('IntervalStyle', 'postgres'), ('TimeZone', 'UTC'), ('bytea_output', 'hex'),
	('extra_float_digits', '3'), ('standard_conforming_strings', 'on'), ('row_security', 'off'), ('jit', 'off'),
	('statement_timeout', '0'), ('lock_timeout', '0'), ('transaction_timeout', '0'),
	('idle_session_timeout', '0'), ('idle_in_transaction_session_timeout', '0')
) wanted (name, value) USING (name)`

func (s *source) openSession(ctx context.Context) (_ *session, err error) {
	c := new(session)
	c.sql, err = s.connect(ctx)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			c.close(ctx)
		}
	}()
	var level, user, synchronous string
	var standby bool
	err = c.sql.QueryRow(ctx, `SELECT current_setting('wal_level'), quote_ident(session_user), pg_is_in_recovery(), oid,
			current_setting('synchronous_standby_names')
		FROM pg_database WHERE datname = current_database()`).Scan(&level, &user, &standby, &c.server.Database, &synchronous)
	switch {
	case err != nil:
		return nil, err
	case level != "logical":
		return nil, permanent("the server's wal_level is %s; run ALTER SYSTEM SET wal_level = logical, and restart the server", level)
	case standby:
		return nil, errors.New("the server is a standby; connect to the primary")
	case strings.Contains(synchronous, "*"):
		// The job confirms a commit only once that shows, so each would wait for the other. The
		// error may pass, since tools for failover set this for a while.
		return nil, errors.New("the server would take the job for a synchronous standby, and its commits would hang; " +
			"list the standbys by name in synchronous_standby_names, in place of *")
	}
	c.replication, err = s.connectToReplicate(ctx)
	if restart.IsPermanent(err) {
		return nil, fmt.Errorf("the user may connect, but not for replication; run ALTER ROLE %s REPLICATION, and connect without a pooler: %w", user, err)
	} else if err != nil {
		return nil, err
	}
	for _, conn := range []*pgx.Conn{c.sql, c.replication} {
		if _, err := conn.Exec(ctx, settings); err != nil {
			return nil, err
		}
	}
	system, err := c.command(ctx, "IDENTIFY_SYSTEM", 3)
	if err != nil {
		return nil, err
	}
	c.server.System = string(system[0])
	c.server.Timeline = string(system[1])
	c.walEnd, err = parseLSN(system[2])
	return c, err
}

// command runs one of the replication protocol, and returns its row, which has at least so many columns.
func (c *session) command(ctx context.Context, command string, columns int) ([][]byte, error) {
	results, err := c.replication.PgConn().Exec(ctx, command).ReadAll()
	if err != nil {
		return nil, err
	}
	if len(results) != 1 || len(results[0].Rows) != 1 || len(results[0].Rows[0]) < columns {
		return nil, permanent("the server's answer to %s is not PostgreSQL's", command)
	}
	return results[0].Rows[0], nil
}

// checkServer refuses a position that is in another WAL than the server's.
func (c *session) checkServer(p position) error {
	switch {
	case c.server.System != p.Server.System || c.server.Database != p.Server.Database:
		return permanent("this is another server or database than the job has read; connect to that one, or %s", reloadAdvice)
	case p.Snapshots == 0:
	case c.server.Timeline != p.Server.Timeline:
		return permanent("the server has gone from timeline %s to %s, by a failover or a recovery, and may lack changes that the job has read; %s",
			p.Server.Timeline, c.server.Timeline, reloadAdvice)
	case c.walEnd < p.LSN:
		return permanent("the server's WAL ends at %v, but the job has read up to %v, so the server has gone back to a backup; %s", c.walEnd, p.LSN, reloadAdvice)
	}
	return nil
}

func (c *session) close(ctx context.Context) {
	pgserver.Close(ctx, c.sql)
	if c.replication != nil {
		pgserver.Close(ctx, c.replication)
	}
}
