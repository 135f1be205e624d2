package state

import (
	"sync"
	"sync/atomic"

	"github.com/weir/weir/internal/base/threshold"
)

// A share is a table at a barrier, in the arrays that the task goes on using. The
// task copies a page before it first touches it, unless the checkpoint has read it
// by then. So the cost of a barrier is spread over the records that follow it.
type share[K, N comparable, V any] struct {
	pageBits uint8
	lengths  []int  // by shard
	first    []int  // by shard: the number of its first page
	touched  []bool // by page; the task's own
	over     atomic.Bool

	mu     sync.Mutex
	shards [][]entry[K, N, V] // nil once read
	taken  []bool             // by page: copied by the task, or read by the checkpoint
	copies []*page[K, N, V]
	spare  *sync.Pool
}

// A page holds a copy of the entries that are copied together.
type page[K, N comparable, V any] struct{ entries []entry[K, N, V] }

func (sh *share[K, N, V]) pageSize() int { return 1 << sh.pageBits }

func (t *Table[K, N, V]) newShare() *share[K, N, V] {
	sh := &share[K, N, V]{pageBits: t.space.limits.PageBits, spare: &t.pages}
	pages := 0
	for g := range t.shards {
		entries := t.shards[g].entries
		sh.shards = append(sh.shards, entries)
		sh.first = append(sh.first, pages)
		sh.lengths = append(sh.lengths, len(entries))
		pages += (len(entries) + sh.pageSize() - 1) >> sh.pageBits
	}
	sh.touched, sh.taken, sh.copies = make([]bool, pages), make([]bool, pages), make([]*page[K, N, V], pages)
	return sh
}

// each visits the entries as they were, for the checkpoint.
func (sh *share[K, N, V]) each(visit func(group int, entries []entry[K, N, V]) error) error {
	for g, length := range sh.lengths {
		for start := 0; start < length; start += sh.pageSize() {
			p := sh.take(g, start, false)
			if err := visit(g, p.entries[:min(sh.pageSize(), length-start)]); err != nil {
				return err
			}
			sh.spare.Put(p)
		}
		sh.mu.Lock()
		sh.shards[g] = nil // the table may have let go of it
		sh.mu.Unlock()
	}
	return nil
}

// take copies the page that starts at a position, unless that has been done. It
// leaves the copy for the checkpoint, or else returns it.
func (sh *share[K, N, V]) take(group, start int, leave bool) (p *page[K, N, V]) {
	number := sh.first[group] + start>>sh.pageBits
	sh.mu.Lock()
	defer sh.mu.Unlock()
	p = sh.copies[number]
	if !sh.taken[number] {
		p, _ = sh.spare.Get().(*page[K, N, V])
		if p == nil {
			p = &page[K, N, V]{make([]entry[K, N, V], sh.pageSize())}
		}
		copy(p.entries, sh.shards[group][start:])
	}
	sh.taken[number], sh.copies[number] = true, nil
	if leave {
		sh.copies[number] = p
	}
	return p
}

// touch must be called before the entry at a position changes.
func (t *Table[K, N, V]) touch(group, position int) {
	switch sh := t.share; {
	case sh == nil:
	case sh.over.Load():
		t.share = nil
	case position < sh.lengths[group]:
		page := position >> sh.pageBits
		if number := sh.first[group] + page; !sh.touched[number] {
			sh.touched[number] = true
			sh.take(group, page<<sh.pageBits, true)
			if page > 0 {
				t.space.limits.Cross(threshold.LaterPageCopied)
			}
		}
	}
}

// shared reports whether a checkpoint may still read the table's arrays.
func (t *Table[K, N, V]) shared() bool { return t.share != nil && !t.share.over.Load() }
