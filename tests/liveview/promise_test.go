//go:build unix

package liveview

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/weir/weir/internal/testing/testserver"
)

var (
	kills = flag.Int("kills", 10, "how often to kill the job")
	seed  = flag.Uint64("seed", 1, "seed of the writes and of the kills")
)

const (
	customers = 60
	orders    = 10 * customers
)

// picture shows both views as one text, from one snapshot. It starts with the total of all cents.
const picture = `SELECT concat_ws(' | ', (SELECT sum(cents) FROM revenue),
	(SELECT string_agg(r::text, ' ' ORDER BY segment) FROM revenue r),
	(SELECT string_agg(t::text, ' ' ORDER BY place) FROM top_customers t))`

// The source has the queries under the names of the sink's tables, so picture works on both.
const truth = `
CREATE VIEW revenue AS SELECT segment, count(*), sum(cents) AS cents FROM orders JOIN customers c ON c.id = customer_id GROUP BY segment;
CREATE VIEW top_customers AS SELECT row_number() OVER (ORDER BY sum(cents) DESC, customer_id) AS place, customer_id, sum(cents)
	FROM orders GROUP BY customer_id ORDER BY place LIMIT 10;
CREATE TABLE history (n serial, picture text);
CREATE SEQUENCE new_ids START 1000000`

// record ends a transaction. The lock is held until the commit, so the history is in the order of
// commits, and each picture is the state right after one.
const record = "SELECT pg_advisory_xact_lock(1); INSERT INTO history (picture) " + picture

// randomWrite returns statements that leave the total of all cents as it is.
func randomWrite(r *rand.Rand) string {
	// An order is named by its place, since ids come and go.
	order := func() string {
		return fmt.Sprintf("(SELECT id FROM orders ORDER BY id OFFSET %d LIMIT 1)", r.IntN(orders/2))
	}
	customer := 1 + r.IntN(customers)
	switch r.IntN(7) {
	case 0:
		return fmt.Sprintf("UPDATE customers SET segment = 'segment %d' WHERE id = %d", r.IntN(20), customer)
	case 1:
		return fmt.Sprintf("UPDATE orders SET customer_id = %d WHERE id = %s", customer, order())
	case 2:
		return "UPDATE orders SET id = nextval('new_ids') WHERE id = " + order()
	case 3:
		return fmt.Sprintf("WITH gone AS (DELETE FROM orders WHERE id = %s RETURNING cents) INSERT INTO orders SELECT nextval('new_ids'), %d, cents FROM gone", order(), customer)
	case 4:
		return fmt.Sprintf("DELETE FROM customers WHERE id = %d; INSERT INTO customers VALUES (%[1]d, 'segment %d') ON CONFLICT DO NOTHING", customer, r.IntN(5))
	}
	// Cents move in two statements, between which other transactions write.
	return fmt.Sprintf("UPDATE orders SET cents = cents - %d WHERE id = (SELECT id FROM fixed WHERE n = %d); UPDATE orders SET cents = cents + %[1]d WHERE id = (SELECT id FROM fixed WHERE n = %[3]d)",
		r.IntN(3000), r.IntN(customers), r.IntN(customers))
}

// fixed names orders that randomWrite never deletes, since they stay at the end of the order of ids.
const fixed = `CREATE VIEW fixed AS SELECT i AS n, 1000000000 + i AS id FROM generate_series(0, 59) i;
INSERT INTO orders SELECT id, 1 + n, 500 FROM fixed`

func write(ctx context.Context, conn *pgx.Conn, r *rand.Rand) error {
	time.Sleep(time.Duration(r.IntN(10)) * time.Millisecond)
	_, err := conn.Exec(ctx, randomWrite(r)+";"+randomWrite(r)+";"+record)
	if failure, ok := errors.AsType[*pgconn.PgError](err); ok && failure.Code == "40P01" {
		return nil // A deadlock has rolled the transaction back, and the job must not see it.
	}
	return err
}

func TestReaderSeesOnlyExactResultsThatNeverGoBack(t *testing.T) {
	r, ctx := newRig(t, customers), t.Context()
	source, sink := r.connect(r.source), r.connect(r.sink)
	r.exec(source, truth+";"+fixed+";"+record)

	var writers []func() error
	for i := range uint64(3) {
		conn, random := r.connect(r.source), rand.New(rand.NewPCG(*seed, i))
		writers = append(writers, repeat(func() error { return write(ctx, conn, random) }))
	}
	defer func() { _ = stopAll(writers) }() // Unless the test has failed, it has checked their errors by then.
	seen := []string{""}
	var newest atomic.Pointer[string]
	newest.Store(new(""))
	stopReader := repeat(func() error {
		time.Sleep(3 * time.Millisecond)
		var now string
		err := sink.QueryRow(ctx, picture).Scan(&now)
		if err == nil && now != seen[len(seen)-1] {
			seen = append(seen, now)
			newest.Store(&now)
		}
		return err
	})
	defer func() { _ = stopReader() }()

	random := rand.New(rand.NewPCG(*seed, 99))
	for kill := range *kills {
		p := r.start("--checkpoint-interval", "20ms", "--parallelism", strconv.Itoa(1+random.IntN(4)))
		// The first kills, and some later ones, come while the job starts or reads its snapshot.
		if before := newest.Load(); kill >= 3 && random.IntN(4) > 0 {
			r.await(p, "the views to change", func() bool { return newest.Load() != before })
		}
		time.Sleep(time.Duration(random.IntN(150)) * time.Millisecond)
		r.mustRun(p)
		p.Kill()
	}

	p := r.start()
	must(t, stopAll(writers))
	rows, _ := source.Query(ctx, "SELECT picture FROM history ORDER BY n")
	history, err := pgx.CollectRows(rows, pgx.RowTo[string])
	must(t, err)
	r.await(p, "the last result", func() bool { return *newest.Load() == history[len(history)-1] })
	must(t, stopReader())

	total, _, _ := strings.Cut(history[0], " | ")
	rest := history
	for _, picture := range seen[1:] {
		i := slices.Index(rest, picture)
		if i < 0 || !strings.HasPrefix(picture, total+" | ") {
			t.Fatalf("a reader has seen %q; the total is %s, and the source had that earlier: %t", picture, total, slices.Contains(history, picture))
		}
		rest = rest[i:]
	}
	var slots int
	must(t, source.QueryRow(ctx, "SELECT count(*) FROM pg_replication_slots WHERE NOT temporary").Scan(&slots))
	if slots != 1 {
		t.Errorf("the job has left %d replication slots", slots)
	}
	t.Logf("%d kills, %d transactions, %d results seen", *kills, len(history), len(seen)-1)
}

func TestNullsAreLeftOut(t *testing.T) {
	r := newRig(t, 0)
	r.exec(r.connect(r.source), `INSERT INTO customers VALUES (1, 'a'), (2, NULL);
		INSERT INTO orders VALUES (1, 1, 5), (2, 1, NULL), (3, NULL, 7), (4, 2, 5), (5, 3, 9)`)
	sink := r.connect(r.sink)
	r.await(r.start("--checkpoint-interval", "20ms"), "the result", func() bool {
		var now string
		must(t, sink.QueryRow(t.Context(), picture).Scan(&now))
		return now == "5 | (a,2,5) | (1,3,9) (2,1,5) (3,2,5)"
	})
}

func TestReloadGoesOnAfterTheSlotIsLost(t *testing.T) {
	r := newRig(t, 0)
	source, sink := r.connect(r.source), r.connect(r.sink)
	shows := func(want string) func() bool {
		return func() bool {
			var now string
			must(t, sink.QueryRow(t.Context(), picture).Scan(&now))
			return now == want
		}
	}
	r.exec(source, "INSERT INTO customers VALUES (1, 'a'); INSERT INTO orders VALUES (1, 1, 5)")
	p := r.start("--checkpoint-interval", "20ms")
	r.await(p, "the first result", shows("5 | (a,1,5) | (1,1,5)"))
	p.Kill()
	testserver.Eventually(t, "the slot to be free", func() bool {
		_, err := source.Exec(t.Context(), "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots")
		return err == nil
	})
	r.exec(source, "UPDATE orders SET cents = 6")
	r.await(r.start("--checkpoint-interval", "20ms", "--reload", "again"), "the new result", shows("6 | (a,1,6) | (1,1,6)"))
}
