package exchange

import (
	"sync"
)

// A Record is a value on an edge that is not keyed.
type Record[T any] struct {
	Value T
	Time  int64
}

// A Keyed is a value on a keyed edge. It carries its key, so the key is
// computed once, and the consumer cannot disagree with the producer.
type Keyed[K comparable, T any] struct {
	Value T
	Key   K
	Hash  uint64
	Time  int64
}

// A Batch is some records of one channel. Only a [Reader] of its edge can look
// inside.
type Batch interface{ release() }

type batch[E any] struct {
	items    []E
	marks    []mark
	pool     *sync.Pool
	pointers bool // E has some
	// How far the consumer has come.
	item, mark int
}

// A mark is a watermark that comes before the item at an index. Watermarks keep
// their exact place among the records, so batching never decides what is late.
type mark struct {
	index     int
	watermark int64
}

func (b *batch[E]) release() {
	if b.pointers {
		clear(b.items) // or the pool would keep the records alive
	}
	b.items = b.items[:0]
	b.marks = b.marks[:0]
	b.item = 0
	b.mark = 0
	if b.pool != nil {
		b.pool.Put(b)
	}
}

// BatchOf returns a batch that owns the items.
func BatchOf[E any](items ...E) Batch { return &batch[E]{items: items} }

// Unread visits the items and watermarks that no [Reader] has taken, in order.
func Unread[E any](untyped Batch, watermark func(int64), visit func(*E) error) error {
	b := untyped.(*batch[E])
	marks := b.marks[b.mark:]
	for i := b.item; ; i++ {
		for ; len(marks) > 0 && marks[0].index <= i; marks = marks[1:] {
			watermark(marks[0].watermark)
		}
		if i == len(b.items) {
			return nil
		}
		if err := visit(&b.items[i]); err != nil {
			return err
		}
	}
}

// A Reader feeds a batch to an operator, and calls watermark for each watermark
// in it. When the operator breaks off, or watermark returns false, the reader
// returns false and must be called with the same batch again.
type Reader func(b Batch, watermark func(int64) bool) (done bool)

// NewReader returns a reader for batches of E. process takes up to n of the
// items, at least one, and says how many; it may look at those after them.
func NewReader[E any](process func(items []E, n int) int) Reader {
	return func(untyped Batch, watermark func(int64) bool) bool {
		b := untyped.(*batch[E])
		for {
			end := len(b.items)
			if b.mark < len(b.marks) {
				end = b.marks[b.mark].index
			}
			if b.item < end {
				b.item += process(b.items[b.item:], end-b.item)
				if b.item < end {
					return false
				}
			}
			if b.mark == len(b.marks) {
				b.release()
				return true
			}
			b.mark++
			if !watermark(b.marks[b.mark-1].watermark) {
				return false
			}
		}
	}
}
