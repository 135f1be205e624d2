package state

import (
	"slices"
	"strings"
	"testing"

	"github.com/weir/weir"
	"github.com/weir/weir/execution"
	"github.com/weir/weir/internal/testing/testutil"
	"github.com/weir/weir/restart"
	"github.com/weir/weir/weirtest"
)

type object = map[string]any

func TestJSONValueThatChangesInPlaceIsFrozenAtTheBarrier(t *testing.T) {
	onEachBackend(t, func(t *testing.T, h *weirtest.Harness) {
		in, _ := weirtest.Operator(h, func(s weir.Stream[float64]) weir.Stream[int] {
			keyed := weir.KeyBy(s, func(float64) string { return "key" })
			return weir.ProcessFunc(keyed, "latest", func(_ *weir.Context[string, int], state weir.Value[any], n float64) error {
				v, ok := state.Lookup()
				if !ok {
					v = object{"latest": []any{nil}}
				}
				v.(object)["latest"].([]any)[0] = n
				state.Set(v)
				return nil
			}, weir.Queryable())
		})
		in.Send(1)
		h.Checkpoint()
		in.Send(2)

		query, err := weir.NewQuery[string, any](h.Handle(), "latest", "value")
		testutil.Equal(t, err, nil)
		answer, err := query.Get(t.Context(), "key")
		testutil.Equal(t, err, nil)
		in.Send(3)
		testutil.Equal[any](t, answer.Value, object{"latest": []any{2.0}})

		h.Checkpoint()
		rescale(h, 2)
		got, _ := weirtest.Value[any](h, "latest", "value", "key")
		testutil.Equal[any](t, got, object{"latest": []any{3.0}})
	})
}

func TestListCopiesItsJSONValues(t *testing.T) {
	onEachBackend(t, func(t *testing.T, h *weirtest.Harness) {
		in, out := weirtest.Operator(h, func(s weir.Stream[int]) weir.Stream[[]object] {
			return weir.Process(weir.KeyBy(s, func(n int) int { return n }), "list", func(s *weir.Setup[int, []object]) processor[int, int, []object] {
				list := weir.NewList[object](s, "items")
				return func(c *weir.Context[int, []object], _ int) error {
					list.Append(object{"inner": object{"n": 1.0}})
					for item := range list.All() {
						item["inner"].(object)["n"] = 2.0
					}
					c.Emit(slices.Collect(list.All()))
					return nil
				}
			})
		})
		in.Send(1)
		testutil.Equal(t, out.Take(), [][]object{{{"inner": object{"n": 1.0}}}})
	})
}

func TestOtherTypeInAnAnyEndsTheJob(t *testing.T) {
	bad := object{"count": 1}
	for name, declare := range map[string]func(*weir.Setup[int, int]) func(){
		"value": func(s *weir.Setup[int, int]) func() {
			state := weir.NewValue[object](s, "state")
			return func() { state.Set(bad) }
		},
		"list": func(s *weir.Setup[int, int]) func() {
			state := weir.NewList[object](s, "state")
			return func() { state.Append(bad) }
		},
		"map": func(s *weir.Setup[int, int]) func() {
			state := weir.NewOrderedMap[int, object](s, "state")
			return func() { state.Set(1, bad) }
		},
		"subtask list": func(s *weir.Setup[int, int]) func() {
			state := weir.NewSubtaskList[object](s, "state")
			return func() { state.Items = append(state.Items, bad) }
		},
	} {
		t.Run(name, func(t *testing.T) {
			onEachBackend(t, func(t *testing.T, h *weirtest.Harness) {
				in, _ := weirtest.Operator(h, func(s weir.Stream[int]) weir.Stream[int] {
					return weir.Process(weir.KeyBy(s, func(n int) int { return n }), "bad", func(s *weir.Setup[int, int]) processor[int, int, int] {
						write := declare(s)
						return func(*weir.Context[int, int], int) error {
							write()
							return nil
						}
					})
				})
				in.Send(1)
				err := h.Err()
				if err == nil {
					h.Checkpoint()
					err = h.Err()
				}
				if !restart.IsPermanent(err) || !strings.Contains(err.Error(), `["count"]: a value of type int`) || !strings.Contains(err.Error(), `"state"`) {
					t.Fatalf("want a permanent error that names the state and the place, got: %v", err)
				}
				testutil.Equal(t, h.Status().State, execution.Failed)
			})
		})
	}
}
