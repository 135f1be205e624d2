package table_test

import (
	"context"
	"testing"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/testing/testutil"
	"github.com/weir/weir/table"
	"github.com/weir/weir/weirtest"
)

func asChange(n int) change { return set(0, n) }

func TestChangesStayInOrderOnTheWayToATable(t *testing.T) {
	weirtest.Run(t, weir.Config{Parallelism: 4}, func(t *testing.T, h *weirtest.Harness) {
		const changes = 5000
		rising := make([]int, changes)
		for i := range rising {
			rising[i] = i + 1
		}
		out := weirtest.NewOutput[string]("out")
		h.Start(func(job *weir.Job) {
			narrow := weir.From(job, "narrow", weirtest.Records(rising)).Parallelism(1)
			wide := weir.From(job, "wide", weirtest.Records([]int{}))
			mapped := weir.Map(weir.Map(narrow, itself).Union(wide), asChange)
			out.Collect(shown(table.FromChanges(mapped, "rows")))
		})
		h.End()
		rows := out.Take()
		testutil.Equal(t, rows[len(rows)-1], "0=5000")
	})
}

func TestForwardEdgesFollowAnOperatorThatKeepsOrder(t *testing.T) {
	job := weir.NewJob("job", weir.Config{Parallelism: 4})
	mapped := weir.Map(weir.From(job, "in", weirtest.Records([]int{1})).Parallelism(1), itself)
	table.FromChanges(weir.Map(mapped.Forward(), asChange), "rows")
	weir.Map(weir.Map(mapped.Forward(), itself).Forward(), itself)
	_, err := job.Plan()
	testutil.NoError(t, err)
}

func TestChangesThatAreSpreadOnPurposeAreRefused(t *testing.T) {
	for _, spread := range []func(weir.Stream[int]) weir.Stream[change]{
		func(s weir.Stream[int]) weir.Stream[change] { return weir.Map(s.Rebalance(), asChange) },
		func(s weir.Stream[int]) weir.Stream[change] { return weir.Map(s, asChange).Parallelism(2) },
		func(s weir.Stream[int]) weir.Stream[change] {
			return weir.Loop(s, "map", func(s weir.Stream[int]) (weir.Stream[int], weir.Stream[change]) {
				return weir.Filter(s, func(int) bool { return false }), weir.Map(s, asChange)
			})
		},
		func(s weir.Stream[int]) weir.Stream[change] {
			return weir.Async(s, "map", weir.AsyncOptions{Unordered: true}, func(_ context.Context, n int) (change, error) { return asChange(n), nil })
		},
	} {
		job := weir.NewJob("job", weir.Config{Parallelism: 4})
		table.FromChanges(spread(weir.From(job, "in", weirtest.Records([]int{1})).Parallelism(1)), "rows")
		_, err := job.Plan()
		testutil.ErrorContains(t, err, `operator "map": it lets records overtake`)
	}
}
