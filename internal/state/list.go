package state

import (
	"errors"
	"iter"

	"github.com/weir/weir/internal/base/erased"
	"github.com/weir/weir/internal/base/threshold"
	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/internal/codec"
	"github.com/weir/weir/internal/codec/wire"
)

// Lists holds a list for each key and number, such as a window's. A list is a head with its newest
// items, and full chunks of the older ones, so an append touches only the head.
//
// An item cannot change, and so is encoded once, when it is appended. Its bytes take less memory than
// its typed form, the garbage collector does not scan them, and a checkpoint only copies them.
type Lists[K comparable, V any] struct {
	heads *Table[K, int64, listHead]
	// chunks is by the list's number and the chunk's. Each is the stored form of a []V.
	chunks *Table[K, [2]int64, string]
	form   listForm[V]
	// item and items let the codec take an address without an allocation.
	item    V
	items   []V
	scratch []byte
	tails   Recycler
	// drops counts the removals, which tell an iteration that the items it has decoded may be gone.
	drops int
}

// A listHead is a [snapshot.ListHead] whose tail is the encoded items, one after another.
type listHead struct {
	first, next int64
	tail        []byte
}

// NewLists declares a state of lists.
func NewLists[V any, K comparable](s *Space[K], name string) *Lists[K, V] {
	l := &Lists[K, V]{form: listForm[V]{limits: &s.limits}}
	heads, stored := s.describe(name, snapshot.ListState, erased.TypeFor[snapshot.ListHead[V]]())
	l.heads = declareTable[int64, listHead](s, heads, intNamespace, &untypedPacking[listHead]{&l.form})
	// If the item type has been refused, that mistake need not be reported again.
	if stored != nil {
		chunks, slices := s.describe(name+"/chunks", snapshot.ListChunks, erased.TypeFor[[]V]())
		l.chunks = declareTable[[2]int64, string](s, chunks, pairNamespace, verbatim{})
		l.form.slices = (*codec.Codec[[]V])(slices)
		l.form.items = CodecFor[V](&s.Core, name)
		l.form.plain = chunks.Value.Kind == codec.KindSlice
	}
	return l
}

// Append adds an item, and returns its index.
func (l *Lists[K, V]) Append(list int64, v V) int64 {
	l.item = v
	item, err := l.form.items.Append(l.scratch[:0], &l.item)
	l.item = *new(V)
	if err != nil {
		l.fail(err)
		return 0
	}
	l.scratch = item
	h, _ := l.heads.Update(list)
	h.tail = l.tails.Append(h.tail, item)
	index := h.next
	if chunk := l.form.chunkOf(index); chunk < l.form.chunkOf(index+1) {
		l.heads.space.limits.Cross(threshold.ChunkFilled)
		l.putChunk(list, chunk, l.form.tailLen(h)+1, h.tail)
		l.tails.Release(h.tail)
		h.tail = nil
	}
	h.next++
	return index
}

// Start is Append for a list that is known to be empty, which spares a read of the store.
func (l *Lists[K, V]) Start(list int64, v V) {
	l.heads.Put(list, listHead{})
	l.Append(list, v)
}

func (l *Lists[K, V]) putChunk(list, chunk int64, n int, items []byte) {
	stored, err := l.form.appendSlice(l.scratch[:0], n, items)
	if err != nil {
		l.fail(err)
		return
	}
	l.scratch = stored
	l.chunks.Put([2]int64{list, chunk}, string(stored))
	l.chunks.core.spill()
}

func (l *Lists[K, V]) fail(err error) { l.heads.core.fail(err) }

// Bounds returns the index of the first item, and the one after the last.
func (l *Lists[K, V]) Bounds(list int64) (first, next int64) {
	if h := l.heads.Get(list); h != nil {
		return h.first, h.next
	}
	return 0, 0
}

// All yields copies of the items that the list has when the iteration starts, as far as they are
// still there. Chunks that it reads from the store are not cached.
func (l *Lists[K, V]) All(list int64) iter.Seq[V] {
	return func(yield func(V) bool) {
		for i, end := l.Bounds(list); i < end; {
			items, drops := l.from(list, i), l.drops
			if len(items) == 0 {
				return
			}
			for ; len(items) > 0 && i < end && drops == l.drops; items = items[1:] {
				if !yield(items[0]) {
					return
				}
				i++
			}
		}
	}
}

// from decodes the items from an index to the end of its chunk. It returns none if that index is not
// in the list, or if it has failed the task.
func (l *Lists[K, V]) from(list, index int64) (items []V) {
	h := l.heads.Get(list)
	if h == nil || index < h.first || index >= h.next {
		return nil
	}
	var stored []byte
	var err error
	end := h.next
	if chunk := l.form.chunkOf(index); chunk < l.form.chunkOf(h.next) {
		full, _ := peek(l.chunks, [2]int64{list, chunk})
		stored = BytesOf(full)
		end = l.form.startOf(chunk + 1)
	} else {
		stored, err = l.form.appendSlice(l.scratch[:0], l.form.tailLen(h), h.tail)
		l.scratch = stored
	}
	if err == nil {
		err = l.form.slices.Decode(stored, &items)
	}
	if err == nil && int64(len(items)) < end-index {
		err = errShortList
	}
	if err != nil {
		l.fail(err)
		return nil
	}
	return items[int64(len(items))-(end-index):]
}

var errShortList = errors.New("a list has fewer items than its bounds say")

// DropBefore removes the items with an index below the given one.
func (l *Lists[K, V]) DropBefore(list, index int64) {
	first, next := l.Bounds(list)
	index = min(index, next)
	if index <= first {
		return
	}
	l.dropChunks(list, first, index)
	if index == next {
		l.heads.Delete(list)
		return
	}
	h, _ := l.heads.Update(list)
	h.first = index
	chunk := l.form.chunkOf(index)
	dropped := int(index - max(first, l.form.startOf(chunk)))
	var err error
	if chunk == l.form.chunkOf(next) {
		h.tail, err = skipItems(h.tail, dropped)
	} else if dropped > 0 {
		err = l.cutChunk(list, chunk, dropped)
	}
	if err != nil {
		l.fail(err)
	}
}

// dropChunks removes the chunks whose items from first on all lie before an index.
func (l *Lists[K, V]) dropChunks(list, first, index int64) {
	l.drops++
	for chunk := l.form.chunkOf(first); chunk < l.form.chunkOf(index); chunk++ {
		l.chunks.Delete([2]int64{list, chunk})
		l.chunks.core.spill()
	}
}

// Replace is [Lists.Clear], and then an Append of each item. It encodes a short list in one go. And it
// deletes no head, after which checkpoints would take all new entries for changes.
func (l *Lists[K, V]) Replace(list int64, items []V) {
	if len(items) == 0 || l.form.chunkOf(int64(len(items))) > 0 {
		l.Clear(list)
		for _, v := range items {
			l.Append(list, v)
		}
		return
	}
	first, next := l.Bounds(list)
	l.dropChunks(list, first, next)
	l.items = items
	stored, err := l.form.slices.Append(l.scratch[:0], &l.items)
	l.items = nil
	var tail []byte
	if err == nil {
		l.scratch = stored
		_, tail, err = l.form.cutSlice(stored)
	}
	if err != nil {
		l.fail(err)
		return
	}
	h, _ := l.heads.Update(list)
	*h = listHead{next: int64(len(items)), tail: l.tails.Append(h.tail[:0], tail)}
}

// cutChunk removes the first items of a full chunk.
func (l *Lists[K, V]) cutChunk(list, chunk int64, dropped int) error {
	l.heads.space.limits.Cross(threshold.ChunkCut)
	full, _ := peek(l.chunks, [2]int64{list, chunk})
	n, items, err := l.form.cutSlice(BytesOf(full))
	if err != nil {
		return err
	}
	items, err = skipItems(items, dropped)
	if err == nil {
		l.putChunk(list, chunk, n-dropped, items)
	}
	return err
}

func skipItems(items []byte, n int) (rest []byte, err error) {
	r := wire.NewReader(items)
	for ; n > 0 && err == nil; n-- {
		err = r.Skip()
	}
	return r.Rest(), err
}

// Clear removes all items. Indexes start again at zero.
func (l *Lists[K, V]) Clear(list int64) { l.DropBefore(list, Never) }

// Warmer returns the table that an append reads.
func (l *Lists[K, V]) Warmer() Warmer { return l.heads.Warmer() }
