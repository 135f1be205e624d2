package postgres_test

import (
	"cmp"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/weir/weir"
	"github.com/weir/weir/connector/postgres"
	"github.com/weir/weir/restart"
	"github.com/weir/weir/table"
	"github.com/weir/weir/weirtest"
)

type (
	nameChange = table.Change[int, string]
	names      = table.Table[int, string]
)

func set(id int, name string) nameChange { return nameChange{Key: id, Row: name} }
func del(id int) nameChange              { return nameChange{Key: id, Deleted: true} }
func toItem(id int, name string) item    { return item{id, name} }

const keyedItems = "CREATE TABLE items (id int PRIMARY KEY, name text);"

func keepItems(url string) func(names) {
	return func(t names) { postgres.Keep("out", url, postgres.View(t, "items", toItem, "id")) }
}

// A live is a running job with a table of names.
type live struct {
	*weir.Handle
	d     *db
	inbox *weir.Inbox[[]nameChange]
}

func startLive(d *db, cfg weir.Config, keep func(names)) (*live, error) {
	cfg.Logger = slog.New(slog.DiscardHandler)
	cfg.Checkpoints.Interval = cmp.Or(cfg.Checkpoints.Interval, 5*time.Millisecond)
	job := weir.NewJob("job", cfg)
	inbox := weir.NewInbox[[]nameChange](job, "in")
	changes := weir.FlatMap(inbox.Stream().Parallelism(1), func(batch []nameChange, emit func(nameChange)) error {
		for _, c := range batch {
			emit(c)
		}
		return nil
	})
	keep(table.FromChanges(changes.Parallelism(1), "names"))
	h, err := job.Start(d.Context())
	if err == nil {
		d.Cleanup(func() { _ = h.Stop() }) // the test has looked at the error, if it expects one
	}
	return &live{h, d, inbox}, err
}

func mustStart(d *db, cfg weir.Config, keep func(names)) *live {
	d.Helper()
	l, err := startLive(d, cfg, keep)
	d.ok(err)
	return l
}

// refusal returns the error with which a job ends as it starts.
func refusal(d *db, cfg weir.Config, keep func(names)) error {
	l, err := startLive(d, cfg, keep)
	if err != nil {
		return err
	}
	l.inbox.Close()
	return l.Wait()
}

// try returns once the changes, which share a checkpoint, are committed or have ended the job.
func (l *live) try(changes ...nameChange) error {
	receipt, err := l.inbox.Push(l.d.Context(), changes)
	if err == nil {
		err = receipt.Wait(l.d.Context())
	}
	if err != nil {
		return l.Wait()
	}
	return nil
}

func (l *live) apply(changes ...nameChange) {
	l.d.Helper()
	l.d.ok(l.try(changes...))
}

// Names are the key of the second view, so its rows move between keys and take over each other's.
func TestViewsChangeTogether(t *testing.T) {
	t.Parallel()
	d := newDB(t, `CREATE TABLE items (id int PRIMARY KEY, name text UNIQUE); CREATE TABLE "by name" (id int UNIQUE, name text PRIMARY KEY)`)
	url := d.proxy(notice("COPY", func() {}), loseReplyTo(commitText), cutAt("weir latest"), notice("weir latest", func() {}), cutAt(commitText))
	l := mustStart(d, weir.Config{Parallelism: 3, Restart: restart.FixedDelay{Attempts: 10}}, func(t names) {
		postgres.Keep("out", url, postgres.View(t, "items", toItem, "id"), postgres.View(t, "by name", toItem, "name"))
	})

	const both = `SELECT (SELECT coalesce(string_agg(id || name, ' ' ORDER BY id), '') FROM items),
		(SELECT coalesce(string_agg(id || name, ' ' ORDER BY id), '') FROM "by name")`
	reader, err := pgx.Connect(t.Context(), d.url)
	d.ok(err)
	defer reader.Close(t.Context())
	var seen []string
	var reading sync.WaitGroup
	done := make(chan struct{})
	stop := sync.OnceFunc(func() {
		close(done)
		reading.Wait()
	})
	defer stop()
	reading.Go(func() {
		for {
			var a, b string
			if err := reader.QueryRow(t.Context(), both).Scan(&a, &b); err != nil || a != b {
				t.Errorf("a reader sees %q and %q (%v)", a, b, err)
				return
			}
			seen = append(seen, a)
			select {
			case <-done:
				return
			case <-time.After(time.Millisecond):
			}
		}
	})

	random := rand.New(rand.NewPCG(1, 2))
	states := []string{""}
	for round := range 24 {
		var changes []nameChange
		model := map[int]string{}
		for id, n := range random.Perm(12) {
			changes = append(changes, set(id, "passing"), del(id))
			if random.IntN(4) > 0 {
				model[id] = string(rune('a' + n))
				changes = append(changes, set(id, model[id]))
			}
		}
		var rows []string
		for _, id := range slices.Sorted(maps.Keys(model)) {
			rows = append(rows, fmt.Sprint(id, model[id]))
		}
		states = append(states, strings.Join(rows, " "))
		l.apply(changes...)
		d.want(both, fmt.Sprintf("(%q,%[1]q)", states[round+1]))
		if round%8 == 7 {
			d.ok(l.Rescale(t.Context(), 1+round/8))
		}
	}
	stop()
	for _, state := range seen {
		i := slices.Index(states, state)
		if i < 0 {
			t.Fatalf("a reader sees %q, which is no state of the table, or an earlier one", state)
		}
		states = states[i:]
	}
	if failures := l.Status().Failures; len(failures) != 3 {
		t.Errorf("got the failures %v, want one for each cut", failures)
	}
}

// With this many keys, a table emits several changes for one of them in a checkpoint.
func TestLargeCheckpointOfAView(t *testing.T) {
	t.Parallel()
	d := newDB(t, keyedItems)
	const n = 20_000
	var changes []nameChange
	for id := range n {
		changes = append(changes, set(id, "all the same"))
	}
	for id := range n {
		changes = append(changes, del(id))
	}
	for id := 0; id < n; id += 2 {
		changes = append(changes, set(id, fmt.Sprint(id)))
	}
	binary := make(chan struct{})
	url := d.proxy(notice("FORMAT binary", func() { close(binary) }))
	l := mustStart(d, weir.Config{}, func(t names) { postgres.Keep("out", url, postgres.View(t, "items", toItem, "id")).Parallelism(3) })
	l.apply(changes...)
	d.want("SELECT count(*), bool_and(name = id::text AND id % 2 = 0) FROM items", "(10000,t)")
	select {
	case <-binary:
	default:
		t.Error("the rows did not go by binary COPY")
	}
}

func TestRowsSwapUniqueValues(t *testing.T) {
	t.Parallel()
	const ddl = `CREATE DOMAIN word AS text NOT NULL;
		CREATE TABLE items (id int PRIMARY KEY, name word %s, serial int GENERATED ALWAYS AS IDENTITY, twice int GENERATED ALWAYS AS (2 * id) STORED);
		CREATE TABLE notes (id int REFERENCES items %s)`
	for _, c := range []struct {
		unique, action string
		works          bool
	}{{"UNIQUE", "", true}, {"UNIQUE DEFERRABLE", "ON DELETE CASCADE", true}, {"UNIQUE", "ON DELETE CASCADE", false}} {
		d := newDB(t, fmt.Sprintf(ddl, c.unique, c.action))
		l := mustStart(d, weir.Config{}, keepItems(d.url))
		l.apply(set(1, "a"), set(2, "b"), set(3, "c"))
		d.exec("INSERT INTO notes VALUES (1)")
		err := l.try(set(1, "b"), set(2, "a"), del(3), set(4, "c"))
		if c.works {
			d.ok(err)
			d.want("SELECT id, name, least(serial, 4), twice FROM items ORDER BY id", "(1,b,1,2)", "(2,a,2,4)", "(4,c,4,8)")
		} else {
			wantPermanent(t, err, `column "name"`, "change the table")
		}
		d.want("SELECT * FROM notes", "(1)")
	}
}

func TestViewsReferToEachOther(t *testing.T) {
	t.Parallel()
	type group struct {
		Name  string
		First int
	}
	d := newDB(t, keyedItems+`CREATE TABLE groups (name text PRIMARY KEY, first int REFERENCES items ON DELETE RESTRICT);
		ALTER TABLE items ADD FOREIGN KEY (name) REFERENCES groups`)
	l := mustStart(d, weir.Config{Parallelism: 2}, func(t names) {
		ids := table.Map(t, func(id int, name string) item { return item{id, name} })
		firsts := table.Min(table.GroupBy(ids, func(_ int, i item) string { return i.Name }), "firsts", func(i item) int { return i.ID })
		postgres.Keep("out", d.url, postgres.View(t, "items", toItem, "id"),
			postgres.View(firsts, "groups", func(name string, first int) group { return group{name, first} }, "name"))
	})
	l.apply(set(1, "a"), set(2, "a"), set(3, "b"))
	l.apply(del(1), set(3, "c"), set(0, "c"))
	d.want("SELECT * FROM groups ORDER BY name", "(a,2)", "(c,0)")
	l.apply(del(0), del(2), del(3))
	d.want("SELECT name FROM groups UNION SELECT name FROM items")
}

func TestTwoRowsWithOneKeyEndTheJob(t *testing.T) {
	t.Parallel()
	for _, batches := range [][][]nameChange{
		{{set(1, "1"), set(2, "1")}},
		{{set(1, "1")}, {set(2, "1.0")}},
		{{set(1, "1"), set(2, "2")}, {set(1, "1"), set(2, "1.00")}},
	} {
		d := newDB(t, "CREATE TABLE items (id int, name numeric PRIMARY KEY)")
		l := mustStart(d, weir.Config{Parallelism: 2}, func(t names) { postgres.Keep("out", d.url, postgres.View(t, "items", toItem, "name")) })
		for _, batch := range batches[:len(batches)-1] {
			l.apply(batch...)
		}
		wantPermanent(t, l.try(batches[len(batches)-1]...), `two rows have the key ("name") = (1`, "table.GroupBy")
	}
}

func TestViewFollowsOneHistory(t *testing.T) {
	t.Parallel()
	d := newDB(t, keyedItems+"CREATE TABLE others (LIKE items INCLUDING ALL); INSERT INTO items VALUES (9, 'old')")
	keep := keepItems(d.url)
	first := weir.Config{CheckpointDir: t.TempDir(), SavepointDir: t.TempDir()}
	wantPermanent(t, refusal(d, first, keep), "has rows", `TRUNCATE "items"`)
	d.exec("TRUNCATE items")
	l := mustStart(d, first, keep)
	l.apply(set(1, "a"), set(2, "b"))
	early, err := l.Savepoint(t.Context())
	d.ok(err)
	l.apply(set(3, "c"))
	late, err := l.StopWithSavepoint(t.Context())
	d.ok(err)
	d.ok(l.Wait())

	restored := func(path string, rewind bool) weir.Config {
		cfg := weir.Config{CheckpointDir: t.TempDir()}
		cfg.Restore.Path = path
		cfg.Restore.Rewind = rewind
		return cfg
	}
	wantPermanent(t, refusal(d, restored(early, true), keep), "can neither go back")
	wantPermanent(t, refusal(d, restored(late, false), func(t names) {
		postgres.Keep("out", d.url, postgres.View(t, "items", toItem, "id"), postgres.View(t, "others", toItem, "id"))
	}), `has not kept "others"`)
	wantPermanent(t, refusal(d, restored(late, false), func(t names) {
		postgres.Keep("out", d.url, postgres.View(t, "items", toItem, "id"))
		postgres.Keep("added", d.url, postgres.View(t, "others", toItem, "id"))
	}), `has not kept "others"`)

	l = mustStart(d, restored(late, false), func(t names) {
		postgres.Keep("renamed", d.url, postgres.View(t, "items", toItem, "id")).Formerly("out")
	})
	l.apply(del(1))
	l.apply(set(2, "B"))
	d.want("SELECT * FROM items ORDER BY id", "(2,B)", "(3,c)")
	wantPermanent(t, refusal(d, first, keep), "another job with the same past")

	// A job that starts over takes the view from one that still runs.
	d.exec("TRUNCATE items")
	mustStart(d, weir.Config{}, keep).apply(set(7, "new"))
	wantPermanent(t, l.try(set(4, "d")), `another job has taken over "items"`)
	d.want("SELECT * FROM items", "(7,new)")
}

func TestViewThatWasLeftOutCannotReturn(t *testing.T) {
	t.Parallel()
	d := newDB(t, keyedItems+"CREATE TABLE others (LIKE items INCLUDING ALL)")
	both := func(t names) {
		postgres.Keep("out", d.url, postgres.View(t, "items", toItem, "id"), postgres.View(t, "others", toItem, "id"))
	}
	cfg := weir.Config{CheckpointDir: t.TempDir()}
	for id, keep := range []func(names){both, keepItems(d.url)} {
		l := mustStart(d, cfg, keep)
		l.apply(set(id, "a"))
		d.ok(l.Stop())
		d.ok(l.Wait())
		cfg.Restore.AllowNonRestoredState = true
	}
	wantPermanent(t, refusal(d, cfg, both), `has not kept "others"`)
}

func TestViewNoticesLostCommits(t *testing.T) {
	t.Parallel()
	d := newDB(t, keyedItems)
	l := mustStart(d, weir.Config{}, keepItems(d.url))
	l.apply(set(1, "a"))
	restore := d.backup()
	l.apply(del(1))
	restore()
	l.inbox.Close()
	wantPermanent(t, l.Wait(), wentBack, "start over")
}

func TestUnwritableRowLeavesTheView(t *testing.T) {
	t.Parallel()
	type letter struct{ Text string }
	d := newDB(t, keyedItems+"CREATE TABLE letters (text text)")
	l := mustStart(d, weir.Config{}, func(t names) {
		letters := postgres.Keep("out", d.url, postgres.View(t, "items", toItem, "id")).DeadLetters()
		rows := weir.Map(letters, func(l weir.DeadLetter[string]) letter { return letter{l.Record} })
		weir.To(rows, "letters", postgres.Append[letter](d.url, "letters"))
	})
	l.apply(set(1, "a"), set(2, "b"))
	l.apply(set(1, "bad\x00"))
	d.want("SELECT * FROM items", "(2,b)")
	d.want("SELECT text LIKE '%Name:bad%NUL byte%' FROM letters", "(t)")
	l.apply(set(1, "good"), del(2))
	d.want("SELECT * FROM items", "(1,good)")

	d = newDB(t, keyedItems)
	type row struct{ ID *int }
	l = mustStart(d, weir.Config{}, func(t names) {
		postgres.Keep("out", d.url, postgres.View(t, "items", func(int, string) row { return row{} }, "id"))
	})
	wantPermanent(t, l.try(set(1, "a")), `key column "id" is NULL`, "DeadLetters")
}

func TestMistakesInViewsFailTheStart(t *testing.T) {
	t.Parallel()
	d := newDB(t, keyedItems+"CREATE TABLE late (id int PRIMARY KEY DEFERRABLE, name text)")
	d.exec(fmt.Sprintf("CREATE USER %s PASSWORD 'pw'; GRANT ALL ON SCHEMA %[1]s TO %[1]s; GRANT SELECT, INSERT, UPDATE ON items TO %[1]s", d.schema))
	for _, c := range []struct {
		want, url, table string
		key              []string
	}{
		{`UPDATE and DELETE on "items"`, d.url + "&password=pw&user=" + d.schema, "items", []string{"id"}},
		{`create it with the columns ("id", "name")`, d.url, "nothing", []string{"id"}},
		{`unique index on ("name")`, d.url, "items", []string{"name"}},
		{"is DEFERRABLE", d.url, "late", []string{"id"}},
		{"at least one key column", d.url, "items", nil},
		{`key column "ID"`, d.url, "items", []string{"ID"}},
		{"a table of their own", d.url, "weir_commits", []string{"id"}},
	} {
		err := refusal(d, weir.Config{}, func(t names) { postgres.Keep("out", c.url, postgres.View(t, c.table, toItem, c.key...)) })
		if !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}

func TestCommitsShareAConnectionAndAStage(t *testing.T) {
	t.Parallel()
	const name = `it's "%s".$1`
	d := newDB(t, `CREATE TABLE "it's ""%s"".$1" (id int PRIMARY KEY, name numeric(5, 1), pid int DEFAULT pg_backend_pid(), stages text);
		CREATE FUNCTION stages() RETURNS text LANGUAGE sql AS
		'SELECT array_agg(relfilenode ORDER BY oid)::text FROM pg_class WHERE relnamespace = pg_my_temp_schema()'`)
	quoted := pgx.Identifier{name}.Sanitize()
	d.exec("ALTER TABLE " + quoted + " ALTER stages SET DEFAULT stages()")
	l := mustStart(d, weir.Config{Parallelism: 2}, func(t names) {
		postgres.Keep("out", d.url, postgres.View(t, name, toItem, "id")).Schema(d.schema).MarkerTable("m'")
	})
	for id := range 3 {
		l.apply(set(id, "1"))
	}
	d.want("SELECT count(DISTINCT pid), count(DISTINCT stages) FROM "+quoted, "(1,1)")

	d.exec("ALTER TABLE " + quoted + " ALTER name TYPE numeric(5, 2)")
	l.apply(set(0, "1.25"))
	d.want("SELECT name FROM "+quoted+" WHERE id = 0", "(1.25)")

	d.exec("SELECT pg_terminate_backend(pid, 60000) FROM " + quoted + " WHERE id = 0")
	l.apply(del(0))
	d.want("SELECT count(*) FROM "+quoted, "(2)")
	if failures := l.Status().Failures; len(failures) > 0 {
		t.Errorf("a connection that was closed while it idled has failed the job: %v", failures)
	}
}

type command struct {
	ID     int
	Name   string
	Delete bool `db:"-"`
}

func deleting(url string) *postgres.Sink[command] {
	return postgres.Upsert[command](url, "items", "id").DeleteIf(func(c command) bool { return c.Delete })
}

func TestDeleteIfKeepsEachKeyInOrder(t *testing.T) {
	t.Parallel()
	d := newDB(t, "CREATE TABLE items (id int PRIMARY KEY, name int NOT NULL); INSERT INTO items VALUES (0, 0), (100, 0)")
	var commands []command
	for id := range 50 {
		commands = append(commands, command{id, "1", false}, command{id, "no number", true})
		if id%2 == 1 {
			commands = append(commands, command{id, "2", false})
		}
	}
	cfg := weir.Config{Parallelism: 4, Logger: slog.New(slog.DiscardHandler)}
	job := weir.NewJob("job", cfg)
	weir.To(weir.From(job, "in", weirtest.Records(commands)).Parallelism(1), "out", deleting(d.url))
	d.ok(job.Run(t.Context()))
	d.want("SELECT name, id % 2, count(*) FROM items GROUP BY 1, 2 ORDER BY 1", "(0,0,1)", "(2,1,25)")

	job = weir.NewJob("job", cfg)
	weir.To(weir.From(job, "in", weirtest.Records(commands)).Rebalance(), "out", deleting(d.url))
	if err := job.Run(t.Context()); !strings.Contains(fmt.Sprint(err), "partitions it by key") {
		t.Errorf("got %v, want a refusal to rebalance", err)
	}
	wantPermanent(t, run(t, weir.Config{}, postgres.Append[command](d.url, "items").DeleteIf(func(command) bool { return true })), "use Upsert")
}

func TestDeletesOfFailedCheckpointsJoinTheNext(t *testing.T) {
	t.Parallel()
	d := newDB(t, "CREATE TABLE items (id int PRIMARY KEY, name text UNIQUE); INSERT INTO items VALUES (1, 'a'), (2, 'b'), (3, 'c')")
	sink := begin(d, deleting(d.url))
	first := prepare(d, sink, 1, 1, command{1, "b", false}, command{3, "", true}, command{4, "b", false})
	second := prepare(d, sink, 1, 2, command{2, "a", false}, command{3, "back", false}, command{4, "", true})
	for epoch := range uint64(2) {
		d.ok(sink.Recover(t.Context(), startAt(2+epoch, second), slices.Concat(second, first)))
		d.want("SELECT * FROM items ORDER BY id", "(1,b)", "(2,a)", "(3,back)")
	}
}

func TestRejectedDelete(t *testing.T) {
	t.Parallel()
	d := newDB(t, keyedItems+"INSERT INTO items VALUES (1, 'a'), (2, 'b'); CREATE TABLE notes (id int REFERENCES items); INSERT INTO notes VALUES (1)")
	d.ok(run(t, weir.Config{}, deleting(d.url).RejectTable("rejects"), command{1, "", true}, command{2, "", true}, command{3, "c", false}))
	d.want("SELECT * FROM items ORDER BY id", "(1,a)", "(3,c)")
	d.want(`SELECT columns[3], line = convert_to(E'1\t\\N\td\n', 'UTF8') FROM rejects`, `("weir change",t)`)
}
