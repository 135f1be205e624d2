package tables

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/internal/testing/testutil"
	"github.com/weir/weir/table"
	"github.com/weir/weir/weirtest"
)

const (
	baseTables     = 2
	transactions   = 40
	defaultQueries = 24
	// chaosSeeds is the number of runs with faults for each query. Each query has seeds of its own.
	chaosSeeds = 2
)

var (
	queries    = flag.Uint64("queries", defaultQueries, "how many random queries to run")
	firstQuery = flag.Uint64("first-query", 1, "the seed of the first query")
)

var must = testutil.NoError

// A transaction is one record, so that a barrier cannot cut it.
type transaction struct {
	Number  int
	Changes [baseTables][]table.Change[int64, row]
}

// randomHistory has few keys, so that rows often change, move between groups and are deleted.
func randomHistory(r *rand.Rand) []transaction {
	history := make([]transaction, transactions)
	for i := range history {
		txn := &history[i]
		txn.Number = i + 1
		for range 1 + r.IntN(8) {
			changes := &txn.Changes[r.IntN(baseTables)]
			*changes = append(*changes, table.Change[int64, row]{Key: r.Int64N(12), Row: row{r.Int64N(12), r.Int64N(20) - 5}, Deleted: r.IntN(4) == 0})
		}
	}
	return history
}

// answers returns PostgreSQL's rows for a query at the start, and after each transaction.
func answers(t *testing.T, conn *pgx.Conn, sql string, history []transaction) []map[int64]row {
	var batch pgx.Batch
	all := []map[int64]row{{}}
	for i := range baseTables {
		batch.Queue(fmt.Sprintf("DELETE FROM t%d", i))
	}
	for _, txn := range history {
		for i, changes := range txn.Changes {
			for _, c := range changes {
				batch.Queue(fmt.Sprintf("DELETE FROM t%d WHERE k = $1", i), c.Key)
				if !c.Deleted {
					batch.Queue(fmt.Sprintf("INSERT INTO t%d VALUES ($1, $2, $3)", i), c.Key, c.Row.A, c.Row.B)
				}
			}
		}
		answer := map[int64]row{}
		all = append(all, answer)
		batch.Queue(sql).Query(func(rows pgx.Rows) error {
			var k int64
			var r row
			_, err := pgx.ForEachRow(rows, []any{&k, &r.A, &r.B}, func() error {
				answer[k] = r
				return nil
			})
			return err
		})
	}
	must(t, conn.SendBatch(t.Context(), &batch).Close())
	return all
}

func build(job *weir.Job, q query, history []transaction, out *view) {
	txns := weir.From(job, "transactions", weirtest.Records(history)).RateLimit(100)
	base := make([]rows, baseTables)
	for i := range base {
		base[i] = table.FromChanges(weir.FlatMap(txns, func(txn transaction, emit func(table.Change[int64, row])) error {
			for _, c := range txn.Changes[i] {
				emit(c)
			}
			return nil
		}), fmt.Sprint("t", i))
	}
	changes := weir.Map(q.build(base).Changes(), func(c table.Change[int64, row]) write { return write{Change: c} })
	progress := weir.Map(txns, func(txn transaction) write { return write{Transactions: txn.Number} })
	weir.To(changes.Union(progress), "view", out)
}

func TestRandomQueriesGivePostgreSQLsAnswerAtEachCommit(t *testing.T) {
	conn, err := pgx.Connect(t.Context(), testserver.StartPostgres(t).URL())
	must(t, err)
	defer conn.Close(t.Context())
	// The planner overestimates such small tables, and would compile the queries.
	_, err = conn.Exec(t.Context(), "SET jit = off; CREATE TABLE t0 (k bigint PRIMARY KEY, a bigint, b bigint); CREATE TABLE t1 (LIKE t0 INCLUDING ALL)")
	must(t, err)

	count := *queries
	if testing.Short() {
		count /= 5
	}
	used, midway := map[string]int{}, 0
	for seed := *firstQuery; seed < *firstQuery+count; seed++ {
		a := &author{Rand: rand.New(rand.NewPCG(seed, 0)), used: used}
		q, history := a.query(1+a.IntN(4)), randomHistory(a.Rand)
		want := answers(t, conn, q.sql, history)
		t.Run(fmt.Sprint("query=", seed), func(t *testing.T) {
			t.Setenv("WEIR_CHAOS_SEEDS", fmt.Sprint(seed*chaosSeeds, "-", (seed+1)*chaosSeeds-1))
			var views []*view
			err := weirtest.TryChaos(t, weir.Config{Parallelism: 2}, chaosSeeds, func(*testing.T) weirtest.Trial[string] {
				out := newView(want)
				views = append(views, out)
				return weirtest.Trial[string]{Build: func(job *weir.Job) { build(job, q, history, out) }, Committed: out.outcome}
			})
			if got := views[0].outcome(); err != nil || !slices.Equal(got, []string{fmt.Sprint(transactions, " transactions")}) {
				t.Fatalf("%s\nwithout faults: %q\n%v", q.sql, got, err)
			}
			for _, v := range views {
				delete(v.checked, 0)
				delete(v.checked, transactions)
				midway += len(v.checked)
			}
		})
	}
	t.Logf("%d commits in the middle of the input were checked; operators: %v", midway, used)
	if count >= defaultQueries && (len(used) < len(operators) || midway < 5*int(count)) {
		t.Error("the queries have exercised too little")
	}
}
