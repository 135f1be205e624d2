package table_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/codec"
	"github.com/weir/weir/internal/testing/testutil"
	"github.com/weir/weir/savepoint"
	"github.com/weir/weir/table"
	"github.com/weir/weir/weirtest"
)

type (
	change  = table.Change[int, int]
	numbers = table.Table[int, int]
)

func set(key, row int) change { return change{Key: key, Row: row} }
func remove(key int) change   { return change{Key: key, Deleted: true} }
func itself(n int) int        { return n }

// shown returns a table's changes as "key=row", or as "-key".
func shown[K comparable, V any](t table.Table[K, V]) weir.Stream[string] {
	return weir.Map(t.Changes(), func(c table.Change[K, V]) string {
		if c.Deleted {
			return fmt.Sprint("-", c.Key)
		}
		return fmt.Sprint(c.Key, "=", c.Row)
	})
}

// A rig runs a query over one table of numbers.
type rig struct {
	*testing.T
	*weirtest.Harness
	in  *weirtest.Input[change]
	out *weirtest.Output[string]
}

func run(t *testing.T, query func(numbers) weir.Stream[string], test func(rig)) {
	t.Parallel()
	weirtest.Run(t, weir.Config{Parallelism: 3, CheckpointDir: t.TempDir()}, func(t *testing.T, h *weirtest.Harness) {
		r := rig{t, h, weirtest.NewInput[change](h, "in"), weirtest.NewOutput[string]("out")}
		r.start(query)
		test(r)
	})
}

func (r rig) start(query func(numbers) weir.Stream[string]) {
	r.Start(func(job *weir.Job) { r.out.Collect(query(table.FromChanges(r.in.Stream(job), "rows"))) })
}

// expect takes a checkpoint, and checks the output since the last one in any order.
func (r rig) expect(want ...string) {
	r.Helper()
	r.Checkpoint()
	testutil.Equal(r.T, testutil.Sorted(r.out.Take()), testutil.Sorted(want))
}

func (r rig) expectFailure(words string) {
	r.Helper()
	r.Checkpoint()
	if err := r.Err(); err == nil || !strings.Contains(err.Error(), words) {
		r.Errorf("got the error %v, want one with %q", err, words)
	}
}

func byParity(t numbers) table.Groups[int, int, int] {
	return table.GroupBy(t, func(key, _ int) int { return key % 2 })
}

func TestChangesToAKeyAreFoldedUntilTheBarrier(t *testing.T) {
	run(t, shown[int, int], func(r rig) {
		r.in.Send(set(1, 1), set(1, 2), set(2, 1), remove(2), remove(3))
		testutil.Equal(t, r.out.Take(), nil)
		r.expect("1=2")
		r.in.Send(remove(1), set(1, 3), set(4, 4))
		r.expect("1=3", "4=4")
		r.in.Send(set(1, 5), remove(1))
		r.End()
		testutil.Equal(t, r.out.Take(), []string{"-1"})
	})
}

func TestManyKeysAreNotKeptUntilTheBarrier(t *testing.T) {
	const keys = 60_000
	run(t, func(t numbers) weir.Stream[string] {
		return shown(table.Count(table.GroupBy(t, func(_, row int) int { return row }), "count"))
	}, func(r rig) {
		r.Stop()
		r.Config.Parallelism = 1
		r.Restore()
		changes := make([]change, keys)
		for i := range changes {
			changes[i] = set(i, i)
		}
		r.in.Send(changes...)
		early := len(r.out.Take())
		r.Checkpoint()
		if rest := len(r.out.Take()); early == 0 || early+rest != keys {
			t.Errorf("%d rows have come before the barrier and %d at it, want some of %d before", early, rest, keys)
		}
	})
}

func TestRowsMaySwapKeysButNotShareOne(t *testing.T) {
	run(t, func(t numbers) weir.Stream[string] {
		return shown(table.Rekey(table.Map(t, func(key, row int) [2]int { return [2]int{key, row} }), "by row", func(_ int, pair [2]int) int { return pair[1] }))
	}, func(r rig) {
		r.in.Send(set(1, 10), set(2, 20))
		r.expect("10=[1 10]", "20=[2 20]")
		r.in.Send(set(1, 20), set(2, 10))
		r.expect("10=[2 10]", "20=[1 20]")
		r.in.Send(set(3, 10))
		r.expectFailure("the key 10 has two rows")
	})
}

func TestRankingEmitsOnlyThePlacesThatChange(t *testing.T) {
	run(t, func(t numbers) weir.Stream[string] {
		return shown(table.Top(table.GroupBy(t, func(int, int) struct{} { return struct{}{} }), "top", 2, itself))
	}, func(r rig) {
		r.in.Send(set(3, 5), set(2, 5), set(1, 9))
		r.expect("{{} 1}={1 9}", "{{} 2}={2 5}")
		r.in.Send(set(4, 1))
		r.expect()
		r.in.Send(set(1, 8))
		r.expect("{{} 1}={1 8}")
		r.in.Send(remove(2), remove(3), remove(4))
		r.expect("-{{} 2}")
	})
}

func TestWhatHasNoRowsLeavesNoState(t *testing.T) {
	add := func(a, b int) int { return a + b }
	run(t, func(t numbers) weir.Stream[string] {
		table.Queryable(t, "copy")
		return shown(table.Sum(byParity(t), "sum", itself)).Union(
			shown(table.Aggregate(byParity(t), "own", table.Aggregator[int, int]{Add: add, Remove: func(a, b int) int { return a - b }})),
			shown(table.Max(byParity(t), "max", itself)),
			shown(table.CountDistinct(byParity(t), "distinct", itself)),
			shown(table.Bottom(byParity(t), "bottom", 2, itself)),
			shown(table.Rekey(t, "rekey", func(key, _ int) int { return -key })),
			shown(table.Join(t, t, "join", add)),
			shown(table.LeftJoinOn(t, t, "join on", itself, func(left int, _ *int) int { return left })),
		)
	}, func(r rig) {
		entries := func() int64 {
			r.Checkpoint()
			s, err := savepoint.Open(r.Context(), r.Config.CheckpointDir)
			testutil.NoError(t, err)
			var dump strings.Builder
			testutil.NoError(t, s.Dump(r.Context(), &dump, savepoint.Filter{}))
			return int64(strings.Count(dump.String(), `"key":`))
		}
		r.in.Send(set(1, 2), set(2, 3), set(3, 3), set(4, 9))
		if n := entries(); n < 30 {
			t.Fatalf("the tables have %d entries", n)
		}
		r.in.Send(remove(1), remove(2), remove(3), remove(4))
		testutil.Equal(t, entries(), 0)
	})
}

func TestTableIsQueriedByKey(t *testing.T) {
	run(t, func(t numbers) weir.Stream[string] {
		table.Queryable(table.Count(byParity(t), "count"), "counts")
		return shown(t)
	}, func(r rig) {
		r.in.Send(set(1, 0), set(3, 0))
		r.Checkpoint()
		query, err := table.NewQuery[int, int64](r.Handle(), "counts")
		testutil.NoError(t, err)
		for key, want := range []int64{0, 2} {
			answer, err := query.Get(r.Context(), key)
			testutil.NoError(t, err)
			testutil.Equal(t, answer.Value, want)
			testutil.Equal(t, answer.Found, want > 0)
		}
	})
}

func TestJoinIsRenamedMigratedAndRescaled(t *testing.T) {
	type (
		small struct{ Ref int }
		wide  struct{ Ref, Double int }
	)
	run(t, func(t numbers) weir.Stream[string] {
		left := table.Map(t, func(_, row int) small { return small{row} })
		return shown(table.JoinOn(left, t, "old", func(l small) int { return l.Ref }, func(l small, _ int) small { return l }))
	}, func(r rig) {
		r.in.Send(set(1, 2), set(2, 9))
		r.expect("1={2}")
		r.Stop()
		r.Config.Parallelism = 2
		r.start(func(t numbers) weir.Stream[string] {
			left := table.Map(t, func(_, row int) wide { return wide{row, 2 * row} })
			joined := table.JoinOn(left, t, "new", func(l wide) int { return l.Ref }, func(l wide, _ int) wide { return l })
			return shown(joined.Formerly("old").Migrate(codec.Migrate(func(s small) (wide, error) { return wide{s.Ref, 2 * s.Ref}, nil })))
		})
		r.in.Send(set(9, 0), remove(1))
		r.expect("-1", "2={9 18}")
	})
}

func TestFunctionThatHasChangedIsNoticed(t *testing.T) {
	for name, aggregate := range map[string]func(table.Groups[int, int, int]) weir.Stream[string]{
		"count": func(g table.Groups[int, int, int]) weir.Stream[string] { return shown(table.Count(g, "a")) },
		"min":   func(g table.Groups[int, int, int]) weir.Stream[string] { return shown(table.Min(g, "a", itself)) },
		"top":   func(g table.Groups[int, int, int]) weir.Stream[string] { return shown(table.Top(g, "a", 1, itself)) },
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(t numbers) weir.Stream[string] { return aggregate(byParity(t)) }, func(r rig) {
				r.in.Send(set(1, 1))
				r.Stop()
				r.start(func(t numbers) weir.Stream[string] {
					return aggregate(table.GroupBy(t, func(int, int) int { return 7 }))
				})
				r.in.Send(remove(1))
				r.expectFailure("taken back that was never put in")
			})
		})
	}
}

func TestQueryThatIsAddedToATableWithRowsIsRefused(t *testing.T) {
	type query = func(numbers) weir.Stream[string]
	sum := func(a, b int) int { return a + b }
	for name, added := range map[string]query{
		"count":       func(t numbers) weir.Stream[string] { return shown(table.Count(byParity(t), "new")) },
		"min":         func(t numbers) weir.Stream[string] { return shown(table.Min(byParity(t), "new", itself)) },
		"top":         func(t numbers) weir.Stream[string] { return shown(table.Top(byParity(t), "new", 1, itself)) },
		"join":        func(t numbers) weir.Stream[string] { return shown(table.Join(t, t, "new", sum)) },
		"foreign key": func(t numbers) weir.Stream[string] { return shown(table.JoinOn(t, t, "new", itself, sum)) },
		"rekey":       func(t numbers) weir.Stream[string] { return shown(table.Rekey(t, "new", sum)) },
	} {
		t.Run(name, func(t *testing.T) {
			run(t, shown[int, int], func(r rig) {
				dryRun := func() error {
					job := weir.NewJob("test", r.Config)
					r.out.Collect(added(table.FromChanges(r.in.Stream(job), "rows")))
					_, err := job.DryRun(r.Context())
					return err
				}
				r.Checkpoint()
				testutil.NoError(t, dryRun())
				r.in.Send(set(1, 1))
				r.Stop()
				testutil.ErrorContains(t, dryRun(), `would start empty, and miss what "rows" has emitted`)
			})
		})
	}
}

func TestRankingOfAnotherLengthIsRefusedEvenIfItsStateMayBeDropped(t *testing.T) {
	run(t, func(t numbers) weir.Stream[string] { return shown(table.Top(byParity(t), "top", 1, itself)) }, func(r rig) {
		r.in.Send(set(1, 1))
		r.Stop()
		r.Config.Restore.AllowNonRestoredState = true
		job := weir.NewJob("test", r.Config)
		r.out.Collect(shown(table.Top(byParity(table.FromChanges(r.in.Stream(job), "rows")), "top", 2, itself)))
		_, err := job.DryRun(r.Context())
		testutil.ErrorContains(t, err, `"top" would start empty`)
	})
}

func TestMistakes(t *testing.T) {
	for want, c := range map[string]struct {
		alignment checkpoint.Alignment
		n         int
	}{
		"but they are unaligned":     {checkpoint.Unaligned, 1},
		"but they are auto":          {checkpoint.Auto, 1},
		"but they are at-least-once": {checkpoint.AtLeastOnce, 1},
		"at least 1":                 {checkpoint.Aligned, 0},
	} {
		job := weir.NewJob("test", weir.Config{Checkpoints: checkpoint.Config{Alignment: c.alignment}})
		table.Top(byParity(table.FromChanges(weir.From(job, "in", weirtest.Records[change]()), "rows")), "top", c.n, itself)
		if _, err := job.Plan(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got the error %v, want one with %q", err, want)
		}
	}
}

func TestFoldedChangesAreNeverLate(t *testing.T) {
	t.Parallel()
	weirtest.Run(t, weir.Config{}, func(t *testing.T, h *weirtest.Harness) {
		in, out := weirtest.Operator(h, func(s weir.Stream[change]) weir.Stream[int] {
			s.EventTime(func(c change) time.Time { return time.Unix(int64(c.Row), 0) }, 0)
			all := weir.KeyBy(table.Count(byParity(table.FromChanges(s, "rows")), "count").Changes(), func(table.Change[int, int64]) int { return 0 })
			counts := weir.Aggregate(all.Tumbling(time.Second), "window", func(n int, _ table.Change[int, int64]) int { return n + 1 }, nil)
			return weir.Map(counts, func(r weir.Result[int, int]) int { return r.Value })
		})
		in.Send(set(1, 100), set(2, 1))
		h.Checkpoint()
		in.Send(set(3, 200), set(4, 2))
		h.End()
		testutil.Equal(t, out.Committed(), []int{2, 2})
	})
}
