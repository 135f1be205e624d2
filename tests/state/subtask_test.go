package state

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/testing/testutil"
	"github.com/weir/weir/weirtest"
)

// restoredLists gives two subtasks the numbers below 7, and returns what each
// has after a restore with another parallelism.
func restoredLists(t *testing.T, declare func(weir.Scope, string) *weir.SubtaskList[int], parallelism int) [][]int {
	restored := make([][]int, max(2, parallelism))
	weirtest.Run(t, weir.Config{Parallelism: 2}, func(_ *testing.T, h *weirtest.Harness) {
		in, _ := weirtest.Operator(h, func(s weir.Stream[int]) weir.Stream[int] {
			dealt := s.PartitionBy(func(v, n int) int { return v % n })
			return weir.Transform(dealt, "keep", func(s weir.Scope) transformer[int, int] {
				list := declare(s, "list")
				s.OnOpen(func(context.Context) error {
					subtask, _ := s.Subtask()
					restored[subtask] = slices.Clone(list.Items)
					return nil
				})
				return func(_ *weir.Emitter[int], n int) error {
					list.Items = append(list.Items, n)
					return nil
				}
			})
		})
		in.Send(count(0, 7)...)
		h.Checkpoint()
		rescale(h, parallelism)
	})
	return restored[:parallelism]
}

func TestSplitListIsDealtOutOnlyByARescale(t *testing.T) {
	testutil.Equal(t, restoredLists(t, weir.NewSubtaskList[int], 2), [][]int{{0, 2, 4, 6}, {1, 3, 5}})
	testutil.Equal(t, restoredLists(t, weir.NewSubtaskList[int], 3), [][]int{{0, 2, 4}, {6, 1}, {3, 5}})
	testutil.Equal(t, restoredLists(t, weir.NewSubtaskList[int], 1), [][]int{{0, 2, 4, 6, 1, 3, 5}})
}

func TestUnionListGoesToEverySubtask(t *testing.T) {
	for parallelism := 1; parallelism <= 3; parallelism++ {
		testutil.Equal(t, restoredLists(t, weir.NewUnionList[int], parallelism), slices.Repeat([][]int{{0, 2, 4, 6, 1, 3, 5}}, parallelism))
	}
}

// ruled emits the rules that its subtask holds. A negative rule deletes one.
type ruled struct {
	scope weir.Scope
	rules *weir.BroadcastMap[int, bool]
}

func (r ruled) Process(c *weir.Context[int, string], n int) error {
	if n < 0 {
		r.rules.Set(n, true)
	}
	subtask, _ := r.scope.Subtask()
	c.Emit(fmt.Sprint(subtask, slices.Sorted(maps.Keys(maps.Collect(r.rules.All())))))
	return nil
}

func (r ruled) ProcessBroadcast(_ *weir.Emitter[string], rule int) error {
	if rule < 0 {
		r.rules.Delete(-rule)
	} else {
		r.rules.Set(rule, true)
	}
	return nil
}

func startRuled(h *weirtest.Harness) (in, rules *weirtest.Input[int], out *weirtest.Output[string]) {
	in, rules, out = weirtest.NewInput[int](h, "in"), weirtest.NewInput[int](h, "rules"), weirtest.NewOutput[string]("out")
	h.Start(func(job *weir.Job) {
		keyed := weir.KeyBy(in.Stream(job), func(n int) int { return n })
		out.Collect(weir.ProcessBroadcast(keyed, rules.Stream(job), "ruled", func(s *weir.Setup[int, string]) ruled {
			return ruled{s, weir.NewBroadcastMap[int, bool](s, "rules")}
		}))
	})
	return in, rules, out
}

func TestBroadcastStateReachesNewSubtasks(t *testing.T) {
	weirtest.Run(t, weir.Config{Parallelism: 2}, func(t *testing.T, h *weirtest.Harness) {
		in, rules, out := startRuled(h)
		seen := func() []string {
			in.Send(count(0, 50)...)
			return slices.Compact(slices.Sorted(slices.Values(out.Take())))
		}
		rules.Send(3, 1, 2)
		h.Checkpoint()
		rules.Send(-2)
		rescale(h, 3)
		testutil.Equal(t, seen(), []string{"0 [1 3]", "1 [1 3]", "2 [1 3]"})
		h.Checkpoint()
		rescale(h, 1)
		testutil.Equal(t, seen(), []string{"0 [1 3]"})
	})
}

func TestKeyedRecordCannotWriteBroadcastState(t *testing.T) {
	weirtest.Run(t, weir.Config{}, func(t *testing.T, h *weirtest.Harness) {
		in, _, _ := startRuled(h)
		in.Send(-1)
		if err := h.Err(); err == nil || !strings.Contains(err.Error(), "only for a broadcast record") {
			t.Errorf("got %v", err)
		}
	})
}
