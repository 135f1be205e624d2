package state

import (
	"iter"

	"github.com/weir/weir/internal/base/threshold"
	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/internal/codec"
)

// Lists holds a list for each key and number, such as a window's. A list is a head with its newest
// items, and full chunks of the older ones, so an append touches only the head.
type Lists[K comparable, V any] struct {
	heads  *Table[K, int64, snapshot.ListHead[V]]
	chunks *Table[K, [2]int64, []V] // by the list's number and the chunk's
	items  *codec.Codec[V]
	limits *threshold.Set
}

// NewLists declares a state of lists.
func NewLists[V any, K comparable](s *Space[K], name string) *Lists[K, V] {
	l := &Lists[K, V]{heads: newTable[snapshot.ListHead[V]](s, name, snapshot.ListState, intNamespace), limits: &s.limits}
	// If the item type has been refused, that mistake need not be reported again.
	if l.heads.values != nil {
		l.chunks = newTable[[]V](s, name+"/chunks", snapshot.ListChunks, pairNamespace)
		l.items, _ = codecFor[V](&s.space, name)
	}
	return l
}

// chunkOf returns the number of the chunk that an index lies in.
func (l *Lists[K, V]) chunkOf(index int64) int64 { return index >> l.limits.ChunkBits }

// startOf returns the first index of a chunk.
func (l *Lists[K, V]) startOf(chunk int64) int64 { return chunk << l.limits.ChunkBits }

// Append adds an item, and returns its index.
func (l *Lists[K, V]) Append(list int64, v V) int64 {
	h, _ := l.heads.Update(list)
	h.Tail = append(h.Tail, v)
	h.Next++
	if chunk := l.chunkOf(h.Next); h.Next == l.startOf(chunk) {
		l.limits.Cross(threshold.ChunkFilled)
		l.chunks.Put([2]int64{list, chunk - 1}, h.Tail)
		h.Tail = nil
	}
	return h.Next - 1
}

// Bounds returns the index of the first item, and the one after the last.
func (l *Lists[K, V]) Bounds(list int64) (first, next int64) {
	if h := l.heads.Get(list); h != nil {
		return h.First, h.Next
	}
	return 0, 0
}

// All yields the items that the list has when the iteration starts, as far as
// they are still there. They belong to the list and must not be changed.
func (l *Lists[K, V]) All(list int64) iter.Seq[V] {
	return func(yield func(V) bool) {
		for i, end := l.Bounds(list); i < end; i++ {
			h := l.heads.Get(list)
			if h == nil || i < h.First || i >= h.Next {
				return
			}
			items, next := h.Tail, h.Next
			if chunk := l.chunkOf(i); chunk < l.chunkOf(h.Next) {
				full := l.chunks.Get([2]int64{list, chunk})
				if full == nil {
					return // The read has failed the task.
				}
				items, next = *full, l.startOf(chunk+1)
			}
			if !yield(items[int64(len(items))-(next-i)]) {
				return
			}
		}
	}
}

// Clone returns a copy of an item that shares nothing mutable with it.
func (l *Lists[K, V]) Clone(v V) V {
	v, err := l.items.Clone(v)
	if err != nil {
		l.heads.space.Fail(l.heads.wrap(err))
	}
	return v
}

// DropBefore removes the items with an index below the given one.
func (l *Lists[K, V]) DropBefore(list, index int64) {
	first, next := l.Bounds(list)
	index = min(index, next)
	if index <= first {
		return
	}
	for chunk := l.chunkOf(first); chunk < l.chunkOf(index); chunk++ {
		l.chunks.Delete([2]int64{list, chunk})
	}
	if index == next {
		l.heads.Delete(list)
		return
	}
	h, _ := l.heads.Update(list)
	h.First = index
	items, end := &h.Tail, next
	if chunk := l.chunkOf(index); chunk < l.chunkOf(next) {
		l.limits.Cross(threshold.ChunkCut)
		items, _ = l.chunks.Update([2]int64{list, chunk})
		end = l.startOf(chunk + 1)
	}
	*items = (*items)[max(0, int64(len(*items))-(end-index)):]
}

// Clear removes all items. Indexes start again at zero.
func (l *Lists[K, V]) Clear(list int64) { l.DropBefore(list, Never) }

// Warmer returns the table that an append reads.
func (l *Lists[K, V]) Warmer() Warmer { return l.heads }
