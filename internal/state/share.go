package state

import (
	"sync"
	"sync/atomic"
)

// pageSize is the number of entries that are copied together.
const pageSize = 128

// A share is a table at a barrier, in the arrays that the task goes on using. The
// task copies a page before it first touches it, unless the checkpoint has read it
// by then. So the cost of a barrier is spread over the records that follow it.
type share[K, N comparable, V any] struct {
	lengths []int  // by shard
	first   []int  // by shard: the number of its first page
	touched []bool // by page; the task's own
	over    atomic.Bool

	mu     sync.Mutex
	shards [][]entry[K, N, V] // nil once read
	taken  []bool             // by page: copied by the task, or read by the checkpoint
	copies []*page[K, N, V]
	spare  *sync.Pool
}

type page[K, N comparable, V any] [pageSize]entry[K, N, V]

func (t *Table[K, N, V]) newShare() *share[K, N, V] {
	sh, pages := &share[K, N, V]{spare: &t.pages}, 0
	for g := range t.shards {
		entries := t.shards[g].entries
		sh.shards, sh.first = append(sh.shards, entries), append(sh.first, pages)
		sh.lengths = append(sh.lengths, len(entries))
		pages += (len(entries) + pageSize - 1) / pageSize
	}
	sh.touched, sh.taken, sh.copies = make([]bool, pages), make([]bool, pages), make([]*page[K, N, V], pages)
	return sh
}

// each visits the entries as they were, for the checkpoint.
func (sh *share[K, N, V]) each(visit func(group int, entries []entry[K, N, V]) error) error {
	for g, length := range sh.lengths {
		for start := 0; start < length; start += pageSize {
			p := sh.take(g, start, false)
			if err := visit(g, p[:min(pageSize, length-start)]); err != nil {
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
	number := sh.first[group] + start/pageSize
	sh.mu.Lock()
	defer sh.mu.Unlock()
	if p = sh.copies[number]; !sh.taken[number] {
		if p, _ = sh.spare.Get().(*page[K, N, V]); p == nil {
			p = new(page[K, N, V])
		}
		copy(p[:], sh.shards[group][start:])
	}
	if sh.taken[number], sh.copies[number] = true, nil; leave {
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
		if number := sh.first[group] + position/pageSize; !sh.touched[number] {
			sh.touched[number] = true
			sh.take(group, position/pageSize*pageSize, true)
		}
	}
}
