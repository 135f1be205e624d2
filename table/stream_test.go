package table_test

import (
	"cmp"
	"fmt"
	"testing"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/testing/testutil"
	"github.com/weir/weir/table"
)

// rowsByParity returns the rows that are set, as a stream.
func rowsByParity(t numbers) weir.KeyedStream[int, int] {
	return weir.KeyBy(weir.Map(t.Changes(), func(c change) int { return c.Row }), func(row int) int { return row % 2 })
}

func TestStreamIsFoldedAndReduced(t *testing.T) {
	run(t, func(t numbers) weir.Stream[string] {
		count := table.Fold(rowsByParity(t), "count", func(n, _ int) int { return n + 1 }, func(a, b int) int { return a + b })
		// A reduction that started from zero would stay there.
		least := table.Reduce(rowsByParity(t), "least", func(a, b int) int { return min(a, b) })
		return shown(table.Join(count, least, "both", func(n, least int) [2]int { return [2]int{n, least} }))
	}, func(r rig) {
		r.in.Send(set(1, 7), set(2, 5), set(3, 4))
		r.expect("0=[1 4]", "1=[2 5]")
		r.Stop()
		r.Config.Parallelism = 2
		r.Restore()
		r.in.Send(set(4, 9), set(5, 3))
		r.expect("1=[4 3]")
	})
}

func TestFirstEmitsThePlacesThatMove(t *testing.T) {
	byTens := func(a, b int) int { return cmp.Compare(a/10, b/10) }
	run(t, func(t numbers) weir.Stream[string] { return shown(table.First(rowsByParity(t), "first", 3, byTens)) }, func(r rig) {
		r.in.Send(set(1, 50), set(2, 20), set(3, 71))
		r.expect("{0 1}=20", "{0 2}=50", "{1 1}=71")
		r.in.Send(set(4, 52), set(5, 90))
		r.expect("{0 3}=52")
		r.in.Send(set(6, 54))
		r.expect()
		// The third place changes too, though its new record is no better than the old one.
		r.in.Send(set(7, 30))
		r.expect("{0 2}=30", "{0 3}=50")
	})
}

func TestRetractionsDeleteARowBeforeItIsReplaced(t *testing.T) {
	run(t, func(t numbers) weir.Stream[string] {
		return weir.Map(t.Retractions(), func(c change) string { return fmt.Sprint(c) })
	}, func(r rig) {
		for _, c := range []change{set(1, 5), set(1, 6), remove(1)} {
			r.in.Send(c)
			r.Checkpoint()
		}
		testutil.Equal(t, r.out.Take(), []string{"{1 5 false}", "{1 5 true}", "{1 6 false}", "{1 6 true}"})
	})
}
