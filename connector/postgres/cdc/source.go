package cdc

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync/atomic"

	"github.com/jackc/pgx/v5"

	"github.com/weir/weir"
	"github.com/weir/weir/connector/postgres/internal/pgserver"
	"github.com/weir/weir/restart"
)

// A source reads all tables of a [Database], as one split that never ends.
//
// # How it gets from nothing to the changes
//
//  1. The first listing makes up a name for the slot, and pins it. So the slot is created only once a
//     checkpoint has its name, and whatever resumes that checkpoint finds it.
//  2. Creating a slot yields a snapshot, and the place in the WAL from which changes follow it. The
//     snapshot's rows are staged in the state of each table's [rows], where no query sees them.
//     Checkpoints go on meanwhile, but the position stays. A snapshot dies with its connection, so
//     after a failure a new one is taken, through a temporary slot, and the staged rows are discarded.
//  3. Once all rows are staged the position moves, and they are released. From here on a failure
//     loses nothing. The first snapshot is released in pieces, since sinks hold the output of a
//     checkpoint in memory. A later one replaces a result that readers rely on, so it is one unit.
//  4. The changes follow, in units of whole transactions. The slot is confirmed up to the positions
//     that complete checkpoints hold.
//
// A later snapshot is taken when the job's tables or their columns are not those of the position.
type source struct {
	name string
	// These hide the connection string from whatever prints the source.
	connect, connectToReplicate func(context.Context) (*pgx.Conn, error)

	tables []wantedTable
	reload string
	// pieceChunks is how many chunks of the first snapshot are released as one unit.
	pieceChunks int64
	// monitor is that of the latest attempt in this process.
	monitor atomic.Pointer[monitor]
}

// A wantedTable is one as the job declares it.
type wantedTable struct {
	name    string
	columns []string
	label   []string
}

// A position is how far the source has come, and what its tables' state was read from.
type position struct {
	// Slot is also the name of the publication.
	Slot   string
	Server identity
	Reload string
	// Snapshots counts those that have been staged in full. The other fields are zero before the first.
	Snapshots int
	Catalog   catalogMark
	// Chunks has the number that the snapshot has of each table, and Released counts through them all.
	Chunks   []int64
	Released int64
	// LSN is the place in the WAL before which all commits have been read.
	LSN lsn
}

// reloadAdvice is the way on from every gap in the changes.
const reloadAdvice = "have the tables read again, by giving Database.Reload a new token, or start over with a new checkpoint folder and empty output"

func newSource(name, conn string) *source {
	return &source{
		name: name,
		connect: pgserver.Connector(conn, func(c *pgx.ConnConfig) {
			delete(c.RuntimeParams, "replication")
			c.DefaultQueryExecMode = pgx.QueryExecModeCacheStatement
		}),
		connectToReplicate: pgserver.Connector(conn, func(c *pgx.ConnConfig) {
			c.RuntimeParams["replication"] = "database"
			c.DefaultQueryExecMode = pgx.QueryExecModeSimpleProtocol // Such a connection takes no other.
		}),
		pieceChunks: 32 << 20 / eventBytes,
	}
}

// CheckBounded implements [weir.BoundChecker].
func (*source) CheckBounded() error { return errors.New("the changes of a database never end") }

// Splits implements [weir.Source]. It changes nothing on the server.
func (s *source) Splits(ctx context.Context, known []weir.Split[position]) (listing weir.Listing[position], err error) {
	if len(s.tables) == 0 {
		return listing, restart.Permanent(errors.New("it has no tables; add them with cdc.Table"))
	}
	if len(known) > 0 {
		return listing, nil
	}
	defer func() { err = classify(err) }()
	session, err := s.openSession(ctx)
	if err != nil {
		return listing, err
	}
	defer session.close(ctx)
	if _, err := s.describe(ctx, session.sql, toCopy); err != nil {
		return listing, err
	}
	prefix := slotPrefix(s.name)
	first := position{Slot: prefix + strings.ToLower(rand.Text()[:12]), Server: session.server, Reload: s.reload}
	listing.Splits = []weir.Split[position]{{ID: "changes", Position: first, Endless: true}}
	listing.Pin = true
	listing.Warnings, err = warnOfIdleSlots(ctx, session.sql, prefix)
	return listing, err
}

var notInSlotNames = regexp.MustCompile(`[^a-z0-9]+`)

// slotPrefix returns how the names of a source's slots begin. They need no quotes.
func slotPrefix(name string) string {
	return fmt.Sprintf("weir_%.30s_", notInSlotNames.ReplaceAllString(strings.ToLower(name), "_"))
}

// classify marks an error as permanent or as an outage, unless it asks for a plain restart.
func classify(err error) error {
	if errors.Is(err, errAltered) {
		return err
	}
	return pgserver.Classify(err)
}

func permanent(format string, args ...any) error {
	return restart.Permanent(fmt.Errorf(format, args...))
}
