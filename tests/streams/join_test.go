package streams

import (
	"fmt"
	"slices"
	"testing"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/testing/testutil"
	"github.com/weir/weir/weirtest"
)

func TestJoinPairsAllRecordsOfAKeyUnderFaults(t *testing.T) {
	// Key 0 has many records on both sides, and the others have one on each side, or none.
	var lefts, rights [][]int
	var want []string
	for i := range 60 {
		lefts = append(lefts, []int{i % 3 * i, i})
		rights = append(rights, []int{i % 4 * i, i})
	}
	for _, l := range lefts {
		for _, r := range rights {
			if l[0] == r[0] {
				want = append(want, fmt.Sprint(l, r))
			}
		}
	}
	key := func(record []int) int { return record[0] }
	weirtest.Chaos(t, weir.Config{Parallelism: 2}, 12, func(t *testing.T) weirtest.Trial[string] {
		out := weirtest.NewOutput[string]("pairs")
		return weirtest.Trial[string]{
			Build: func(job *weir.Job) {
				l := weir.From(job, "left", weirtest.Records(lefts)).RateLimit(50)
				r := weir.From(job, "right", weirtest.Records(rights)).RateLimit(50)
				out.Collect(weir.Join(weir.KeyBy(l, key), weir.KeyBy(r, key), "join", func(l, r []int) string { return fmt.Sprint(l, r) }))
			},
			Committed: func() []string {
				testutil.Equal(t, testutil.Sorted(out.Committed()), testutil.Sorted(want))
				return out.Committed()
			},
		}
	})
}

func TestCombinedRecordsCountOnceUnderFaults(t *testing.T) {
	var records []int
	for i := range 500 {
		records = append(records, i%20)
	}
	weirtest.Chaos(t, weir.Config{Parallelism: 2}, 12, func(t *testing.T) weirtest.Trial[int] {
		out := weirtest.NewOutput[weir.Partial[int, int]]("counts")
		return weirtest.Trial[int]{
			Build: func(job *weir.Job) {
				numbers := weir.From(job, "numbers", weirtest.Records(records[:250], records[250:])).RateLimit(200)
				partials := weir.Combine(weir.KeyBy(numbers, func(n int) int { return n }), "partial", func(n, _ int) int { return n + 1 })
				out.Collect(weir.ProcessFunc(partials, "count", func(c *weir.Context[int, weir.Partial[int, int]], count weir.Value[int], p weir.Partial[int, int]) error {
					count.Set(count.Get() + p.Value)
					c.Emit(weir.Partial[int, int]{Key: p.Key, Value: count.Get()})
					return nil
				}))
			},
			Committed: func() []int {
				counts := make([]int, 20)
				for _, p := range out.Committed() {
					counts[p.Key] = max(counts[p.Key], p.Value)
				}
				testutil.Equal(t, counts, slices.Repeat([]int{25}, 20))
				return counts
			},
		}
	})
}

func TestCombineRefusesAPartitionedInput(t *testing.T) {
	job := weir.NewJob("test", weir.Config{})
	copies := weir.From(job, "numbers", weirtest.Records([]int{1})).Broadcast()
	weir.Combine(weir.KeyBy(copies, func(n int) int { return n }), "partial", func(n, _ int) int { return n + 1 })
	_, err := job.Plan()
	testutil.ErrorContains(t, err, "which KeyBy would override")
}
