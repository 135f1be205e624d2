package cdc

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/weir/weir/connector/postgres/internal/copytext"
)

// A relation is a table of the job as the server's catalog has it.
type relation struct {
	oid uint32
	// qualified is its name as SQL, with the schema.
	qualified string
	// traits are those of the columns that the job reads.
	traits string
	// replaced says that the table has had its file replaced since the transaction's snapshot.
	replaced bool
	mark     tableMark
}

// A catalogMark is what must stay the same for the changes to be all that happens to the rows.
// Logical replication says nothing of DDL, so the source compares marks before each checkpoint.
type catalogMark struct {
	Tables      []tableMark
	Publication string
}

type tableMark struct {
	// Layout has the table's identity, and each column's, with its type and its part in the key.
	Layout string
	// File and Versions both change when ALTER COLUMN TYPE rewrites the values, even within one type.
	// TRUNCATE changes only the file, and SET NOT NULL only the versions of the columns.
	File     uint32
	Versions string
	// Labels are those of the columns' enums, however deep in another type. Renaming one changes values.
	Labels []string
}

// errAltered ends a reader. The next finds the same difference, and takes a snapshot.
var errAltered = errors.New("a table has been altered in a way that its changes do not show, so the tables will be read again")

// follows reports whether the rows that were read under an older mark still hold.
func (m tableMark) follows(old tableMark) bool {
	renamed := slices.ContainsFunc(old.Labels, func(label string) bool { return !slices.Contains(m.Labels, label) })
	return m.Layout == old.Layout && (m.File == old.File || m.Versions == old.Versions) && !renamed
}

// advance returns the mark of today's catalog, or why the rows that were read under m no longer hold.
func (m catalogMark) advance(ctx context.Context, conn *pgx.Conn, slot string, tables []relation) (catalogMark, error) {
	now, _, err := markCatalog(ctx, conn, slot, tables)
	switch {
	case err != nil:
		return m, err
	case !slices.EqualFunc(now.Tables, m.Tables, tableMark.follows):
		return m, errAltered
	case now.Publication != m.Publication:
		return m, permanent("publication %s has been altered or dropped, so changes may be missing; %s", slot, reloadAdvice)
	}
	return now, nil
}

// An attribute is a row of [attributesQuery]: a column, with what there is to know of its table.
type attribute struct {
	Table                          int
	OID, File, CurrentFile         uint32
	Qualified, Kind, Identity      string
	Logged, Inherited, RowSecurity bool

	Name, Version, Output                        string
	Number                                       int
	Type                                         uint32
	Toastable, Generated, Blocks, InKey, Granted bool
	Labels                                       []string
}

// From version 18 on, a generated column in the replica identity blocks the updates of a published table.
// Before version 14 there is no column rngmultitypid, so it is read by way of JSON.
const attributesQuery = `SELECT t.n - 1, c.oid, c.relfilenode, coalesce(pg_relation_filenode(c.oid), 0),
	format('%s.%I', c.relnamespace::regnamespace, c.relname), c.relkind::text, c.relreplident::text,
	c.relpersistence = 'p', EXISTS (SELECT FROM pg_inherits WHERE inhparent = c.oid), row_security_active(c.oid),
	a.attname::text, a.xmin::text, e.typoutput::text, a.attnum, a.atttypid, a.attlen = -1, a.attgenerated <> '',
	a.attgenerated <> '' AND c.relreplident = 'f' AND current_setting('server_version_num')::int >= 180000,
	EXISTS (SELECT FROM pg_index i WHERE i.indrelid = c.oid AND i.indimmediate AND i.indisvalid
		AND CASE c.relreplident WHEN 'i' THEN i.indisreplident ELSE i.indisprimary END
		AND a.attnum = ANY ((i.indkey::int2[])[0:i.indnkeyatts - 1])),
	coalesce(has_column_privilege(c.oid, a.attnum, 'SELECT'), false),
	ARRAY (WITH RECURSIVE within (oid) AS (SELECT a.atttypid UNION
			SELECT part FROM within w, LATERAL (
				SELECT unnest(ARRAY [typelem, typbasetype]) FROM pg_type WHERE oid = w.oid
				UNION ALL SELECT f.atttypid FROM pg_type o JOIN pg_attribute f ON f.attrelid = o.typrelid WHERE o.oid = w.oid AND f.attnum > 0
				UNION ALL SELECT rngsubtype FROM pg_range r WHERE w.oid IN (rngtypid, (to_jsonb(r) ->> 'rngmultitypid')::oid)) parts (part)
			WHERE part <> 0)
		SELECT l.oid || ' ' || l.enumlabel FROM within w JOIN pg_enum l ON l.enumtypid = w.oid)
FROM unnest($1::text[]) WITH ORDINALITY t (name, n)
JOIN pg_class c ON c.oid = to_regclass(t.name)
JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
JOIN pg_type y ON y.oid = a.atttypid
JOIN pg_type e ON e.oid = CASE WHEN y.typlen = -1 AND y.typelem <> 0 THEN y.typelem ELSE y.oid END`

// kinds go by the function that prints a type, which a domain shares with its base.
var kinds = map[string]copytext.Kind{
	"byteaout": copytext.Bytea, "json_out": copytext.JSON, "jsonb_out": copytext.JSON, "boolout": copytext.Bool,
	"date_out": copytext.Time, "timestamp_out": copytext.Time, "timestamptz_out": copytext.Time,
}

// A purpose is what tables are described for. Only a snapshot needs rights on them.
type purpose bool

const toCopy, toFollow purpose = true, false

// describe returns the job's tables, or why one cannot be read.
func (s *source) describe(ctx context.Context, conn *pgx.Conn, p purpose) (tables []relation, err error) {
	var names []string
	for _, t := range s.tables {
		names = append(names, t.name)
	}
	result, _ := conn.Query(ctx, attributesQuery, names)
	all, err := pgx.CollectRows(result, pgx.RowToStructByPos[attribute])
	if err != nil {
		return nil, fmt.Errorf("cannot look up the tables %q: %w", names, err)
	}
	byTable := make([][]attribute, len(names))
	for _, a := range all {
		byTable[a.Table] = append(byTable[a.Table], a)
	}
	for i, wanted := range s.tables {
		t, err := wanted.match(byTable[i], p)
		if err != nil {
			return nil, permanent("table %s: %w", wanted.name, err)
		}
		if slices.ContainsFunc(tables, func(other relation) bool { return other.oid == t.oid }) {
			return nil, permanent("table %s is read twice; read it once, since any number of queries can share it", t.qualified)
		}
		tables = append(tables, t)
	}
	return tables, nil
}

func (w wantedTable) match(attributes []attribute, p purpose) (relation, error) {
	if err := w.checkTable(attributes, p); err != nil {
		return relation{}, err
	}
	t := attributes[0]
	mark := tableMark{Layout: fmt.Sprintf("%q %s %d", w.name, t.Qualified, t.OID), File: t.File}
	var all strings.Builder
	for _, name := range w.columns {
		i := slices.IndexFunc(attributes, func(a attribute) bool { return a.Name == name })
		if i < 0 {
			return relation{}, fmt.Errorf(`it has no column %q; give the field a db tag with its column's name, or with "-", or remove it`, name)
		}
		a := attributes[i]
		switch {
		case a.Generated:
			return relation{}, fmt.Errorf("column %q is generated, so changes come without it; compute it in the job, with table.Map", name)
		case p == toCopy && !a.Granted:
			return relation{}, fmt.Errorf("the user may not read column %q; run GRANT SELECT ON %s TO the user", name, t.Qualified)
		}
		all.WriteByte(byte(a.traits()))
		mark.Layout += fmt.Sprintf(", %q %d %d %t", name, a.Number, a.Type, a.InKey)
		mark.Versions += a.Version + " "
		mark.Labels = append(mark.Labels, a.Labels...)
	}
	return relation{oid: t.OID, qualified: t.Qualified, traits: all.String(), replaced: t.File != t.CurrentFile, mark: mark}, nil
}

// checkTable comes before the table is published, since the server refuses to update one that is
// published without a key.
func (w wantedTable) checkTable(attributes []attribute, p purpose) error {
	if len(attributes) == 0 {
		return errors.New(`there is no such table; write its name as in SQL, such as sales."Orders"`)
	}
	switch t := attributes[0]; {
	case t.Kind == "p":
		return errors.New("it is partitioned, and its changes would not show that a partition is truncated, attached or detached; read each partition as a table")
	case t.Kind != "r":
		return errors.New("it is no plain table, so it has no changes; read the tables that it is made from")
	case !t.Logged:
		return fmt.Errorf("it writes no WAL; run ALTER TABLE %s SET LOGGED", t.Qualified)
	case t.Inherited:
		return errors.New("other tables inherit from it, and their changes are not its own; read those tables")
	case t.Identity == "n":
		return fmt.Errorf("its changes come without a key; run ALTER TABLE %s REPLICA IDENTITY DEFAULT", t.Qualified)
	case !slices.ContainsFunc(attributes, func(a attribute) bool { return a.InKey }):
		return fmt.Errorf("it has no key; give it a primary key that is not deferrable, or run ALTER TABLE %s REPLICA IDENTITY USING INDEX with a unique index", t.Qualified)
	case p == toCopy && t.RowSecurity:
		return errors.New("row security would hide rows from the snapshot, but not from the changes; connect as its owner, or as a user with BYPASSRLS")
	}
	for _, a := range attributes {
		switch {
		case a.InKey && !slices.Contains(w.columns, a.Name):
			return fmt.Errorf("column %q is in its key, so the row needs a field for it", a.Name)
		case a.Blocks:
			return fmt.Errorf("publishing it would block its updates, for its generated column %q; run ALTER TABLE %s REPLICA IDENTITY DEFAULT", a.Name, a.Qualified)
		}
	}
	return nil
}

func (a attribute) traits() traits {
	t := traits(kinds[a.Output])
	if a.InKey {
		t |= inKey
	}
	if a.Toastable {
		t |= toastable
	}
	return t
}
