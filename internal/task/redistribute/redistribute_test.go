package redistribute

import (
	"fmt"
	"testing"
)

func TestDealing(t *testing.T) {
	for _, c := range []struct {
		name string
		got  [][]int
		want string
	}{
		{"unchanged", EvenSplit([][]int{{1, 2, 3}, {}}, 2), "[[1 2 3] []]"},
		{"scale out", EvenSplit([][]int{{1}, {2, 3, 4, 5}}, 3), "[[1 2] [3 4] [5]]"},
		{"scale in", EvenSplit([][]int{{1}, {}, {2, 3}}, 1), "[[1 2 3]]"},
		{"few items", EvenSplit([][]int{{1}}, 3), "[[1] [] []]"},
		{"no state", EvenSplit[int](nil, 2), "[[] []]"},
		{"union", Union([][]int{{1}, {2}}, 2), "[[1 2] [1 2]]"},
	} {
		if got := fmt.Sprint(c.got); got != c.want {
			t.Errorf("%s: got %s, want %s", c.name, got, c.want)
		}
	}
}

func TestListsShareNoMemory(t *testing.T) {
	for name, deal := range map[string]func([][]int, int) [][]int{"EvenSplit": EvenSplit[int], "Union": Union[int]} {
		for _, parallelism := range []int{2, 3} {
			input := [][]int{{1, 2, 3}, {4, 5, 6}}
			lists := deal(input, parallelism)
			before := fmt.Sprint(input, lists[1:])
			clear(lists[0][:cap(lists[0])])
			if after := fmt.Sprint(input, lists[1:]); after != before {
				t.Errorf("%s to %d: clearing one list turned %s into %s", name, parallelism, before, after)
			}
		}
	}
}
