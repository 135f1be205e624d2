package table_test

import (
	"cmp"
	"testing"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/testing/testutil"
	"github.com/weir/weir/table"
)

// rows returns the metric of each table that has it.
func (r rig) rows() map[string]float64 {
	r.Checkpoint()
	rows := map[string]float64{}
	for _, task := range r.Handle().Metrics().Tasks {
		for _, op := range task.Operators {
			for _, metric := range op.Custom {
				rows[op.Name] += metric.Value
			}
		}
	}
	return rows
}

func TestRowsAreCountedThroughCrashesAndRescales(t *testing.T) {
	run(t, func(t numbers) weir.Stream[string] {
		return shown(table.Top(byParity(t), "top", 2, itself)).Union(shown(table.First(rowsByParity(t), "first", 3, cmp.Compare)))
	}, func(r rig) {
		r.in.Send(set(1, 1), set(2, 2), set(3, 3), set(5, 5), set(5, 7), set(6, 6), remove(6))
		testutil.Equal(t, r.rows(), map[string]float64{"rows": 4, "top": 3, "first": 4})

		r.in.Send(set(4, 4), remove(1))
		r.Crash()
		r.Config.Parallelism = 2
		r.Restore()
		testutil.Equal(t, r.rows(), map[string]float64{"rows": 4, "top": 4, "first": 5})

		r.in.Send(remove(2), remove(3), remove(4))
		r.Stop()
		r.Config.Parallelism = 5
		r.Restore()
		testutil.Equal(t, r.rows()["rows"], 1)
		testutil.Equal(t, r.rows()["top"], 1)
	})
}
