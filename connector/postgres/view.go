package postgres

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/weir/weir"
	"github.com/weir/weir/connector/postgres/internal/copytext"
	"github.com/weir/weir/table"
)

// A TableView is a table of a job, and the table of a database that is to show it.
type TableView struct {
	shape
	// changes adds the operator that turns the table's changes into lines.
	changes func(operator string) weir.Stream[viewChange]
}

// View describes, for [Keep], the database table that has a row for each row of t. row makes that,
// as a struct that maps to columns as in a [Sink]. The database table needs a primary key or unique
// index on just the key columns. A row may change its values in them, but if two rows have the
// same at a checkpoint, the job ends.
func View[K comparable, V, R any](t table.Table[K, V], name string, row func(K, V) R, key ...string) TableView {
	sh := shape{table: name, key: slices.Clone(key)}
	layout, mistake := copytext.For[R]()
	if mistake == nil {
		sh.columns = withChange(layout.Columns)
		mistake = sh.validateKey()
	}
	if len(key) == 0 {
		mistake = errors.New("a view needs at least one key column")
	}
	return TableView{sh, func(operator string) weir.Stream[viewChange] {
		byKey := weir.KeyBy(t.Changes(), func(c table.Change[K, V]) K { return c.Key })
		return weir.Process(byKey, operator, func(s *weir.Setup[K, viewChange]) *viewEncoder[K, V, R] {
			s.RequireAlignment()
			if mistake != nil {
				s.Refuse(mistake)
				return new(viewEncoder[K, V, R])
			}
			// With other key columns, the stored keys would delete the wrong rows.
			held := weir.NewValue[tenure](s, "key "+strings.Join(sh.key, ", "))
			return &viewEncoder[K, V, R]{table: name, toRow: row, layout: layout, keyLayout: layout.Only(sh.key), held: held}
		})
	}}
}

// A tenure is the time for which a row of a table has one key in the database. It begins with an
// insertion and ends with a deletion.
//
// The lines of a tenure reach the commit in order. Those of two tenures need not, although one
// may take over the key of the other.
type tenure struct {
	ID tenureID
	// Key is the key columns, as a line.
	Key string
}

// A tenureID is random.
type tenureID [2]uint64

// A viewChange is a line on its way to the sink, or a row that has none.
type viewChange struct {
	Table  string
	Tenure tenureID
	// Row is the line. With an Error, it is the row as package fmt prints it.
	Row   string
	Error string
}

// A viewEncoder turns the changes of a table into lines.
type viewEncoder[K comparable, V, R any] struct {
	table             string
	toRow             func(K, V) R
	layout, keyLayout *copytext.Layout[R]
	held              weir.Value[tenure]
	// These spare each change some moves to the heap.
	row       R
	key, line []byte
}

func (e *viewEncoder[K, V, R]) Process(c *weir.Context[K, viewChange], next table.Change[K, V]) error {
	exists := !next.Deleted
	if exists {
		e.row = e.toRow(next.Key, next.Row)
		if err := e.encode(); err != nil {
			// As a dead letter the row is missing from the view, where its last version would mislead.
			c.Emit(viewChange{Table: e.table, Row: fmt.Sprintf("%+v", e.row), Error: err.Error()})
			exists = false
		}
	}
	emit := func(t tenure, line []byte, what change) {
		c.Emit(viewChange{Table: e.table, Tenure: t.ID, Row: string(endWith(line, what))})
	}
	old, held := e.held.Lookup()
	if held && exists && old.Key == string(e.key) {
		emit(old, e.line, update)
		return nil
	}
	if held {
		e.held.Clear()
		emit(old, e.layout.Widen(nil, []byte(old.Key), e.keyLayout.Columns), deletion)
	}
	if exists {
		now := tenure{tenureID{rand.Uint64(), rand.Uint64()}, string(e.key)}
		e.held.Set(now)
		emit(now, e.line, insertion)
	}
	return nil
}

// encode sets the key and the line of the row.
func (e *viewEncoder[K, V, R]) encode() (err error) {
	e.key, err = e.keyLayout.Append(e.key[:0], &e.row)
	if err != nil {
		return err
	}
	if i := copytext.Null(e.key); i >= 0 {
		return fmt.Errorf("the key column %q is NULL", e.keyLayout.Columns[i])
	}
	e.line, err = e.layout.Append(e.line[:0], &e.row)
	if err != nil {
		return err
	}
	// No change of the table would let the server take such a line out of a checkpoint.
	if !utf8.Valid(e.line) || slices.Contains(e.line, 0) {
		return fmt.Errorf("column %q has a NUL byte or invalid UTF-8", e.layout.Columns[copytext.NotText(e.line)])
	}
	return nil
}
