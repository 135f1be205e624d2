package cdc_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/weir/weir"
	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/connector/postgres/cdc"
	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/restart"
)

func TestMistakesInTheJob(t *testing.T) {
	t.Parallel()
	job := weir.NewJob("job", weir.Config{Checkpoints: checkpoint.Config{Alignment: checkpoint.AtLeastOnce}})
	cdc.Table(cdc.From(job, "source", "postgres://user:secret@localhost/db"), "items", func(n int) int { return n })
	_, err := job.Plan()
	for _, part := range []string{`"source/slot": its output is consistent only if checkpoints are aligned`, "a row must be a struct"} {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("the error lacks %q: %v", part, err)
		}
	}
}

func TestUnfitTablesAreRefusedBeforeTheyArePublished(t *testing.T) {
	t.Parallel()
	for want, ddl := range map[string]string{
		"no such table":            "",
		"give it a primary key":    "CREATE TABLE items (id bigint, name text)",
		"not deferrable":           "CREATE TABLE items (id bigint PRIMARY KEY DEFERRABLE, name text)",
		"REPLICA IDENTITY DEFAULT": items + "ALTER TABLE items REPLICA IDENTITY NOTHING",
		`"shop" is in its key`:     "CREATE TABLE items (id bigint, name text, shop int, PRIMARY KEY (shop, id))",
		`no column "name"`:         "CREATE TABLE items (id bigint PRIMARY KEY)",
		"is generated":             "CREATE TABLE items (id bigint PRIMARY KEY, name text GENERATED ALWAYS AS ('a') STORED)",
		"read each partition":      "CREATE TABLE items (id bigint PRIMARY KEY, name text) PARTITION BY HASH (id)",
		"inherit from it":          items + "CREATE TABLE child () INHERITS (items)",
		"SET LOGGED":               items + "ALTER TABLE items SET UNLOGGED",
		"no plain table":           "CREATE VIEW items AS SELECT 1 id, 'a' AS name",
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			d := newDB(t, ddl)
			d.wantEnd(d.start(itemsInto(newView[int64, item]())), "table items", want)
			if get[bool](d, "SELECT EXISTS (SELECT FROM pg_publication WHERE starts_with(pubname, 'weir_"+d.name+"'))") {
				t.Error("the table has been published")
			}
		})
	}
}

func TestKeyMustStandForThePrimaryKey(t *testing.T) {
	t.Parallel()
	for want, key := range map[string]func(item) string{
		"table.Rekey":                func(i item) string { return i.Name },
		"it panics without them":     func(i item) string { return i.Name[:1] },
		"two rows have the same key": func(item) string { return "" },
	} {
		d := newDB(t, items)
		d.wantEnd(d.start(func(db *cdc.Database) { newView[string, item]().show(cdc.Table(db, "items", key), "out") }), want)
	}
}

func TestEachMissingRightIsNamed(t *testing.T) {
	t.Parallel()
	d := newDB(t, items+"ALTER TABLE items ENABLE ROW LEVEL SECURITY")
	d.exec("CREATE ROLE " + d.name + " LOGIN PASSWORD '" + testserver.PostgresPassword + "'; GRANT USAGE ON SCHEMA " + d.name + " TO " + d.name)
	d.url = strings.Replace(d.url, "//weir:", "//"+d.name+":", 1)
	v := newView[int64, item]()
	for _, step := range []struct{ want, grant string }{
		{"ALTER ROLE " + d.name + " REPLICATION", "ALTER ROLE " + d.name + " REPLICATION"},
		{"BYPASSRLS", "ALTER ROLE " + d.name + " BYPASSRLS"},
		{"GRANT SELECT ON " + d.name + ".items", "GRANT SELECT (id, name) ON items TO " + d.name},
	} {
		d.wantEnd(d.start(itemsInto(v)), step.want)
		d.exec(step.grant)
	}
	text := d.wantEnd(d.start(itemsInto(v)), "the tables' owner")
	d.exec(regexp.MustCompile(`DROP PUBLICATION[^:]*`).FindString(text))
	d.start(itemsInto(v))
	d.wantItems(v)
}

// Each of these ends the job, also when it is resumed, and a reload is the way on.
func TestGapsAreRefusedAndReloadMendsThem(t *testing.T) {
	t.Parallel()
	const insert = "; INSERT INTO items VALUES (3, 'c')"
	for want, c := range map[string]struct {
		harm, mend string
		stopped    bool
	}{
		"is gone":                     {harm: "SELECT pg_drop_replication_slot('SLOT')" + insert, stopped: true},
		"has been altered or dropped": {harm: "ALTER PUBLICATION SLOT DROP TABLE items" + insert + "; ALTER PUBLICATION SLOT ADD TABLE items"},
		"publication":                 {harm: "DROP PUBLICATION SLOT" + insert},
		"NULL, which needs a pointer": {harm: "INSERT INTO items VALUES (3, NULL)", mend: "UPDATE items SET name = 'c'"},
		`no column "name"`:            {harm: "ALTER TABLE items RENAME name TO title" + insert, mend: "ALTER TABLE items RENAME title TO name"},
		"lacks a column":              {harm: "ALTER TABLE items RENAME name TO title" + insert + "; ALTER TABLE items RENAME title TO name"},
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			d, v := newDB(t, items), newView[int64, item]()
			h := d.start(itemsInto(v))
			d.wantItems(v)
			if c.stopped {
				d.ok(h.Stop())
				d.await("(SELECT NOT active FROM " + d.slots() + ")")
			}
			d.exec(strings.ReplaceAll(c.harm, "SLOT", d.slot()) + "; DELETE FROM items WHERE id = 1")
			if !c.stopped {
				d.wantEnd(h, want)
			}
			d.wantEnd(d.start(itemsInto(v)), want)
			v.want(d, map[int64]item{1: {1, "a"}, 2: {2, "b"}})

			d.exec(c.mend)
			d.reload = "once"
			d.start(itemsInto(v))
			d.wantItems(v)
			d.exec("INSERT INTO items VALUES (4, 'd')")
			d.wantItems(v)
		})
	}
}

func TestReloadMovesAJobToAnotherDatabaseOfTheServer(t *testing.T) {
	t.Parallel()
	d, v := newDB(t, items), newView[int64, item]()
	h := d.start(itemsInto(v))
	d.wantItems(v)
	d.ok(h.Stop())

	d.exec("CREATE DATABASE " + d.name)
	d.url += "&dbname=" + d.name
	d.conn = d.connect()
	d.exec("CREATE SCHEMA " + d.name + ";" + items + "DELETE FROM items WHERE id = 1")
	d.wantEnd(d.start(itemsInto(v)), "another server or database", "Reload")
	d.reload = "after the move"
	d.start(itemsInto(v))
	d.wantItems(v)
	d.exec("INSERT INTO items VALUES (3, 'c')")
	d.wantItems(v)
}

func TestServerThatIsUnfitOrNotTheSame(t *testing.T) {
	t.Parallel()
	own := testserver.StartPostgres(t)
	d, v := newDBOn(t, own, items), newView[int64, item]()
	d.wantEnd(d.start(itemsInto(v)), "wal_level is replica", "ALTER SYSTEM SET wal_level = logical")

	own.Configure(t, map[string]string{"postgresql.auto.conf": logical + "synchronous_standby_names = 'ANY 1 (*)'\n"})
	h := d.start(itemsInto(v))
	d.until(func() string {
		if err := h.Status().Err; !restart.IsOutage(err) || !strings.Contains(err.Error(), "synchronous_standby_names") {
			return fmt.Sprintf("got %v, want the job not to be a synchronous standby", err)
		}
		return ""
	})
	_ = h.Stop() // It may have given up by now.

	own.Configure(t, map[string]string{"postgresql.auto.conf": logical + "max_slot_wal_keep_size = 0\nrestore_command = 'false'\n"})
	d.conn = d.connect()
	catchUp := func() {
		t.Helper()
		d.exec("UPDATE items SET name = name || '+'")
		h := d.start(itemsInto(v))
		d.wantItems(v)
		d.ok(h.Stop())
	}
	catchUp()
	d.exec("UPDATE items SET name = 'x'; SELECT pg_switch_wal()")
	d.exec("UPDATE items SET name = 'y'; SELECT pg_switch_wal()")
	d.exec("CHECKPOINT")
	d.wantEnd(d.start(itemsInto(v)), "has invalidated", "max_slot_wal_keep_size", "Reload")
	d.reload = "after the invalidation"
	catchUp()

	ownURL := d.url
	d.url = newDB(t, "").url
	d.wantEnd(d.start(itemsInto(v)), "another server")
	d.url = ownURL

	// A recovery ends on a new timeline.
	own.Configure(t, map[string]string{"recovery.signal": ""})
	d.conn = d.connect()
	d.await("NOT pg_is_in_recovery()")
	d.wantEnd(d.start(itemsInto(v)), "from timeline 1 to 2")
	d.reload = "after the recovery"
	catchUp()
}
