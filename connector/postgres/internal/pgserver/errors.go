package pgserver

import (
	"errors"
	"slices"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/weir/weir/restart"
)

// SQLSTATE codes, from the appendix "PostgreSQL Error Codes" of the server's manual.
const (
	noAccessRule = "28000"
	wrongState   = "55000"
	fixedSetting = "55P02"
)

// Class returns the class of an error's SQLSTATE.
func Class(e *pgconn.PgError) string { return e.Code[:min(2, len(e.Code))] }

// Transient reports whether an error is about the state of the server, and not about what
// it was asked: the connection, a standby, a deadlock, resources, locks, a shutdown, I/O.
func Transient(e *pgconn.PgError) bool {
	// These two are about how a table or the connection is set up, which no wait will change.
	if e.Code == wrongState || e.Code == fixedSetting {
		return false
	}
	return slices.Contains([]string{"08", "25", "40", "53", "55", "57", "58"}, Class(e))
}

// Classify marks the error of a connection as permanent if a restart cannot help, and else as an outage.
func Classify(err error) error {
	if e, ok := errors.AsType[*pgconn.PgError](err); ok && !Transient(e) {
		return restart.Permanent(err)
	}
	return restart.Outage(err)
}
