package window

import "github.com/weir/weir/internal/state"

// partials fires a [Fold] through a [tree]. It keeps the merge of the panes below each node that a
// firing has needed, so the next firings merge only what is new.
type partials[K comparable, T, A any] struct {
	*Fold[K, T, A]
	tree   *tree
	merged *state.Table[K, int64, A]
}

func (f *Fold[K, T, A]) tree(grid Grid) *tree {
	p := &partials[K, T, A]{Fold: f}
	p.tree = newTree(f.keyed, foldState, grid, p)
	p.merged = state.NewPanes[A](f.keyed.Space, foldState+"/merged")
	return p.tree
}

func (p *partials[K, T, A]) emitRow(row []node, f Firing) { p.emit(f, p.mergeRow(row)) }

func (p *partials[K, T, A]) mergeRow(row []node) A {
	total := p.copyOf(row[0])
	for _, n := range row[1:] {
		total = p.merge(total, p.copyOf(n))
	}
	return total
}

// copyOf returns the merge of the panes below a node. It is a copy, since merge may change its first
// argument and keep parts of its second.
func (p *partials[K, T, A]) copyOf(n node) (acc A) {
	if n.level == 0 {
		pane := p.panes.Get(p.tree.grid.start(n.index))
		if pane == nil {
			return acc // The read has failed the task.
		}
		return p.panes.Clone(*pane)
	}
	if merged := p.merged.Get(n.id()); merged != nil {
		return p.merged.Clone(*merged)
	}
	children := make([]node, 0, fanOut)
	p.tree.eachChild(n, func(child node) { children = append(children, child) })
	if len(children) == 0 {
		return acc // The read has failed the task.
	}
	acc = p.mergeRow(children)
	p.merged.Put(n.id(), p.merged.Clone(acc))
	p.tree.step()
	return acc
}

func (p *partials[K, T, A]) invalidate(n node) bool {
	if p.merged.Get(n.id()) == nil {
		return false
	}
	p.merged.Delete(n.id())
	return true
}

// sparse fires a [Buffer] through a [tree], which spares it the slices without records.
type sparse[K comparable, T any] struct {
	*Buffer[K, T]
	tree  *tree
	panes []int64
}

func (b *Buffer[K, T]) tree(grid Grid) *tree {
	s := &sparse[K, T]{Buffer: b}
	s.tree = newTree(b.keyed, bufferState, grid, s)
	return s.tree
}

func (s *sparse[K, T]) emitRow(row []node, f Firing) {
	s.panes = s.panes[:0]
	for _, n := range row {
		s.panes = s.tree.appendPanes(s.panes, n)
	}
	s.Emit(s.panes, f, false)
}

func (*sparse[K, T]) invalidate(node) bool { return false }
