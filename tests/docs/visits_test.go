package docs_test

// This is the test that docs/testing.md opens with. It has a file of its own, since the page shows its imports.

import (
	"slices"
	"testing"

	"github.com/weir/weir"
	"github.com/weir/weir/weirtest"
)

// countVisits emits how often each page has been visited so far.
func countVisits(pages weir.Stream[string]) weir.Stream[int] {
	byPage := weir.KeyBy(pages, func(page string) string { return page })
	return weir.ProcessFunc(byPage, "visits", func(c *weir.Context[string, int], n weir.Value[int], _ string) error {
		n.Set(n.Get() + 1)
		c.Emit(n.Get())
		return nil
	})
}

func TestVisitsCountOnce(t *testing.T) {
	weirtest.Run(t, weir.Config{}, func(t *testing.T, h *weirtest.Harness) {
		pages, counts := weirtest.Operator(h, countVisits)
		pages.Send("/home")
		h.Checkpoint()
		pages.Send("/home") // No checkpoint covers this one, so it is read again.

		h.Crash()
		h.Config.Parallelism = 3
		h.Restore()

		pages.Send("/home")
		h.Checkpoint()
		if got := slices.Sorted(slices.Values(counts.Committed())); !slices.Equal(got, []int{1, 2, 3}) {
			t.Errorf("committed %v", got)
		}
		if n, _ := weirtest.Value[int](h, "visits", "value", "/home"); n != 3 {
			t.Errorf("the state is %d", n)
		}
	})
}
