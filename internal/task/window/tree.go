package window

import (
	"math/bits"
	"math/rand/v2"

	"github.com/weir/weir/internal/base/threshold"
	"github.com/weir/weir/internal/state"
	"github.com/weir/weir/internal/task/operator"
)

// A tree lets a window of n slices fire in O(log n) steps, where a walk over its slices takes n.
//
// The leaves are a key's slices, by number. Each node above them stands for four aligned nodes of
// the level below, up to roots that are no longer than a window. A node is stored only if there
// are records below it. A window is then a row of a few nodes from each level, which depends on
// its bounds alone. An aggregate keeps a partial merge for a node from the first firing that needs
// it until a pane below it changes; see [partials].
//
// The panes are the truth, and the tree is derived from them. It covers only the slices that
// firings have reached, and each firing extends it by looking up those that are new. So a record
// that is on time does not touch it, and panes that were stored without a tree need no migration.
// A key's first firing looks up all slices of its window, which the following firings pay off.
//
// The tree is keyed state, so that it stays within the memory budget. But panes may be edited or
// migrated between two attempts, so an attempt trusts only the trees that it has built itself.
type tree struct {
	grid Grid
	// height is the level of the roots.
	height int
	limits *threshold.Set
	// builder identifies this attempt of the operator.
	builder uint64
	// step lets the cache keep its budget during a long walk.
	step func()

	// covers has one entry for each key with nodes. children has, for each node, a bit for each
	// child with records.
	covers   table[cover]
	children table[uint8]
	contents treeContents
	row      []node
}

// table is a [state.Table] of numbered entries, without the type of its key.
type table[V any] interface {
	Get(int64) *V
	Put(int64, V) bool
	Delete(int64)
}

// treeContents is what a tree needs of [Contents].
type treeContents interface {
	Has(pane int64) bool
	// emitRow fires a window that consists of these nodes, of which there is at least one.
	emitRow(row []node, f Firing)
	// invalidate drops what has been derived from the panes below a node, and reports whether there
	// was anything. If not, there is nothing for the node's ancestors either.
	invalidate(n node) bool
}

// A cover says which slices a key's tree describes. It is stored.
type cover struct {
	Builder uint64
	// From and To are numbers of slices, To excluded.
	From, To int64
	// Roots is the number of roots with records.
	Roots int64
}

const (
	fanOutBits = 2
	fanOut     = 1 << fanOutBits
)

// A node stands for fanOut^level slices. index counts the nodes of its level.
type node struct {
	level int
	index int64
}

func (n node) first() int64     { return n.index << (fanOutBits * n.level) }
func (n node) size() int64      { return 1 << (fanOutBits * n.level) }
func (n node) parent() node     { return node{n.level + 1, n.index >> fanOutBits} }
func (n node) child(i int) node { return node{n.level - 1, n.index<<fanOutBits + int64(i)} }

// bit returns the node's bit among its parent's children.
func (n node) bit() uint8 { return 1 << (n.index & (fanOut - 1)) }

// id returns the number under which a node above the leaves is stored. That is its middle slice,
// which no other node has as its middle.
func (n node) id() int64 { return n.first() + n.size()/2 }

// newTree declares the states of a tree over the panes in the state named owner. It returns nil if
// the windows have so few slices that a walk is faster. The states are declared even then, since
// what an operator declares must not depend on a threshold.
func newTree[K comparable](k *operator.Keyed[K], owner string, grid Grid, contents treeContents) *tree {
	t := &tree{
		grid:     grid,
		height:   max(1, (bits.Len64(uint64(grid.slices()))-1)/fanOutBits),
		limits:   limitsOf(k),
		builder:  rand.Uint64(),
		step:     k.Space.Step,
		covers:   state.NewPanes[cover](k.Space, owner+"/cover"),
		children: state.NewPanes[uint8](k.Space, owner+"/tree"),
		contents: contents,
	}
	if grid.slices() <= t.limits.WalkedSlices {
		return nil
	}
	return t
}

// emit fires a window, unless it is empty.
func (t *tree) emit(s Span, f Firing) {
	if row := t.rowOf(s); len(row) > 0 {
		t.contents.emitRow(row, f)
	}
}

// holds reports whether there are records in a span of whole slices.
func (t *tree) holds(s Span) bool { return len(t.rowOf(s)) > 0 }

// added must be called after a record has been added to a pane.
func (t *tree) added(pane int64) {
	slice := t.grid.number(pane)
	c := t.cover()
	if c.From <= slice && slice < c.To {
		t.link(&c, slice)
		t.setCover(c)
	}
}

// cleared must be called after a pane has been cleared. Panes must be cleared oldest first.
func (t *tree) cleared(pane int64) {
	slice := t.grid.number(pane)
	c := t.cover()
	if c.From <= slice && slice < c.To {
		t.unlink(&c, slice)
		c.From = slice + 1
		t.setCover(c)
	}
}

// cover returns the current key's cover, which is empty if the key has no tree to be trusted.
func (t *tree) cover() cover {
	stored := t.covers.Get(0)
	if stored == nil {
		return cover{}
	}
	c := *stored
	if c.Builder != t.builder {
		t.limits.Cross(threshold.TreeRestored)
		t.discard(c)
		return cover{}
	}
	return c
}

func (t *tree) setCover(c cover) {
	if c.Roots == 0 {
		t.covers.Delete(0)
		return
	}
	t.covers.Put(0, c)
}

// extend makes the tree cover the slices from one number up to another.
func (t *tree) extend(from, to int64) {
	c := t.cover()
	if c.From <= from && to <= c.To {
		return
	}
	// A gap can be as long as the allowed lateness, so it is cheaper to start anew than to fill it.
	if c.Roots == 0 || to < c.From || from > c.To {
		t.discard(c)
		c = cover{Builder: t.builder, From: from, To: from}
	}
	t.linkAll(&c, from, c.From)
	t.linkAll(&c, c.To, to)
	c.From = min(c.From, from)
	c.To = max(c.To, to)
	t.setCover(c)
}

func (t *tree) linkAll(c *cover, from, to int64) {
	for slice := from; slice < to; slice++ {
		if t.contents.Has(t.grid.start(slice)) {
			t.link(c, slice)
		}
		t.step()
	}
}

// link notes in a slice's ancestors that it has records, and that those have changed.
func (t *tree) link(c *cover, slice int64) {
	for n := (node{0, slice}); n.level < t.height; n = n.parent() {
		parent := n.parent()
		children := t.childrenOf(parent)
		invalidated := children != 0 && t.contents.invalidate(parent)
		if children&n.bit() == 0 {
			t.children.Put(parent.id(), children|n.bit())
		}
		if children != 0 && !invalidated {
			return
		}
		if children == 0 && parent.level == t.height {
			c.Roots++
		}
	}
}

// unlink notes in a slice's ancestors that it is empty.
func (t *tree) unlink(c *cover, slice int64) {
	n := node{0, slice}
	if t.childrenOf(n.parent())&n.bit() == 0 {
		return
	}
	empty := true
	for ; n.level < t.height; n = n.parent() {
		parent := n.parent()
		invalidated := t.contents.invalidate(parent)
		if empty {
			children := t.childrenOf(parent) &^ n.bit()
			empty = children == 0
			if empty {
				t.children.Delete(parent.id())
			} else {
				t.children.Put(parent.id(), children)
			}
		}
		if !empty && !invalidated {
			return
		}
	}
	if empty {
		c.Roots--
	}
}

// discard removes the current key's tree.
func (t *tree) discard(c cover) {
	if c.Roots == 0 {
		return
	}
	for root := t.rootOf(c.From); root.first() < c.To; root.index++ {
		t.remove(root)
	}
	t.covers.Delete(0)
}

func (t *tree) remove(n node) {
	if n.level == 0 {
		return
	}
	t.eachChild(n, t.remove)
	t.contents.invalidate(n)
	t.children.Delete(n.id())
	t.step()
}

// rowOf returns, in order, the largest nodes with records that make up a span of whole slices. The
// row is valid until the next call.
func (t *tree) rowOf(s Span) []node {
	from, to := t.grid.number(s.Start), t.grid.number(s.End)
	t.extend(from, to)
	t.row = t.row[:0]
	for root := t.rootOf(from); root.first() < to; root.index++ {
		if t.childrenOf(root) != 0 {
			t.collect(root, from, to)
		}
	}
	return t.row
}

func (t *tree) collect(n node, from, to int64) {
	first, end := n.first(), n.first()+n.size()
	switch {
	case from <= first && end <= to:
		t.row = append(t.row, n)
	case from < end && first < to:
		t.eachChild(n, func(child node) { t.collect(child, from, to) })
	}
}

// appendPanes appends the panes with records below a node, in order.
func (t *tree) appendPanes(dst []int64, n node) []int64 {
	if n.level == 0 {
		return append(dst, t.grid.start(n.index))
	}
	t.eachChild(n, func(child node) { dst = t.appendPanes(dst, child) })
	return dst
}

func (t *tree) rootOf(slice int64) node { return node{t.height, slice >> (fanOutBits * t.height)} }

func (t *tree) childrenOf(n node) uint8 {
	if children := t.children.Get(n.id()); children != nil {
		return *children
	}
	return 0
}

// eachChild visits a node's children with records, in order.
func (t *tree) eachChild(n node, visit func(node)) {
	for children := t.childrenOf(n); children != 0; children &= children - 1 {
		visit(n.child(bits.TrailingZeros8(children)))
	}
}
