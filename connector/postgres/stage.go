package postgres

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
)

// A stage is a temporary table that takes lines on their way to an upsert, and numbers them.
//
// It lasts as long as the connection and is emptied at each commit, since one for each commit
// would bloat the server's catalog. Its name is a hash of its definition and of the types that
// the table's columns have. So a table that is altered under a running job gets a new one.

const (
	// numberColumn says in which order lines came to a stage.
	numberColumn = "weir number"
	// changeColumn is the last value of lines that may delete. It holds a change.
	changeColumn = "weir change"
)

// A change is what a line does to the row with its key.
type change byte

const (
	update    change = 'u' // sets the row, whether or not there is one
	insertion change = 'i' // sets a row that a view must not have yet
	deletion  change = 'd'
)

func withChange(columns []string) []string { return slices.Concat(columns, []string{changeColumn}) }

// endWith adds a change to the last of lines.
func endWith(lines []byte, c change) []byte { return append(lines[:len(lines)-1], '\t', byte(c), '\n') }

// changeOf returns the change that the last of lines ends with.
func changeOf(lines []byte) change { return change(lines[len(lines)-2]) }

// is returns the SQL condition that a staged line has the change.
func is(c change) string { return fmt.Sprintf("%s = '%c'", quote(changeColumn), c) }

func (sh shape) deletes() bool { return slices.Contains(sh.columns, changeColumn) }

// rowColumns returns the columns that the table has too.
func (sh shape) rowColumns() []string {
	if sh.deletes() {
		return sh.columns[:len(sh.columns)-1]
	}
	return sh.columns
}

// readyStage returns the statement, if any, after which the loader has the empty stage that it needs.
func (l *loader) readyStage(ctx context.Context) (string, error) {
	if len(l.key) == 0 {
		return "", nil
	}
	if l.stage == "" {
		name, exists, err := l.findStage(ctx)
		if err != nil {
			return "", err
		}
		l.stage = "pg_temp." + quote(name)
		if !exists {
			return l.createStageSQL(), nil
		}
	}
	if l.filled[l.stage] {
		return "TRUNCATE " + l.stage, nil
	}
	return "", nil
}

// findStage asks the server, since a rollback or a pooler can take a stage away.
func (l *loader) findStage(ctx context.Context) (name string, exists bool, err error) {
	table := l.qualified(l.table)
	definition := fmt.Sprintf("%q", l.shape)
	// The first statement locks the table, so that its types stay as they are.
	results, err := l.conn.PgConn().Exec(ctx, fmt.Sprintf(`SELECT %s FROM %s WHERE false;
		SELECT name, to_regclass('pg_temp.' || name) IS NOT NULL FROM (
			SELECT 'weir_%.8x_' || left(encode(sha256(textsend(array_agg((attname, atttypid, atttypmod, attcollation) ORDER BY attnum)::text)), 'hex'), 16)
			FROM pg_attribute WHERE attrelid = %s::regclass) stage (name)`,
		quote(l.rowColumns()...), table, sha256.Sum256([]byte(definition)), literal(table))).ReadAll()
	if err != nil {
		return "", false, err
	}
	row := results[1].Rows[0]
	return string(row[0]), string(row[1]) == "t", nil
}

func (l *loader) createStageSQL() string {
	var values, constraints []string
	for _, column := range l.columns {
		name := quote(column)
		switch {
		case column == changeColumn:
			values = append(values, "NULL::text AS "+name)
		case slices.Contains(l.key, column):
			values = append(values, name)
			// NULL keys are equal for DISTINCT and not for an index, so rows would go missing.
			constraints = append(constraints, ", ALTER "+name+" SET NOT NULL")
		case l.deletes():
			// This turns a domain into its base type, which takes the NULL that a deletion has here.
			values = append(values, fmt.Sprintf("coalesce(%s, NULL) AS %[1]s", name))
		default:
			values = append(values, name)
		}
	}
	return fmt.Sprintf(`CREATE TEMPORARY TABLE %[1]s ON COMMIT DELETE ROWS AS SELECT %[2]s FROM %[3]s WITH NO DATA;
		ALTER TABLE %[1]s ADD %[4]s bigint GENERATED ALWAYS AS IDENTITY (CACHE 100000)%[5]s`,
		l.stage, strings.Join(values, ", "), l.qualified(l.table), quote(numberColumn), strings.Join(constraints, ""))
}
