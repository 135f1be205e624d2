package postgres_test

import (
	"fmt"
	"log/slog"
	"math"
	"testing"

	"github.com/weir/weir"
	"github.com/weir/weir/connector/postgres"
	"github.com/weir/weir/storage"
	"github.com/weir/weir/weirtest"
)

type order struct {
	ID    *int
	Qty   int
	Code  string
	Owner int
}

const orders = `CREATE TABLE owners (id int PRIMARY KEY); INSERT INTO owners VALUES (0), (13);
	CREATE TABLE orders (id int PRIMARY KEY, qty smallint CHECK (qty >= 0), code varchar(4), owner int REFERENCES owners DEFERRABLE INITIALLY DEFERRED);
	CREATE UNIQUE INDEX ON orders (code);
	CREATE FUNCTION vet() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN IF NEW.owner = 13 THEN RAISE 'unlucky'; END IF; RETURN NEW; END$$;
	CREATE TRIGGER vet BEFORE INSERT ON orders FOR EACH ROW EXECUTE FUNCTION vet()`

var badOrders = []struct {
	order
	where, why string
}{
	{order{ID: nil}, `column "id"`, "not-null"},
	{order{ID: new(101), Qty: -1}, `column "qty"`, "check constraint"},
	{order{ID: new(102), Qty: 1 << 20}, `column "qty"`, "out of range"},
	{order{ID: new(103), Code: "too long"}, `column "code"`, "too long for type"},
	{order{ID: new(104), Code: "a\x00"}, `column "code"`, "0x00"},
	{order{ID: new(105), Code: "\xff"}, `column "code"`, "0xff"},
	{order{ID: new(106), Code: "c0"}, `column "code"`, "already exists"},
	{order{ID: new(107), Owner: 7}, `column "owner"`, "foreign key"},
	{order{ID: new(108), Owner: 13}, "function vet()", "unlucky"},
}

func goodOrder(n int) order { return order{ID: &n, Code: fmt.Sprint("c", n)} }

func forBothModes(t *testing.T, ddl string, test func(d *db, newSink func() *postgres.Sink[order])) {
	t.Parallel()
	t.Run("append", func(t *testing.T) {
		d := newDB(t, ddl)
		test(d, func() *postgres.Sink[order] { return postgres.Append[order](d.url, "orders") })
	})
	t.Run("upsert", func(t *testing.T) {
		d := newDB(t, ddl)
		test(d, func() *postgres.Sink[order] { return postgres.Upsert[order](d.url, "orders", "id") })
	})
}

func TestRejectedRowIsExplained(t *testing.T) {
	forBothModes(t, orders, func(d *db, newSink func() *postgres.Sink[order]) {
		sink := begin(d, newSink())
		for _, bad := range badOrders {
			err := sink.Commit(d.Context(), prepare(d, sink, 1, 1, goodOrder(0), bad.order, goodOrder(1)))
			wantPermanent(d, err, `table "orders"`, bad.where, bad.why, "RejectTable")
		}
		d.want("SELECT count(*) FROM orders", "(0)")
	})
}

func TestRejectTableFreesAWedgedJob(t *testing.T) {
	forBothModes(t, orders, func(d *db, newSink func() *postgres.Sink[order]) {
		var rows []order
		for n := range 50 {
			rows = append(rows, goodOrder(n))
			if n%10 == 0 && n/10 < 4 {
				rows = append(rows, badOrders[n/10].order)
			}
		}
		for _, bad := range badOrders[4:] {
			rows = append(rows, bad.order)
		}
		cfg := weir.Config{Storage: storage.Memory()}
		for range 2 {
			wantPermanent(d, run(d, cfg, newSink(), rows...), "not-null")
		}
		for range 2 {
			d.ok(run(d, cfg, newSink().RejectTable("rejects"), rows...))
			d.want("SELECT count(*), max(id) FROM orders", "(50,49)")
			d.want("SELECT count(*), job, sink, target, columns FROM rejects GROUP BY 2, 3, 4, 5", `(9,job,out,orders,"{id,qty,code,owner}")`)
		}
		for _, bad := range badOrders {
			d.want(fmt.Sprintf("SELECT count(*) FROM rejects WHERE strpos(error, '%s') > 0 AND strpos(error, '%s') > 0", bad.where, bad.why), "(1)")
		}
		if got := column[[]byte](d, "SELECT line FROM rejects WHERE error LIKE '%0xff%'"); string(got[0]) != "105\t0\t\xff\t0\n" {
			d.Errorf("the diverted line is %q", got[0])
		}
	})
}

func TestRejectedUpsertLeavesTheRowBeforeIt(t *testing.T) {
	t.Parallel()
	d := newDB(t, orders)
	sink := postgres.Upsert[order](d.url, "orders", "id").RejectTable("rejects")
	d.ok(run(t, weir.Config{}, sink, order{ID: new(1), Qty: 1}, order{ID: new(1), Qty: 2}, order{ID: new(1), Qty: -1}))
	d.want("SELECT qty, (SELECT count(*) FROM rejects) FROM orders", "(2,1)")
}

func TestPendingRowsOutliveChanges(t *testing.T) {
	t.Parallel()
	type wider struct {
		Note string
		item
	}
	d := newDB(t, "CREATE TABLE items (id smallint, name varchar(2))")
	old := begin(d, postgres.Append[item](d.url, "items"))
	held := prepare(d, old, 1, 1, item{1 << 20, "long"})
	wantPermanent(t, old.Commit(t.Context(), held), "out of range")

	d.exec("ALTER TABLE items ALTER id TYPE numeric, ALTER name TYPE text, ADD note text DEFAULT 'none'")
	sink := postgres.Append[wider](d.url, "items")
	d.ok(sink.Recover(t.Context(), startAt(2, held), held))
	d.want("SELECT * FROM items", "(1048576,long,none)")

	held = prepare(d, sink, 2, 1, wider{"x", item{1, "a"}}, wider{"y", item{2, "b"}})
	d.exec("ALTER TABLE items DROP note")
	wantPermanent(t, old.Recover(t.Context(), startAt(3, held), held), `column "note"`, "RejectTable")
	d.ok(old.RejectTable("rejects").Recover(t.Context(), startAt(4, held), held))
	d.want("SELECT count(*), columns FROM rejects GROUP BY 2", `(2,"{note,id,name}")`)
}

func TestRowThatCannotBeEncoded(t *testing.T) {
	t.Parallel()
	type row struct{ Name map[string]float64 }
	d := newDB(t, items)
	wantPermanent(t, run(t, weir.Config{}, postgres.Append[row](d.url, "items"), row{map[string]float64{"x": math.NaN()}}), `table "items"`, `column "name"`, "NaN")

	job := weir.NewJob("job", weir.Config{Parallelism: 1, Logger: slog.New(slog.DiscardHandler)})
	rows := weir.From(job, "in", weirtest.Records([]row{{map[string]float64{"x": math.NaN()}}, {map[string]float64{"x": 1}}}))
	out := weir.To(rows, "out", postgres.Append[row](d.url, "items"))
	d.exec("CREATE TABLE letters (record text, error text)")
	weir.To(out.DeadLetters(), "letters", postgres.Append[weir.DeadLetter[string]](d.url, "letters"))
	d.ok(job.Run(t.Context()))
	d.want("SELECT name::jsonb -> 'x', strpos(error, 'column \"name\"') > 0 FROM items, letters", "(1,t)")
}

// The server reports this only once there is a row, and in the class of a lock that is taken.
func TestDeferrableKeyIsNoOutageAndRejectsNoRow(t *testing.T) {
	t.Parallel()
	d := newDB(t, "CREATE TABLE items (id int PRIMARY KEY DEFERRABLE, name text)")
	sink := begin(d, postgres.Upsert[item](d.url, "items", "id").RejectTable("rejects"))
	wantPermanent(t, sink.Commit(t.Context(), prepare(d, sink, 1, 1, item{1, "a"})), "deferrable")
}
