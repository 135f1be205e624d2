package exchange

import (
	"sync"
	"unsafe"

	"github.com/weir/weir/internal/base/erased"
	"github.com/weir/weir/internal/codec"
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

type batch struct {
	items erased.Slice
	marks []mark
	pool  *Pool
	// How far the consumer has come.
	item, mark int
}

// A Pool recycles the batches of one edge, whose items are [Record] or [Keyed] values.
type Pool struct {
	item     *erased.Type
	pointers bool // An item has some.
	batches  sync.Pool
}

// NewPool returns a pool of batches whose items have a type.
func NewPool(item *erased.Type) *Pool {
	return &Pool{item: item, pointers: codec.HasPointers(item.Reflect)}
}

// get returns an empty batch with room for n items.
func (p *Pool) get(n int) *batch {
	b, _ := p.batches.Get().(*batch)
	if b == nil {
		b = &batch{pool: p}
	}
	if b.items.Cap < n {
		b.items = p.item.Make(n)
	}
	return b
}

// Batch returns a batch of n items, which the caller fills.
func (p *Pool) Batch(n int) (Batch, erased.Slice) {
	b := p.get(n)
	b.items.Len = n
	return b, b.items
}

// A mark is a watermark that comes before the item at an index. Watermarks keep
// their exact place among the records, so batching never decides what is late.
type mark struct {
	index     int
	watermark int64
}

func (b *batch) release() {
	if b.pool.pointers {
		b.pool.item.Clear(b.items) // or the pool would keep the records alive
	}
	b.items.Len = 0
	b.marks = b.marks[:0]
	b.item = 0
	b.mark = 0
	b.pool.batches.Put(b)
}

// Unread visits the items and watermarks that no [Reader] has taken, in order.
func Unread(opaque Batch, watermark func(int64), visit func(item unsafe.Pointer) error) error {
	b := opaque.(*batch)
	marks := b.marks[b.mark:]
	for i := b.item; ; i++ {
		for ; len(marks) > 0 && marks[0].index <= i; marks = marks[1:] {
			watermark(marks[0].watermark)
		}
		if i == b.items.Len {
			return nil
		}
		if err := visit(b.pool.item.At(b.items, i)); err != nil {
			return err
		}
	}
}

// A Reader feeds a batch to an operator, and calls watermark for each watermark
// in it. When the operator breaks off, or watermark returns false, the reader
// returns false and must be called with the same batch again.
type Reader func(b Batch, watermark func(int64) bool) (done bool)

// NewReader returns a reader. process takes up to n of the items, at least one, and says how many;
// it may look at those after them.
//
//go:noinline
func NewReader(process func(items erased.Slice, n int) int) Reader {
	return func(opaque Batch, watermark func(int64) bool) bool {
		b := opaque.(*batch)
		for {
			end := b.items.Len
			if b.mark < len(b.marks) {
				end = b.marks[b.mark].index
			}
			if b.item < end {
				b.item += process(b.pool.item.Cut(b.items, b.item, b.items.Len), end-b.item)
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
