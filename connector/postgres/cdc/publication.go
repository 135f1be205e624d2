package cdc

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// SQLSTATE codes, from the appendix "PostgreSQL Error Codes" of the server's manual.
const (
	insufficientPrivilege = "42501"
	limitExceeded         = "53400"
)

func hasCode(err error, code string) bool {
	e, ok := errors.AsType[*pgconn.PgError](err)
	return ok && e.Code == code
}

// publicationQuery returns a text that every change to a publication alters, even one that has been
// undone since, and the tables of which it has all changes. Version 14 has no filters of rows or columns.
const publicationQuery = `SELECT concat_ws(' ', p.oid, p.xmin, ARRAY (SELECT oid FROM pg_publication_rel WHERE prpubid = p.oid ORDER BY oid)),
	ARRAY (SELECT prrelid FROM pg_publication_rel r WHERE prpubid = p.oid AND coalesce(to_jsonb(r) ->> 'prqual', to_jsonb(r) ->> 'prattrs') IS NULL
		AND p.pubinsert AND p.pubupdate AND p.pubdelete AND p.pubtruncate AND NOT p.pubviaroot)
FROM pg_publication p WHERE pubname = $1`

// markCatalog also reports whether the publication is that of the tables.
func markCatalog(ctx context.Context, conn *pgx.Conn, publication string, tables []relation) (mark catalogMark, published bool, err error) {
	var oids []uint32
	err = conn.QueryRow(ctx, publicationQuery, publication).Scan(&mark.Publication, &oids)
	if err != nil && !errors.Is(err, pgx.ErrNoRows) {
		return mark, false, err
	}
	published = len(oids) == len(tables)
	for _, t := range tables {
		mark.Tables = append(mark.Tables, t.mark)
		published = published && slices.Contains(oids, t.oid)
	}
	return mark, published, nil
}

// publish makes the publication that of the tables. One that is so already needs no rights.
func publish(ctx context.Context, conn *pgx.Conn, name string, tables []relation) error {
	_, published, err := markCatalog(ctx, conn, name, tables)
	if err != nil || published {
		return err
	}
	statements := fmt.Sprintf("DROP PUBLICATION IF EXISTS %s; CREATE PUBLICATION %[1]s FOR TABLE %s", name, listOf(tables))
	_, err = conn.Exec(ctx, statements)
	if hasCode(err, insufficientPrivilege) {
		return fmt.Errorf("a publication takes the tables' owner, with the right CREATE on the database; "+
			"connect as such a user, or have one run this and then resume the job: %s: %w", statements, err)
	}
	return err
}

// listOf returns the names of tables as a list in SQL.
func listOf(tables []relation) string {
	var names []string
	for _, t := range tables {
		names = append(names, t.qualified)
	}
	return strings.Join(names, ", ")
}
