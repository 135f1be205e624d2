package state

import (
	"sync"
	"sync/atomic"

	"github.com/weir/weir/internal/base/threshold"
)

// A copyOnWrite is a table as it was at a barrier, in the arrays that the task goes on using. The
// task copies a page of entries before it first touches it, unless the checkpoint has read that
// page by then. So the cost of a barrier is spread over the records that follow it.
type copyOnWrite[K, N comparable, V any] struct {
	pageBits uint8
	// lengths has each shard's number of entries at the barrier, and first the number of its first
	// page.
	lengths []int
	first   []int
	// touched marks the pages that the task has dealt with. Only the task uses it, so it needs no
	// lock.
	touched []bool
	// over says that the checkpoint reads no more.
	over atomic.Bool

	mu sync.Mutex
	// shards are the arrays at the barrier. Each is set to nil once it has been read.
	shards [][]entry[K, N, V]
	// taken marks the pages that the task has copied, or the checkpoint has read.
	taken []bool
	// copies are the pages that the task has copied and the checkpoint has yet to read.
	copies []*page[K, N, V]
	spare  *sync.Pool
}

// A page holds a copy of the entries that are copied together.
type page[K, N comparable, V any] struct{ entries []entry[K, N, V] }

func (cow *copyOnWrite[K, N, V]) pageSize() int { return 1 << cow.pageBits }

func (t *Table[K, N, V]) newCopyOnWrite() *copyOnWrite[K, N, V] {
	cow := &copyOnWrite[K, N, V]{pageBits: t.space.limits.PageBits, spare: &t.pages}
	pages := 0
	for g := range t.shards {
		entries := t.shards[g].entries
		cow.shards = append(cow.shards, entries)
		cow.first = append(cow.first, pages)
		cow.lengths = append(cow.lengths, len(entries))
		pages += (len(entries) + cow.pageSize() - 1) >> cow.pageBits
	}
	cow.touched = make([]bool, pages)
	cow.taken = make([]bool, pages)
	cow.copies = make([]*page[K, N, V], pages)
	return cow
}

// each visits the entries as they were, for the checkpoint.
func (cow *copyOnWrite[K, N, V]) each(visit func(group int, entries []entry[K, N, V]) error) error {
	for g, length := range cow.lengths {
		for start := 0; start < length; start += cow.pageSize() {
			p := cow.take(g, start, false)
			if err := visit(g, p.entries[:min(cow.pageSize(), length-start)]); err != nil {
				return err
			}
			cow.spare.Put(p)
		}
		cow.mu.Lock()
		cow.shards[g] = nil // The table may have dropped the array, which can then be collected.
		cow.mu.Unlock()
	}
	return nil
}

// take returns a copy of the page that starts at a position, and makes it unless that has been
// done. The task sets leave, so that the copy is kept for the checkpoint.
func (cow *copyOnWrite[K, N, V]) take(group, start int, leave bool) (p *page[K, N, V]) {
	number := cow.first[group] + start>>cow.pageBits
	cow.mu.Lock()
	defer cow.mu.Unlock()
	p = cow.copies[number]
	if !cow.taken[number] {
		p, _ = cow.spare.Get().(*page[K, N, V])
		if p == nil {
			p = &page[K, N, V]{make([]entry[K, N, V], cow.pageSize())}
		}
		copy(p.entries, cow.shards[group][start:])
	}
	cow.taken[number] = true
	cow.copies[number] = nil
	if leave {
		cow.copies[number] = p
	}
	return p
}

// touch must be called before the entry at a position changes, so that a checkpoint still sees the
// old one.
func (t *Table[K, N, V]) touch(group, position int) {
	switch cow := t.cow; {
	case cow == nil:
	case cow.over.Load():
		t.cow = nil
	case position < cow.lengths[group]:
		page := position >> cow.pageBits
		if number := cow.first[group] + page; !cow.touched[number] {
			cow.touched[number] = true
			cow.take(group, page<<cow.pageBits, true)
			if page > 0 {
				t.space.limits.Cross(threshold.LaterPageCopied)
			}
		}
	}
}

// shared reports whether a checkpoint may still read the table's arrays.
func (t *Table[K, N, V]) shared() bool { return t.cow != nil && !t.cow.over.Load() }
