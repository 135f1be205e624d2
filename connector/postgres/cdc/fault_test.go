package cdc_test

import (
	"errors"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"testing"

	"github.com/weir/weir/connector/postgres/cdc"
	"github.com/weir/weir/restart"
	"github.com/weir/weir/statebackend/hashstore"
	"github.com/weir/weir/table"
)

var transactionRows = flag.Int("rows", 30_000, "the rows in the transaction of TestLargeTransactionAppearsAtOnce")

type account struct{ ID, Cents int64 }

func accountID(a account) int64 { return a.ID }

// accounts returns the DDL of a table whose accounts have 100 cents each.
func accounts(name string, n int) string {
	return fmt.Sprintf("CREATE TABLE %s (id bigint PRIMARY KEY, cents bigint); INSERT INTO %[1]s SELECT generate_series(1, %d), 100;", name, n)
}

// total returns the sum of a table, under the key true.
func total(db *cdc.Database, name string) table.Table[bool, int64] {
	all := table.GroupBy(cdc.Table(db, name, accountID), func(int64, account) bool { return true })
	return table.Sum(all, name+" total", func(a account) int64 { return a.Cents })
}

func TestTransfersBetweenTablesNeverChangeTheTotal(t *testing.T) {
	t.Parallel()
	const n = 500
	d := newDB(t, accounts("checking", n)+accounts("savings", n))
	p, random := newProxy(d), rand.New(rand.NewPCG(1, 2))
	v := newView[bool, [2]int64]()
	var saved int64
	v.onCommit = func(rows map[bool][2]int64) error {
		sums := rows[true]
		if sums[0]+sums[1] != 2*n*100 || sums[1] < saved {
			t.Errorf("the sums are %v, after savings of %d", sums, saved)
		}
		saved = sums[1]
		return nil
	}
	h := d.start(func(db *cdc.Database) {
		v.show(table.Join(total(db, "checking"), total(db, "savings"), "both", func(a, b int64) [2]int64 { return [2]int64{a, b} }), "out")
	})
	transfer := func() {
		// Some of these span several batches.
		rows := 1 + random.IntN(n)
		for range 1 + random.IntN(2)*20 {
			d.exec(fmt.Sprintf("UPDATE checking SET cents = cents - 1 WHERE id <= %d; UPDATE savings SET cents = cents + %[1]d WHERE id = %d", rows, 1+random.IntN(n)))
		}
	}
	for round := range 12 {
		transfer()
		switch round % 4 {
		case 0:
			p.cut(false)
		case 1:
			d.ok(h.Rescale(t.Context(), 1+round%3))
		}
		transfer()
		if round%2 == 1 {
			v.want(d, map[bool][2]int64{true: {get[int64](d, "SELECT sum(cents)::int8 FROM checking"), get[int64](d, "SELECT sum(cents)::int8 FROM savings")}})
		}
	}
}

func TestSnapshotThatIsCutShortShowsNothing(t *testing.T) {
	t.Parallel()
	const n = 40_000
	d := newDB(t, accounts("accounts", n))
	p, v := newProxy(d), newView[bool, int64]()
	v.onCommit = func(rows map[bool]int64) error {
		if rows[true] != (n-10)*100 {
			t.Errorf("a reader has seen %v", rows)
		}
		return nil
	}
	build := func(db *cdc.Database) { v.show(total(db, "accounts"), "out") }
	p.limit.Store(n * 10)
	h := d.start(build)
	<-p.stalled
	// A checkpoint does not wait for the snapshot, and neither does a stop.
	_, err := h.Checkpoint(t.Context())
	d.ok(err)
	d.ok(h.Stop())
	slot := d.slot()

	d.exec("DELETE FROM accounts WHERE id <= 10")
	p.limit.Store(math.MaxInt64)
	d.start(build)
	v.want(d, map[bool]int64{true: (n - 10) * 100})
	if slots := get[string](d, "SELECT string_agg(slot_name, ' ') FROM "+d.slots()); slots != slot {
		t.Errorf("the slots are %q, want only %q", slots, slot)
	}
}

func TestLargeSnapshotOnlyGrowsThroughFailures(t *testing.T) {
	t.Parallel()
	const n = 20_000
	d := newDB(t, accounts("accounts", n))
	d.cfg.Checkpoints.Interval = 1
	d.cfg.Backend, d.cfg.StateMemory, d.cfg.ScratchDir = hashstore.New(), 1<<20, t.TempDir()
	v := newView[bool, int64]()
	var seen []int64
	v.onCommit = func(rows map[bool]int64) error {
		if len(seen) > 0 && rows[true] < seen[len(seen)-1] {
			t.Errorf("the total has gone back to %d, from %v", rows[true], seen)
		}
		seen = append(seen, rows[true])
		if len(seen) > 3 {
			return nil
		}
		return errors.New("a failure after a commit")
	}
	d.start(func(db *cdc.Database) {
		db.ReleaseInPieces(2)
		v.show(total(db, "accounts"), "out")
	})
	v.want(d, map[bool]int64{true: n * 100})
	t.Logf("readers have seen %v", seen)
}

func TestLargeTransactionAppearsAtOnce(t *testing.T) {
	t.Parallel()
	n := int64(*transactionRows)
	d, v := newDB(t, accounts("accounts", 1)), newView[bool, int64]()
	d.cfg.Backend, d.cfg.StateMemory, d.cfg.ScratchDir = hashstore.New(), 16<<20, t.TempDir()
	d.cfg.Storage, d.cfg.CheckpointDir = nil, t.TempDir() // Checkpoints in memory would count as heap.
	v.onCommit = func(rows map[bool]int64) error {
		if sum := rows[true]; sum != 100 && sum != 100+n && sum != 7 {
			t.Errorf("a reader has seen %d", sum)
		}
		return nil
	}
	d.start(func(db *cdc.Database) { v.show(total(db, "accounts"), "out") })
	v.want(d, map[bool]int64{true: 100})
	var peak uint64
	apply := func(transaction string, want int64) {
		d.exec(transaction)
		d.until(func() string {
			var stats runtime.MemStats
			runtime.ReadMemStats(&stats)
			peak = max(peak, stats.HeapAlloc)
			if got := v.get()[true]; got != want {
				return fmt.Sprintf("the total is %d, want %d", got, want)
			}
			return ""
		})
		t.Logf("the heap has reached %d MiB", peak>>20)
	}
	apply(fmt.Sprintf("INSERT INTO accounts SELECT generate_series(2, %d), 1", n+1), 100+n)
	apply("TRUNCATE accounts; INSERT INTO accounts VALUES (1, 7)", 7)
}

func TestServerThatIsAwayIsWaitedFor(t *testing.T) {
	t.Parallel()
	d, v := newDB(t, items), newView[int64, item]()
	d.cfg.Restart = nil
	p := newProxy(d)
	h := d.start(itemsInto(v))
	d.wantItems(v)
	p.cut(true)
	d.exec("DELETE FROM items WHERE id = 1")
	d.until(func() string {
		if err := h.Status().Err; !restart.IsOutage(err) || restart.IsPermanent(err) {
			return fmt.Sprintf("got %v, want an outage", err)
		}
		return ""
	})
	p.cut(false)
	d.wantItems(v)
}
