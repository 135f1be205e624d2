package window

import (
	"github.com/weir/weir/internal/state"
	"github.com/weir/weir/internal/task/operator"
)

// Counted makes k an operator that fires a key's last size records after every slide records. Its
// windows are a grid over the records' numbers, in place of their times.
func Counted[K comparable, T any](k *operator.Keyed[K], size, slide int64, contents Contents[T]) {
	grid := Grid{Size: size, Slide: slide, Offset: -size}
	counts := state.NewValues[int64](k.Space, "counts")
	// A record comes after all windows that have fired, so it never changes the tree.
	var tree *tree
	if size > slide && contents.Merges() {
		tree = contents.tree(grid)
	}
	var panes []int64
	// Panes are slices if they can be merged, and else whole windows.
	panesOf := func(s Span) []int64 {
		if !contents.Merges() {
			return append(panes[:0], s.Start)
		}
		return grid.appendSlices(panes[:0], s)
	}
	operator.KeyedInput(k, func(v T) {
		count, _ := counts.Update(struct{}{})
		n := *count
		*count++
		for s := grid.first(n); s.Start <= n; s = grid.next(s) {
			if contents.Merges() {
				contents.Add(grid.slice(n).Start, v)
				break
			}
			contents.Add(s.Start, v)
		}
		if (n+1)%slide != 0 {
			return
		}
		s := Span{n + 1 - size, n + 1}
		stamp(k.Local, Timeless)
		if tree != nil {
			tree.emit(Span{max(s.Start, 0), s.End}, Firing{Span: Timeless})
		} else {
			panes = panesOf(s)
			contents.Emit(panes, Firing{Span: Timeless}, size <= slide)
		}
		for _, pane := range panesOf(grid.own(s)) {
			contents.Clear(pane)
			if tree != nil {
				tree.cleared(pane)
			}
		}
		if size <= slide {
			counts.Delete(struct{}{}) // Nothing carries over, so the key leaves no state.
		}
	}, nil)
}
