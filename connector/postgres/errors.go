package postgres

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/weir/weir/connector/postgres/internal/pgserver"
)

// SQLSTATE codes, from the appendix "PostgreSQL Error Codes" of the server's manual.
const (
	intervalOverflow = "22015"
	badEncoding      = "22021"
	notUnique        = "23505"
	notExclusive     = "23P01"
	noRight          = "42501"
	undefinedColumn  = "42703"
	undefinedTable   = "42P01"
	noMatchingIndex  = "42P10"
	lockNotAvailable = "55P03"
)

func hasCode(err error, code string) bool {
	e, ok := errors.AsType[*pgconn.PgError](err)
	return ok && e.Code == code
}

// rejection returns the error of a load if its rows are to blame, or else nil.
func rejection(err error) *pgconn.PgError {
	e, ok := errors.AsType[*pgconn.PgError](err)
	if !ok || pgserver.Transient(e) {
		return nil
	}
	// Rights, names, features, set-up and damage are no fault of a row, unless a type's parser has
	// borrowed their codes. Of the rest, a trigger may raise any.
	if slices.Contains([]string{"0A", "3F", "42", "55", "XX"}, pgserver.Class(e)) && !strings.Contains(e.Where, ", column ") {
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
	return fmt.Errorf("%s: %w", t.label(), pgserver.Classify(err))
}
