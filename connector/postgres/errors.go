package postgres

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/weir/weir/restart"
)

// SQLSTATE codes, from the appendix "PostgreSQL Error Codes" of the server's manual.
const (
	intervalOverflow = "22015"
	badEncoding      = "22021"
	noAccessRule     = "28000"
	undefinedColumn  = "42703"
	undefinedTable   = "42P01"
	noMatchingIndex  = "42P10"
	wrongState       = "55000"
	fixedSetting     = "55P02"
	lockNotAvailable = "55P03"
)

func class(e *pgconn.PgError) string { return e.Code[:min(2, len(e.Code))] }

func hasCode(err error, code string) bool {
	e, ok := errors.AsType[*pgconn.PgError](err)
	return ok && e.Code == code
}

// transient reports whether an error is about the state of the server, and not about what
// it was asked: the connection, a standby, a deadlock, resources, locks, a shutdown, I/O.
func transient(e *pgconn.PgError) bool {
	// These two are about how a table or the connection is set up, which no wait will change.
	if e.Code == wrongState || e.Code == fixedSetting {
		return false
	}
	return slices.Contains([]string{"08", "25", "40", "53", "55", "57", "58"}, class(e))
}

// rejection returns the error of a load if its rows are to blame, or else nil.
func rejection(err error) *pgconn.PgError {
	e, ok := errors.AsType[*pgconn.PgError](err)
	if !ok || transient(e) {
		return nil
	}
	// Rights, names, features, set-up and damage are no fault of a row, unless a type's parser has
	// borrowed their codes. Of the rest, a trigger may raise any.
	if slices.Contains([]string{"0A", "3F", "42", "55", "XX"}, class(e)) && !strings.Contains(e.Where, ", column ") {
		return nil
	}
	return e
}

// failure names the table in an error, and marks it as permanent if a restart cannot help,
// and else as an outage.
func (t *target) failure(err error) error {
	if err == nil {
		return nil
	}
	if e, ok := errors.AsType[*pgconn.PgError](err); ok && !transient(e) {
		err = restart.Permanent(err)
	} else {
		err = restart.Outage(err)
	}
	return fmt.Errorf("table %s: %w", t.qualified(t.table), err)
}
