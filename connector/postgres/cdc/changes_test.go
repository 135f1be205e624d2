package cdc_test

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/weir/weir"
	"github.com/weir/weir/connector/postgres/cdc"
	"github.com/weir/weir/table"
	"github.com/weir/weir/weirtest"
)

func TestEveryKindOfChange(t *testing.T) {
	t.Parallel()
	for name, identity := range map[string]string{"default": "DEFAULT", "full": "FULL", "index": "USING INDEX by_id"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := newDB(t, items+`ALTER TABLE items ADD other int, ALTER name SET STORAGE EXTERNAL;
				CREATE UNIQUE INDEX by_id ON items (id) INCLUDE (other); ALTER TABLE items REPLICA IDENTITY `+identity+`;
				INSERT INTO items VALUES (3, repeat('in the snapshot', 1000))`)
			v := newView[int64, item]()
			h := d.start(itemsInto(v))
			d.wantItems(v)
			for _, change := range []string{
				"INSERT INTO items VALUES (4, repeat('larger than the buffer', 20000)), (5, '')",
				"UPDATE items SET name = 'c' WHERE id = 1; DELETE FROM items WHERE id = 2",
				"UPDATE items SET other = 1; INSERT INTO items VALUES (6, 'the large values have not changed')",
				"UPDATE items SET id = id + 10",
				"ALTER TABLE items ADD added text DEFAULT 'x', ADD twice bigint; UPDATE items SET id = -id",
				"BEGIN; DELETE FROM items WHERE id = -11; SAVEPOINT s; DELETE FROM items; ROLLBACK TO s; COMMIT",
				"INSERT INTO items VALUES (7, 'before'); TRUNCATE items; INSERT INTO items VALUES (-13, 'after')",
				"TRUNCATE items",
			} {
				d.exec(change)
				d.wantItems(v)
			}
			if status := h.Status(); status.Restarts > 0 {
				t.Errorf("the job has restarted: %v", status.Err)
			}
		})
	}
}

func TestQuotedNamesAndALargeKeyOfSeveralColumns(t *testing.T) {
	t.Parallel()
	type key struct {
		Path string `db:"The \"Path\""`
		Line int
	}
	type row struct {
		Text string
		Path string `db:"The \"Path\""`
		Line int
	}
	d := newDB(t, `CREATE TABLE "It's; Odd" (line int, "The ""Path""" text, text text, PRIMARY KEY ("The ""Path""", line));
		ALTER TABLE "It's; Odd" ALTER "The ""Path""" SET STORAGE EXTERNAL;
		INSERT INTO "It's; Odd" VALUES (1, repeat('p', 2200), 'a'), (2, 'q', 'b')`)
	v, long := newView[key, row](), strings.Repeat("p", 2200)
	d.start(func(db *cdc.Database) {
		v.show(cdc.Table(db, d.name+`."It's; Odd"`, func(r row) key { return key{r.Path, r.Line} }), "out")
	})
	v.want(d, map[key]row{{long, 1}: {"a", long, 1}, {"q", 2}: {"b", "q", 2}})
	d.exec(`UPDATE "It's; Odd" SET text = 'c'; UPDATE "It's; Odd" SET line = line + 5`)
	v.want(d, map[key]row{{long, 6}: {"c", long, 6}, {"q", 7}: {"c", "q", 7}})
}

func TestValuesAreTheSameInTheSnapshotAndInChanges(t *testing.T) {
	t.Parallel()
	type details struct{ A []int }
	type row struct {
		ID                  int32
		Text, Exact, Mood   string
		Missing, Present    *string
		Flag                bool
		Ratio, Endless      float64
		At, Day, Ancient    time.Time
		Wait                time.Duration
		Blob                []byte
		Raw                 json.RawMessage
		Details             details
		Words               []*string
		Grid                [][]int
		Blobs               [][]byte
		UUID                uuid.UUID
		MaybeAt             sql.NullTime
		MaybeCount, NoCount sql.NullInt64
	}
	const values = `E'a\tb\n\\N\\ \b\f\r\013é', 1.50, 'glad', NULL, '', true, 0.1::float8 + 0.2, '-Infinity',
		'2024-02-29 23:00:00.000123-02', '12024-02-29', '0044-03-15 12:00 BC', '-1 day 00:00:01.5', '\x005c', '[1, 2]', '{"A": [3]}',
		ARRAY['a,"}\', NULL, 'NULL', ''], '[0:1][0:1]={{1,2},{3,4}}', ARRAY['\x01'::bytea], '00000000-0000-0000-0000-000000000001', '2020-01-02', 7, NULL`
	d := newDB(t, `CREATE TYPE mood AS ENUM ('glad'); CREATE DOMAIN blob AS bytea;
		CREATE TABLE things (id int PRIMARY KEY, text text, exact numeric, mood mood, missing text, present text, flag bool, ratio float8, endless float8,
			at timestamptz, day date, ancient timestamp, wait interval, blob blob, raw jsonb, details json,
			words text[], grid int[], blobs bytea[], uuid uuid, maybe_at timestamptz, maybe_count int, no_count int);
		INSERT INTO things VALUES (1, `+values+")")
	d.url += "&DateStyle=German&TimeZone=Asia/Kolkata&IntervalStyle=iso_8601&bytea_output=escape&extra_float_digits=0"
	v := newView[int32, row]()
	d.start(func(db *cdc.Database) { v.show(cdc.Table(db, "things", func(r row) int32 { return r.ID }), "out") })
	first := row{
		ID: 1, Text: "a\tb\n\\N\\ \b\f\r\vé", Exact: "1.50", Mood: "glad", Present: new(""), Flag: true, Ratio: 0.30000000000000004, Endless: math.Inf(-1),
		At: time.Date(2024, 3, 1, 1, 0, 0, 123000, time.UTC), Day: time.Date(12024, 2, 29, 0, 0, 0, 0, time.UTC), Ancient: time.Date(-43, 3, 15, 12, 0, 0, 0, time.UTC),
		Wait: -24*time.Hour + 1500*time.Millisecond, Blob: []byte{0, '\\'}, Raw: json.RawMessage("[1, 2]"), Details: details{[]int{3}},
		Words: []*string{new(`a,"}\`), nil, new("NULL"), new("")}, Grid: [][]int{{1, 2}, {3, 4}}, Blobs: [][]byte{{1}}, UUID: uuid.UUID{15: 1},
		MaybeAt: sql.NullTime{Time: time.Date(2020, 1, 2, 0, 0, 0, 0, time.UTC), Valid: true}, MaybeCount: sql.NullInt64{Int64: 7, Valid: true},
	}
	v.want(d, map[int32]row{1: first})
	d.exec("INSERT INTO things VALUES (2, " + values + ")")
	second := first
	second.ID = 2
	v.want(d, map[int32]row{1: first, 2: second})
}

// The server sends no change for the rows that these statements alter.
func TestTablesAreReadAgainAfterDDLThatChangesRows(t *testing.T) {
	t.Parallel()
	d := newDB(t, "CREATE TYPE letter AS ENUM ('a', 'b', 'new');"+strings.Replace(items, "text", "letter", 1))
	v := newView[int64, item]()
	v.onCommit = func(rows map[int64]item) error {
		// Each statement below changes the first row, and then adds one like it.
		if newest := rows[int64(len(rows))]; len(rows) < 2 || len(rows) > 2 && newest.Name != rows[1].Name {
			t.Errorf("the table never had these rows: %v", rows)
		}
		return nil
	}
	d.start(itemsInto(v))
	d.wantItems(v)
	for _, ddl := range []string{
		"ALTER TYPE letter RENAME VALUE 'a' TO 'renamed'",
		"ALTER TABLE items ALTER name TYPE text USING name::text || '!'",
		"ALTER TABLE items ALTER name TYPE text USING upper(name)",
		"ALTER TABLE items DROP name; ALTER TABLE items ADD name text DEFAULT 'again'",
		"ALTER TABLE items RENAME TO old; CREATE TABLE items (LIKE old INCLUDING ALL); INSERT INTO items SELECT id, 'swapped' FROM old",
	} {
		d.exec(ddl + "; INSERT INTO items SELECT (SELECT max(id) + 1 FROM items), name FROM items WHERE id = 1")
		d.wantItems(v)
	}
}

func TestTablesAreReadAgainAfterANestedEnumIsRenamed(t *testing.T) {
	t.Parallel()
	for column, value := range map[string]string{"pair": "(a,1)", "span": "[a,b)", "pairs": `{"(a,1)"}`} {
		t.Run(column, func(t *testing.T) {
			t.Parallel()
			d := newDB(t, `CREATE TYPE letter AS ENUM ('a', 'b'); CREATE TYPE pair AS (l letter, n int);
				CREATE TYPE span AS RANGE (subtype = letter); CREATE DOMAIN pairs AS pair[];
				CREATE TABLE items (id bigint PRIMARY KEY, name `+column+"); INSERT INTO items VALUES (1, '"+value+"')")
			v := newView[int64, item]()
			d.start(itemsInto(v))
			v.want(d, map[int64]item{1: {1, value}})
			d.exec("ALTER TYPE letter RENAME VALUE 'a' TO 'z'")
			v.want(d, map[int64]item{1: {1, strings.Replace(value, "a", "z", 1)}})
		})
	}
}

func TestChangeToARowWhoseKeyHasBeenRewritten(t *testing.T) {
	t.Parallel()
	d, v := newDB(t, items), newView[int64, item]()
	d.cfg.Checkpoints.Interval = 500 * time.Millisecond // The change must not come together with a barrier.
	d.start(itemsInto(v))
	d.wantItems(v)
	d.exec("ALTER TABLE items ALTER id TYPE bigint USING id + 10; DELETE FROM items WHERE id = 11")
	d.wantItems(v)
}

func TestDDLIsNoticedThoughItsCommitIsSentBeforeItShows(t *testing.T) {
	t.Parallel()
	d, v := newDB(t, items), newView[int64, item]()
	v.onCommit = func(rows map[int64]item) error {
		if len(rows) == 3 && rows[1].Name != "A" {
			t.Errorf("the table never had these rows: %v", rows)
		}
		return nil
	}
	d.start(itemsInto(v))
	d.wantItems(v)
	writer, committed := d.connect(), make(chan error, 1)
	pid := fmt.Sprint(writer.PgConn().PID())
	go func() {
		_, err := writer.Exec(t.Context(), "SET synchronous_commit = on; ALTER TABLE items ALTER name TYPE text USING upper(name); INSERT INTO items VALUES (3, 'C')")
		committed <- err
	}()
	d.await("(SELECT wait_event = 'SyncRep' FROM pg_stat_activity WHERE pid = " + pid + ")")
	d.awaitStatusAfter("sent_lsn >= '" + get[string](d, "SELECT pg_current_wal_flush_lsn()::text") + "'")
	d.awaitStatusAfter("true")
	d.exec("SELECT pg_cancel_backend(" + pid + ")") // This ends the wait, and the commit stands.
	d.ok(<-committed)
	d.wantItems(v)
}

func TestCommitIsStillAwaitedAfterAWaitHasFailed(t *testing.T) {
	t.Parallel()
	d := newDB(t, "")
	d.exec("BEGIN")
	await := cdc.AwaitCommit(uint32(get[int64](d, "SELECT txid_current()")))
	other := d.connect()
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	for i := range 2 {
		if await(ended, other) == nil {
			t.Errorf("wait %d has ended before the commit", i+1)
		}
	}
	d.exec("COMMIT")
	d.ok(await(t.Context(), other))
}

func TestTableIsAddedToAJob(t *testing.T) {
	t.Parallel()
	d := newDB(t, items+"CREATE TABLE more (LIKE items INCLUDING ALL); INSERT INTO more VALUES (7, 'old')")
	v, more := newView[int64, item](), newView[int64, item]()
	h := d.start(itemsInto(v))
	d.wantItems(v)
	d.ok(h.Stop())
	d.exec("DELETE FROM items WHERE id = 1")
	d.start(func(db *cdc.Database) {
		more.show(cdc.Table(db, "more", itemID), "more out")
		itemsInto(v)(db)
	})
	more.want(d, map[int64]item{7: {7, "old"}})
	d.exec("INSERT INTO more VALUES (8, 'new'); INSERT INTO items VALUES (3, 'c')")
	more.want(d, map[int64]item{7: {7, "old"}, 8: {8, "new"}})
	d.wantItems(v)
}

func TestWindowsFireOnAStreamThatIsJoinedWithATable(t *testing.T) {
	t.Parallel()
	d, v := newDB(t, items), newView[int64, int]()
	job := weir.NewJob("job", d.cfg)
	rows := cdc.Table(cdc.From(job, d.name, d.url), "items", itemID)
	self := func(id int64) int64 { return id }
	clicks := weir.From(job, "clicks", weirtest.Records([]int64{1, 1, 2})).EventTime(func(int64) time.Time { return time.Unix(1e9, 0) }, 0)
	joined := table.Lookup(weir.KeyBy(clicks, self), rows, "joined", func(id int64, _ *item) int64 { return id })
	counts := weir.Aggregate(weir.KeyBy(joined, self).Tumbling(time.Minute), "counts", func(n int, _ int64) int { return n + 1 }, nil)
	weir.To(weir.Map(counts, func(r weir.Result[int64, int]) table.Change[int64, int] {
		return table.Change[int64, int]{Key: r.Key, Row: r.Value}
	}), "out", v)
	h, err := job.Start(t.Context())
	d.ok(err)
	v.want(d, map[int64]int{1: 2, 2: 1})
	d.ok(h.Stop())
}

func TestRowGainsAField(t *testing.T) {
	t.Parallel()
	d, v := newDB(t, items), newView[int64, item]()
	h := d.start(itemsInto(v))
	d.wantItems(v)
	d.exec("ALTER TABLE items ADD suffix text DEFAULT '!'")
	d.ok(h.Stop())

	type longer struct {
		ID           int64
		Name, Suffix string
	}
	d.start(func(db *cdc.Database) {
		rows := cdc.Table(db, "items", func(l longer) int64 { return l.ID })
		v.show(table.Map(rows, func(id int64, l longer) item { return item{id, l.Name + l.Suffix} }), "out")
	})
	v.want(d, map[int64]item{1: {1, "a!"}, 2: {2, "b!"}})
}
