package operator

import (
	"cmp"
	"container/heap"
)

// A Mark is the entry of one split in a [Marks]. It can be in only one such set.
type Mark[S any] struct {
	Split S
	// Order decides between splits with the same watermark.
	Order int

	watermark int64
	// place is the mark's index in the heap plus one, or zero if it is not in the heap.
	place int
}

// Marks knows the lowest watermark of a set of splits, so that a source with many
// need not go through all of them whenever one moves. The zero value is empty.
type Marks[S any] struct{ heap markHeap[S] }

// Set gives a split a watermark, and adds it if it is not in the set.
func (s *Marks[S]) Set(m *Mark[S], watermark int64) {
	switch {
	case m.place == 0:
		m.watermark = watermark
		heap.Push(&s.heap, m)
	case m.watermark != watermark:
		m.watermark = watermark
		heap.Fix(&s.heap, m.place-1)
	}
}

// Remove takes a split out, if it is in the set.
func (s *Marks[S]) Remove(m *Mark[S]) {
	if m.place != 0 {
		heap.Remove(&s.heap, m.place-1)
	}
}

// Lowest returns the lowest watermark apart from that of except, which may be nil,
// and whose it is. If there is no such split, it returns [EndOfTime] and nil.
func (s *Marks[S]) Lowest(except *Mark[S]) (watermark int64, holder *Mark[S]) {
	// The lowest is the root of the heap, and the next one is a child of the root.
	for _, m := range s.heap[:min(len(s.heap), 3)] {
		if m != except && (holder == nil || m.before(holder)) {
			holder = m
		}
	}
	if holder == nil {
		return EndOfTime, nil
	}
	return holder.watermark, holder
}

func (m *Mark[S]) before(other *Mark[S]) bool {
	return cmp.Or(cmp.Compare(m.watermark, other.watermark), cmp.Compare(m.Order, other.Order)) < 0
}

// markHeap implements [heap.Interface].
type markHeap[S any] []*Mark[S]

func (h *markHeap[S]) Len() int           { return len(*h) }
func (h *markHeap[S]) Less(i, j int) bool { return (*h)[i].before((*h)[j]) }

func (h *markHeap[S]) Swap(i, j int) {
	marks := *h
	marks[i], marks[j] = marks[j], marks[i]
	marks[i].place, marks[j].place = i+1, j+1
}

func (h *markHeap[S]) Push(x any) {
	m := x.(*Mark[S])
	*h = append(*h, m)
	m.place = len(*h)
}

func (h *markHeap[S]) Pop() any {
	last := len(*h) - 1
	m := (*h)[last]
	(*h)[last], m.place = nil, 0
	*h = (*h)[:last]
	return m
}
