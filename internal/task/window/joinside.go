package window

import (
	"math"
	"slices"

	"github.com/weir/weir/internal/base/threshold"
	"github.com/weir/weir/internal/state"
)

// A side is the rows that one key has on one side of a join. The newest are in its head. Those of a
// hot key overflow into pages, so that a record costs only the rows that it touches.
type side struct {
	head rows
	// paged is nil unless there are pages.
	paged *paged
}

// paged sums up a side's pages. No row of the head is older than any of theirs.
type paged struct {
	Oldest, Newest int64
	// Serial is that of the next page.
	Serial int64
}

// A pageKey orders pages as their rows are ordered.
type pageKey struct {
	// Newest is the time of the page's last row. Serial tells apart pages that end at one time.
	Newest, Serial int64
}

func firstPageFrom(time int64) *pageKey { return &pageKey{time, math.MinInt64} }

func (s *side) empty() bool { return len(s.head) == 0 && s.paged == nil }

// A pager does to the current key's side all that may touch its pages.
type pager[K comparable] struct {
	pages  *state.Maps[K, pageKey, string]
	limits *threshold.Set
	// recycler is set for rows that may be long, for which memory counts more than copying.
	recycler *state.Recycler
}

// add adds a row.
func (p pager[K]) add(s *side, row rows) {
	time := row.time()
	if s.paged != nil && time < s.paged.Newest {
		p.addToPage(s.paged, row)
		return
	}
	offset, _, _ := s.head.through(time, noLimit)
	s.head = s.head.insertAt(offset, row, p.recycler)
	// Most heads are too short for their rows to be worth counting.
	if len(s.head) > 2*p.limits.JoinPage*rowHeader {
		p.overflow(s)
	}
}

// longHead is the size from which a head may be one from a checkpoint in format 1, which had no pages.
const longHead = 16 << 10

// overflow moves the oldest rows of a long head into pages.
func (p pager[K]) overflow(s *side) {
	_, count, _ := s.head.through(math.MaxInt64, noLimit)
	if count <= 2*p.limits.JoinPage {
		return
	}
	p.limits.Cross(threshold.JoinPageFilled)
	if s.paged == nil {
		s.paged = &paged{Oldest: s.head.time()}
	}
	for count > 2*p.limits.JoinPage {
		size, n, last := s.head.through(math.MaxInt64, p.limits.JoinPage)
		p.putNew(s.paged, last, s.head[:size])
		s.paged.Newest = last
		s.head = s.head[size:]
		count -= n
	}
	s.head = slices.Clone(s.head)
}

func (p pager[K]) putNew(summary *paged, newest int64, page rows) {
	p.pages.Put(pageKey{newest, summary.Serial}, string(page))
	summary.Serial++
}

// addToPage adds a row to the first page that has a later one.
func (p pager[K]) addToPage(summary *paged, row rows) {
	time := row.time()
	summary.Oldest = min(summary.Oldest, time)
	for key, stored := range p.pages.From(firstPageFrom(time + 1)) {
		page := rows(state.BytesOf(stored))
		offset, _, _ := page.through(time, noLimit)
		page = slices.Concat(page[:offset], row, page[offset:])
		if _, n, _ := page.through(math.MaxInt64, noLimit); n > 2*p.limits.JoinPage {
			p.limits.Cross(threshold.JoinPageSplit)
			// The first part must end at an earlier time, or its new serial would sort it after the rest.
			size, _, last := page.through(key.Newest-1, n/2)
			p.putNew(summary, last, page[:size])
			page = page[size:]
		}
		p.pages.Put(key, string(page))
		return
	}
	// There is no such page only if an edit of a savepoint has removed it.
	p.putNew(summary, time, row)
}

// between visits the rows with times from first to last.
func (p pager[K]) between(s *side, first, last int64, visit func(time int64, value []byte)) {
	if s.paged != nil && first <= s.paged.Newest && last >= s.paged.Oldest {
		for key, page := range p.pages.From(firstPageFrom(first)) {
			visitBetween(state.BytesOf(page), first, last, visit)
			if key.Newest > last {
				return
			}
		}
	}
	visitBetween(s.head, first, last, visit)
}

func visitBetween(r rows, first, last int64, visit func(time int64, value []byte)) {
	for ; len(r) > 0 && r.time() <= last; r = r[r.size():] {
		if r.time() >= first {
			visit(r.time(), r.value())
		}
	}
}

// dropThrough removes the rows with times up to t.
func (p pager[K]) dropThrough(s *side, t int64) {
	if s.paged != nil && s.paged.Oldest <= t {
		p.dropFromPages(s, t)
	}
	size, _, _ := s.head.through(t, noLimit)
	if size == 0 {
		return
	}
	// Moving a few rows to the front keeps the room for the next.
	const few = 1024
	if len(s.head)-size <= few {
		s.head = s.head[:copy(s.head, s.head[size:])]
	} else {
		s.head = s.head[size:]
	}
}

func (p pager[K]) dropFromPages(s *side, t int64) {
	for key, page := range p.pages.From(nil) {
		if key.Newest <= t {
			p.pages.Delete(key)
			continue
		}
		size, _, _ := rows(state.BytesOf(page)).through(t, noLimit)
		if size > 0 {
			p.pages.Put(key, page[size:])
		}
		s.paged.Oldest = rows(state.BytesOf(page[size:])).time()
		return
	}
	s.paged = nil
}

// lastTime returns the time of the newest row. The side must not be empty.
func (s *side) lastTime() int64 {
	if len(s.head) == 0 {
		return s.paged.Newest
	}
	_, _, last := s.head.through(math.MaxInt64, noLimit)
	return last
}
