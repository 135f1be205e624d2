package postgres_test

import (
	"bytes"
	"database/sql"
	"encoding/json"
	"fmt"
	"io/fs"
	"log/slog"
	"math"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"github.com/shopspring/decimal"

	"github.com/weir/weir"
	"github.com/weir/weir/connector/postgres"
	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/restart"
	"github.com/weir/weir/weirtest"
)

func TestContract(t *testing.T) {
	t.Parallel()
	contract := func(ddl, visible string, sink func(url string) *postgres.Sink[item]) func(*testing.T) {
		return func(t *testing.T) {
			t.Parallel()
			weirtest.SinkContract[item, postgres.Txn]{
				Into: func(t *testing.T) (func() weir.Sink[item, postgres.Txn], func() []int) {
					d := newDB(t, ddl)
					return func() weir.Sink[item, postgres.Txn] { return sink(d.url) }, func() []int { return column[int](d, visible) }
				},
				Record: func(n int) item { return item{ID: n} },
			}.Run(t)
		}
	}
	t.Run("append", contract(items, "SELECT id FROM items", func(url string) *postgres.Sink[item] {
		return postgres.Append[item](url, "items")
	}))
	// An upsert would hide a repeat, so a trigger counts them.
	const counted = `CREATE TABLE items (id int PRIMARY KEY, name text, writes int DEFAULT 1);
		CREATE FUNCTION tally() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.writes = OLD.writes + 1; RETURN NEW; END';
		CREATE TRIGGER tally BEFORE UPDATE ON items FOR EACH ROW EXECUTE FUNCTION tally()`
	t.Run("upsert", contract(counted, "SELECT id FROM items, generate_series(1, writes)", func(url string) *postgres.Sink[item] {
		return postgres.Upsert[item](url, "items", "id")
	}))
}

func TestTypes(t *testing.T) {
	t.Parallel()
	type place struct{ City string }
	type base struct{ UserID uint8 }
	type row struct {
		base
		Yes     bool
		Big     int64
		Small   float32
		Real    float64
		Text    *string `db:"Some Text"`
		Raw     []byte
		At      time.Time
		Took    time.Duration
		Price   decimal.Decimal
		UUID    uuid.UUID
		Addr    *netip.Addr
		Maybe   sql.NullInt32
		Tags    []*string
		Grid    [][]int
		Blobs   [][]byte
		Place   place
		Counts  map[string]int
		Doc     json.RawMessage
		Skipped int `db:"-"`
	}
	d := newDB(t, `CREATE TABLE rows (user_id smallint, yes bool, big bigint, small real, real float8, "Some Text" text, raw bytea,
		at timestamptz, took interval, price numeric, uuid uuid, addr inet, maybe int, tags text[], grid int[][], blobs bytea[],
		place jsonb, counts jsonb, doc json)`)
	want := []row{{}, {
		base{1}, true, math.MinInt64, 0.1, math.Inf(-1), new("é\t\\N\r\n"), []byte{0, '\\', 255},
		time.Date(2024, 2, 29, 23, 59, 59, 999999000, time.FixedZone("", 5*3600+1800)), -100*time.Hour - time.Microsecond,
		decimal.RequireFromString("12345678901234567890.123"), uuid.New(), new(netip.MustParseAddr("::1")), sql.NullInt32{Valid: true},
		[]*string{new(`a,"b"\{}`), nil, new("NULL"), new(""), new(" \n")}, [][]int{{1, 2}, {3, 4}}, [][]byte{{1}, nil},
		place{"Tab\t\"town\""}, map[string]int{"a\\": 1}, json.RawMessage("[1,\n2]"), 0,
	}, {
		base: base{2}, Real: 5e-324, Small: math.MaxFloat32, Text: new(""), Raw: []byte{}, Tags: []*string{},
		At: time.Date(-43, 3, 15, 12, 0, 0, 0, time.FixedZone("", 2996)),
	}, {base: base{3}, Real: math.Inf(1), At: time.Date(12345, 1, 1, 0, 0, 0, 0, time.UTC)}}
	d.ok(run(t, weir.Config{}, postgres.Append[row](d.url, "rows"), want...))

	rows, _ := d.conn.Query(t.Context(), "SELECT * FROM rows ORDER BY user_id")
	got, err := pgx.CollectRows(rows, pgx.RowToStructByName[row])
	d.ok(err)
	if diff := cmp.Diff(want, got, cmp.AllowUnexported(row{}), cmp.Comparer(func(a, b netip.Addr) bool { return a == b })); diff != "" {
		t.Error(diff)
	}
	d.want(`SELECT num_nulls("Some Text", raw, addr, maybe, tags, grid, blobs, counts, doc) FROM rows WHERE user_id = 0`, "(9)")
}

func TestHostileNamesAndValues(t *testing.T) {
	t.Parallel()
	type row struct {
		Key   string `db:"k\"); DROP TABLE items; --"`
		Value string `db:"$1 %s 'é'.\\"`
	}
	const schema, table = `a"; DROP TABLE items; --%d`, `b.c" $2 %[1]s`
	d := newDB(t, items)
	name := pgx.Identifier{schema + d.schema, table}
	d.exec(fmt.Sprintf(`CREATE SCHEMA %s; CREATE TABLE %s ("k""); DROP TABLE items; --" text PRIMARY KEY, "$1 %%s 'é'.\" text)`, name[:1].Sanitize(), name.Sanitize()))
	var want []row
	for i, text := range []string{"'); DROP TABLE items; --", "\n\\.\n", `\.`, `\N`, `\`, "a\tb", "\r", ""} {
		want = append(want, row{fmt.Sprint(i, text), text})
	}
	for _, sink := range []*postgres.Sink[row]{postgres.Append[row](d.url, table), postgres.Upsert[row](d.url, table, `k"); DROP TABLE items; --`)} {
		sink.Schema(name[0]).MarkerTable(`m"'; --`).RejectTable(`r"'; --`)
		d.ok(run(t, weir.Config{}, sink, append(want, row{"\x00", ""})...))
		rows, _ := d.conn.Query(t.Context(), "SELECT * FROM "+name.Sanitize()+" ORDER BY 1")
		if got, err := pgx.CollectRows(rows, pgx.RowToStructByPos[row]); err != nil || !slices.Equal(got, want) {
			t.Errorf("got %q, %v; want %q", got, err, want)
		}
	}
	d.want("SELECT count(*) FROM "+pgx.Identifier{name[0], `r"'; --`}.Sanitize(), "(2)")
	d.want("SELECT count(*) FROM items", "(0)")
}

func TestLastRowWins(t *testing.T) {
	t.Parallel()
	type row struct {
		Key, Part string
		N         int
	}
	d := newDB(t, "CREATE TABLE excluded (key numeric, part text, n int, other text DEFAULT 'kept', PRIMARY KEY (part, key))")
	sink := begin(d, postgres.Upsert[row](d.url, "excluded", "key", "part"))
	var many []row
	for n := range 5000 {
		many = append(many, row{fmt.Sprint(n % 2), "x", 5000 - n})
	}
	first := prepare(d, sink, 1, 1, append(many, row{"2", "x", 9}, row{"2.00", "x", 3}, row{"2", "y", 4}, row{"3", "x", 9})...)
	second := prepare(d, sink, 1, 2, row{"3", "x", 5})
	// A checkpoint lists transactions by subtask, not by age.
	d.ok(sink.Recover(t.Context(), startAt(2, second), slices.Concat(second, first)))
	d.want("SELECT key::int, part, n FROM excluded ORDER BY 1, 2", "(0,x,2)", "(1,x,1)", "(2,x,3)", "(2,y,4)", "(3,x,5)")

	d.exec("UPDATE excluded SET other = 'changed'")
	d.ok(sink.Commit(t.Context(), prepare(d, sink, 2, 1, row{"3", "x", 6})))
	d.want("SELECT n, other FROM excluded WHERE key = 3", "(6,changed)")
}

func TestUpsertOfKeysAlone(t *testing.T) {
	t.Parallel()
	d := newDB(t, "CREATE TABLE items (id int, name text, UNIQUE (id, name)); INSERT INTO items VALUES (1, 'a')")
	d.ok(run(t, weir.Config{}, postgres.Upsert[item](d.url, "items", "id", "name"), item{1, "a"}, item{2, "b"}, item{2, "b"}))
	d.want("SELECT * FROM items ORDER BY id", "(1,a)", "(2,b)")
}

func TestUpsertKeepsEachKeyInOrder(t *testing.T) {
	t.Parallel()
	type stream = weir.Stream[item]
	var rising []item
	for i := range 10 {
		rising = append(rising, item{1, fmt.Sprint(i)})
	}
	for name, partition := range map[string]func(stream) stream{
		"straight":    func(s stream) stream { return s },
		"after a map": func(s stream) stream { return weir.Map(s, func(v item) item { return v }) },
		"by key":      func(s stream) stream { return s.PartitionBy(func(v item, n int) int { return v.ID % n }) },
	} {
		t.Run(name, func(t *testing.T) {
			d := newDB(t, keyedItems)
			job := weir.NewJob("job", weir.Config{Parallelism: 4, Logger: slog.New(slog.DiscardHandler)})
			in := weir.From(job, "in", weirtest.Records(rising)).Parallelism(1)
			weir.To(partition(in), "out", postgres.Upsert[item](d.url, "items", "id"))
			d.ok(job.Run(t.Context()))
			d.want("SELECT * FROM items", "(1,9)")
		})
	}
}

func TestMistakesFailTheStart(t *testing.T) {
	t.Parallel()
	d := newDB(t, items+"CREATE TABLE narrow (id int PRIMARY KEY)")
	for want, sink := range map[string]*postgres.Sink[item]{
		`relation "nothing" does not exist`:                 postgres.Append[item](d.url, "nothing"),
		"SQLSTATE 55P02":                                    postgres.Append[item](d.url+"&ssl_min_protocol_version=TLSv1.3", "items"),
		"need a root certificate":                           postgres.Append[item](d.url+"&sslmode=verify-ca&sslrootcert=", "items"),
		"option Schema":                                     postgres.Append[item](d.url, d.schema+".items"),
		`column "name" of relation "narrow" does not exist`: postgres.Append[item](d.url, "narrow"),
		`table "narrow": ERROR: column "name" does not`:     postgres.Upsert[item](d.url, "narrow", "id"),
		`unique index on ("id")`:                            postgres.Upsert[item](d.url, "items", "id"),
		"at least one key column":                           postgres.Upsert[item](d.url, "items"),
		`key column "ID"`:                                   postgres.Upsert[item](d.url, "items", "ID"),
		`column "id" twice`:                                 postgres.Upsert[item](d.url, "items", "id", "id"),
		`"it\x00ems" is no name`:                            postgres.Append[item](d.url, "it\x00ems"),
		`xx" is no name`:                                    postgres.Append[item](d.url, strings.Repeat("x", 64)),
		`"" is no name`:                                     postgres.Append[item](d.url, "items").RejectTable(""),
		"a table of their own":                              postgres.Append[item](d.url, "items").RejectTable("items"),
		`its marker in "narrow"`:                            postgres.Append[item](d.url, "items").MarkerTable("narrow"),
		`its rejected rows in "narrow"`:                     postgres.Append[item](d.url, "items").RejectTable("narrow"),
		`schema "nowhere" does not exist`:                   postgres.Append[item](d.url, "items").Schema("nowhere"),
	} {
		wantPermanent(t, sink.Recover(t.Context(), startAt(1, nil), nil), want)
	}
	wantPermanent(t, run(t, weir.Config{}, postgres.Append[int](d.url, "items"), 1), "must be a struct")
	d.want("SELECT count(*) FROM weir_commits", "(0)")
}

func TestUserWhoCannotCreateTables(t *testing.T) {
	t.Parallel()
	d := newDB(t, items)
	d.exec(fmt.Sprintf("CREATE USER %s PASSWORD 'pw'; GRANT USAGE ON SCHEMA %[1]s TO %[1]s; GRANT INSERT ON items TO %[1]s", d.schema))
	sink := postgres.Append[item](d.url+"&password=pw&user="+d.schema, "items")
	err := run(t, weir.Config{}, sink, item{1, "a"})
	wantPermanent(t, err, "permission denied")

	// The error has the statement for somebody with more rights.
	create, _, _ := strings.Cut(err.Error()[strings.Index(err.Error(), "CREATE TABLE"):], ": ")
	d.exec(create + "; GRANT SELECT, INSERT, UPDATE ON weir_commits TO " + d.schema)
	d.ok(run(t, weir.Config{}, sink, item{1, "a"}))
	d.want("SELECT * FROM items", "(1,a)")
}

func TestFullWriterAsksForACheckpoint(t *testing.T) {
	w, err := postgres.Append[item]("", "items").Open(t.Context(), startAt(1, nil), 0)
	if err != nil {
		t.Fatal(err)
	}
	buffering, mebibytes := w.(weir.BufferingWriter), 0
	for ; !buffering.Full() && mebibytes < 100 && err == nil; mebibytes++ {
		err = w.Write(item{Name: strings.Repeat("x", 1<<20)})
	}
	if _, ok, _ := w.Prepare(weir.TxnID{}, false); mebibytes != 16 || !ok || buffering.Full() {
		t.Errorf("full after %d MiB (%v), and after Prepare: %t", mebibytes, err, buffering.Full())
	}
}

func TestPasswordStaysSecret(t *testing.T) {
	t.Parallel()
	const secret = testserver.PostgresPassword
	d := newDB(t, items)
	host, port, _ := strings.Cut(server.Address(), ":")
	at := fmt.Sprintf("host=%s port=%s sslmode=disable ", host, port)
	for conn, want := range map[string]string{
		d.url: "",
		strings.Replace(d.url, secret, secret+"x", 1):             "the user or the password",
		strings.Replace(d.url, secret, secret+"%zz", 1):           "malformed",
		strings.Replace(d.url, "disable", "require", 1):           "TLS",
		at + "password='" + secret:                                "malformed",
		at + "connect_timeout= password=" + secret:                "malformed",
		at + "user= password=" + secret:                           "the user or the password",
		at + "user=weir password=" + secret + " dbname=" + secret: "does not exist",
		d.url + "&" + secret + "=1":                               "a setting",
	} {
		var shown bytes.Buffer
		dir, sink := t.TempDir(), postgres.Append[item](conn, "items")
		logger := slog.New(slog.NewTextHandler(&shown, &slog.HandlerOptions{Level: slog.LevelDebug}))
		job := weir.NewJob("job", weir.Config{CheckpointDir: dir, Logger: logger, Restart: restart.FixedDelay{Attempts: 1}})
		weir.To(weir.From(job, "in", weirtest.Records([]item{{1, "a"}})), "out", sink)
		plan, err := job.Plan()
		d.ok(err)
		h, err := job.Start(t.Context())
		if err == nil {
			err = h.Wait()
			fmt.Fprintf(&shown, "%+v", h.Status())
		}
		if (err == nil) != (want == "") || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %q", conn, err, want)
		}
		fmt.Fprintf(&shown, "%+v %+v %#v", err, plan, sink)
		d.ok(fs.WalkDir(os.DirFS(dir), ".", func(path string, _ fs.DirEntry, err error) error {
			data, _ := fs.ReadFile(os.DirFS(dir), path) // none for a folder
			shown.Write(data)
			return err
		}))
		if strings.Contains(shown.String(), secret) {
			t.Errorf("%s: the password shows in:\n%s", conn, &shown)
		}
	}
}

func TestJobLeavesNoConnection(t *testing.T) {
	t.Parallel()
	d := newDB(t, "CREATE TABLE items (id int CHECK (id > 0), name text)")
	sink := postgres.Append[item](d.url+"&application_name="+d.schema, "items")
	d.ok(run(t, weir.Config{}, sink, item{ID: 1}))
	wantPermanent(t, run(t, weir.Config{}, sink, item{ID: 0}))
	// The server takes a moment to notice. One that was left in a transaction has another name, but a lock.
	d.await("SELECT WHERE NOT EXISTS (SELECT FROM pg_stat_activity WHERE application_name = '" + d.schema + "')")
	d.exec("SET lock_timeout = '30s'; DROP TABLE weir_commits")
}
