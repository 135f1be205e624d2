package postgres

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/weir/weir/restart"
)

// merge applies the staged upserts and deletes of any number of tables.
//
// It is one statement, at whose end the server checks foreign keys and deferrable constraints,
// so these meet only the final state. Any other unique index is checked row by row, and refuses
// two rows that swap their values. Then the statement is tried once more, in a form that
// deletes all the rows that change before it inserts them again.
func (s *session) merge(ctx context.Context, loaders ...*loader) error {
	steps := make([]string, len(loaders))
	for i, l := range loaders {
		steps[i] = l.updateSteps(i)
	}
	statement := func() string { return "WITH " + strings.Join(steps, ",\n") + " SELECT; RELEASE merge" }
	cause := s.exec(ctx, "SAVEPOINT merge; "+statement())
	if !hasCode(cause, notUnique) && !hasCode(cause, notExclusive) {
		return s.undo(ctx, "merge", cause)
	}
	if err := s.exec(ctx, "ROLLBACK TO merge"); err != nil {
		return err
	}
	replacing := false
	for i, l := range loaders {
		others, ok, err := l.replaceable(ctx)
		if err != nil {
			return err
		}
		if ok {
			steps[i] = l.replaceSteps(i, others)
			replacing = true
		}
	}
	if replacing {
		cause = s.exec(ctx, statement())
	}
	return s.undo(ctx, "merge", cause)
}

// latestSQL selects the last staged line for each key. Only the server knows which keys are
// equal: think of 1.0 and 1.00, or of collations.
func (l *loader) latestSQL() string {
	return fmt.Sprintf("SELECT DISTINCT ON (%[1]s) %[2]s FROM %[3]s ORDER BY %[1]s, %[4]s DESC",
		quote(l.key...), quote(l.columns...), l.stage, quote(numberColumn))
}

// insertSQL inserts columns of the rows that the rest of a SELECT statement, from, yields.
func (l *loader) insertSQL(columns []string, from string) string {
	return fmt.Sprintf("INSERT INTO %s AS target (%s) OVERRIDING SYSTEM VALUE SELECT %[2]s FROM %s", l.qualified(l.table), quote(columns...), from)
}

func (l *loader) upsertSQL(from string) string {
	var updates []string
	for _, column := range l.rowColumns() {
		if !slices.Contains(l.key, column) {
			updates = append(updates, fmt.Sprintf("%s = excluded.%[1]s", quote(column)))
		}
	}
	action := "NOTHING"
	if len(updates) > 0 {
		action = "UPDATE SET " + strings.Join(updates, ", ")
	}
	return fmt.Sprintf("%s ON CONFLICT (%s) DO %s", l.insertSQL(l.rowColumns(), from), quote(l.key...), action)
}

// sameKeySQL is the condition that the rows named target and line have one key.
func (l *loader) sameKeySQL() string {
	terms := make([]string, len(l.key))
	for i, column := range l.key {
		terms[i] = fmt.Sprintf("target.%s = line.%[1]s", quote(column))
	}
	return strings.Join(terms, " AND ")
}

// inTableSQL is true if the table has the key of the row named line, and otherwise NULL. Unlike
// EXISTS, it never makes the server hash the whole table.
func (l *loader) inTableSQL() string {
	return fmt.Sprintf("(SELECT true FROM %s target WHERE %s)", l.qualified(l.table), l.sameKeySQL())
}

func (l *loader) deleteSQL(lines string) string {
	return fmt.Sprintf("DELETE FROM %s target USING %s line WHERE %s", l.qualified(l.table), lines, l.sameKeySQL())
}

// setsAfter selects the lines that set a row. Steps run in no fixed order, so it counts the
// rows of the step that deletes, which makes the server finish that first.
func setsAfter(deleting string) string {
	return fmt.Sprintf(" line WHERE NOT %s AND (SELECT count(*) FROM %s) >= 0", is(deletion), deleting)
}

// step names a part of the merge, for the i-th table.
func step(name string, i int) string { return quote(fmt.Sprint("weir ", name, " ", i)) }

// updateSteps deletes rows, and then upserts the others.
func (l *loader) updateSteps(i int) string {
	latest, deleted := step("latest", i), step("deleted", i)
	return strings.Join([]string{
		fmt.Sprintf("%s AS (%s)", latest, l.latestSQL()),
		fmt.Sprintf("%s AS (%s AND %s RETURNING 1)", deleted, l.deleteSQL(latest), is(deletion)),
		fmt.Sprintf("%s AS (%s)", step("set", i), l.upsertSQL(latest+setsAfter(deleted))),
	}, ",\n")
}

// replaceSteps deletes all rows that have a line, and then inserts those that are set. A row
// that is put back keeps its values in the other columns.
func (l *loader) replaceSteps(i int, others []string) string {
	latest, deleted := step("latest", i), step("deleted", i)
	returned := "line.*"
	for _, column := range others {
		returned += ", target." + quote(column)
	}
	return strings.Join([]string{
		fmt.Sprintf("%s AS (%s)", latest, l.latestSQL()),
		fmt.Sprintf("%s AS (%s RETURNING %s)", deleted, l.deleteSQL(latest), returned),
		fmt.Sprintf("%s AS (%s)", step("put back", i), l.insertSQL(slices.Concat(l.rowColumns(), others), deleted+setsAfter(deleted))),
		fmt.Sprintf("%s AS (%s AND %s IS NULL)", step("added", i), l.insertSQL(l.rowColumns(), latest+setsAfter(deleted)), l.inTableSQL()),
	}, ",\n")
}

// replaceable reports whether replacing the table's rows can help, and would set off no foreign
// key's action. others are the columns that lines lack, and that the server does not compute.
func (l *loader) replaceable(ctx context.Context) (others []string, ok bool, err error) {
	err = l.conn.QueryRow(ctx, `SELECT
		ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = t AND attnum > 0 AND NOT attisdropped
			AND attgenerated = '' AND attname <> ALL ($2::text[])),
		(SELECT count(*) > 1 FROM pg_index WHERE indrelid IN (SELECT t UNION SELECT relid FROM pg_partition_tree(t))
			AND indimmediate AND (indisunique OR indisexclusion))
		AND NOT EXISTS (SELECT FROM pg_constraint WHERE confrelid IN (SELECT t UNION SELECT relid FROM pg_partition_tree(t)) AND confdeltype <> 'a')
		FROM to_regclass($1) t`, l.qualified(l.table), l.columns).Scan(&others, &ok)
	return others, ok, err
}

// checkKeyIsImmediate refuses a deferrable key, which the server would do only once there is a row.
func (s *session) checkKeyIsImmediate(ctx context.Context, sh shape) error {
	if !sh.deletes() {
		return nil
	}
	var deferrable bool
	err := s.conn.QueryRow(ctx, `SELECT EXISTS (SELECT FROM pg_constraint,
			LATERAL (SELECT array_agg(attname::text) FROM pg_attribute WHERE attrelid = conrelid AND attnum = ANY (conkey)) key (columns)
		WHERE conrelid = to_regclass($1) AND contype IN ('p', 'u') AND condeferrable AND columns @> $2::text[] AND columns <@ $2::text[])`,
		s.qualified(sh.table), sh.key).Scan(&deferrable)
	if err == nil && deferrable {
		return restart.Permanent(fmt.Errorf("the key (%s) of %s is DEFERRABLE, which an upsert cannot use; create it without that",
			quote(sh.key...), s.qualified(sh.table)))
	}
	return err
}
