package cdc

import (
	"strconv"

	"github.com/weir/weir"
	"github.com/weir/weir/connector/postgres/internal/copytext"
	"github.com/weir/weir/table"
)

// A Database is a source of tables that change together.
type Database struct {
	source *source
	events weir.Selector[event]
}

// From adds a source that reads a database. Its name is its identity in checkpoints. conn is a
// connection string, as a URL or as keywords and values; the PG* environment variables supply what
// it leaves out.
//
// The source creates one publication and one replication slot for all its tables, under a name that
// no other job has. They stay when the job stops, and the slot retains WAL until it is resumed or
// they are dropped. A job without a checkpoint folder leaves no slot behind.
func From(job *weir.Job, name, conn string) *Database {
	s := newSource(name, conn)
	// One subtask keeps the changes in order. The monitor shares memory with it.
	events := weir.From(job, name, s).Parallelism(1).CoLocationGroup(name)
	events = weir.Transform(events, name+"/slot", s.newMonitor).Parallelism(1).CoLocationGroup(name)
	return &Database{s, events.LabelBy(func(e event) []string { return s.tables[e.Table].label })}
}

// Reload has the tables read again, once for each new value of token, such as today's date. It is
// the way on when changes have been lost, as with the slot. The job keeps its checkpoints, and its
// output moves from the old result to the new in one of them.
func (db *Database) Reload(token string) *Database {
	db.source.reload = token
	return db
}

// Table returns a table of the database. Its name is written as in SQL, such as orders or
// sales."Order Lines", and is also its identity in checkpoints.
//
// A field of the struct V takes the column that its db tag names, or else that of its name in snake
// case; the tag "-" leaves it out. Other columns are ignored. A column with NULL needs a pointer, a
// slice, a map or a scanner. key must tell the rows apart by the columns of the primary key alone.
func Table[K comparable, V any](db *Database, name string, key func(V) K) table.Table[K, V] {
	s := db.source
	wanted := wantedTable{name: name, label: []string{strconv.Itoa(len(s.tables))}}
	parser, err := copytext.ParserFor[V]()
	if err == nil {
		wanted.columns = parser.Columns
	}
	s.tables = append(s.tables, wanted)

	// The whole table is under one key, since only that allows to go through all its rows.
	events := weir.KeyBy(db.events.Select(wanted.label...), func(event) bool { return true })
	changes := weir.Process(events, name+"/rows", func(setup *weir.Setup[bool, table.Change[K, V]]) *rows[K, V] {
		if err != nil {
			setup.Refuse(err)
		}
		return newRows(setup, parser, key)
	})
	return table.FromChanges(changes.Parallelism(1), name)
}
