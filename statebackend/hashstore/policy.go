package hashstore

import (
	"cmp"
	"slices"
	"sync"

	"github.com/weir/weir/internal/base/threshold"
)

// This file decides what is merged, and when a write waits. All of it but next is called with the
// store's mutex held.

// A lane has at most one merge at a time. There are two, so that a long merge of a whole partition
// does not hold up the short ones that keep reads fast.
type lane int

const (
	major lane = iota // It merges all runs of a partition.
	minor             // It merges the newest runs, and moves runs out of wasteful segments.
	lanes
)

type merges struct {
	// queues have the partitions that were due when they last changed.
	queues [lanes][]*partition
	// moves are the runs that are to leave their segments.
	moves []*run
	// busy says which lanes have a worker. Only a lane's worker uses its buffers.
	busy     [lanes]bool
	walkers  [lanes]walker
	builders [lanes]builder
	// progress is signalled when a merge or a worker has ended.
	progress *sync.Cond
}

// backlog weighs the newer runs of a partition against the oldest. A merge is due at 1.
//
// Entries count as well as bytes, and a delete counts twice, since a few bytes may make many obsolete.
func (p *partition) backlog() (ratio float64, bytes int64) {
	if len(p.runs) == 0 {
		return 0, 0
	}
	oldest := p.runs[0]
	entries := 2 * oldest.Deletes
	for _, r := range p.runs[1:] {
		bytes += r.DataSize
		entries += r.Entries + r.Deletes
	}
	// Key groups fill alike. Limits that differ keep them from all falling due at once.
	limit := 0.6 + 0.4*float64(groupOf(p.id)*13%32)/32
	return max(float64(bytes)/float64(oldest.DataSize), float64(entries)/float64(oldest.Entries)) / limit, bytes
}

// maxRuns is lower for sorted runs, since a scan reads all of them.
func (s *store) maxRuns(p *partition) int {
	if p.hashed {
		return s.limits.Hashstore.MaxRuns
	}
	return max(2, s.limits.Hashstore.MaxRuns/2)
}

func (s *store) isDue(p *partition, l lane) bool {
	if l == minor {
		return len(p.runs) > s.maxRuns(p)
	}
	ratio, _ := p.backlog()
	return ratio >= 1
}

// shortOfMemory leaves a margin for the indexes of runs that are being written.
func (s *store) shortOfMemory() bool { return s.totals.indexes > s.memory/5*4 }

// review queues a partition that has changed for the merges that are due.
func (s *store) review(p *partition) {
	for l := range lanes {
		if !p.queued[l] && s.isDue(p, l) {
			p.queued[l] = true
			s.merges.queues[l] = append(s.merges.queues[l], p)
			s.wake(l)
		}
	}
	if s.shortOfMemory() {
		s.wake(major)
	}
}

// reviewSegments empties segments while there is too much garbage in them, or too many are small.
func (s *store) reviewSegments() {
	if len(s.merges.moves) > 0 {
		return
	}
	limits := s.limits.Hashstore
	var wasteful, small []*segment
	var garbage int64
	for g := range s.segments {
		if !g.sealed || g.live == 0 {
			continue
		}
		if g.share > g.live {
			garbage += g.share - g.live
			wasteful = append(wasteful, g)
		}
		if g.live < limits.SmallRun/2 {
			small = append(small, g)
		}
	}
	// The oldest runs are about the live data, and the newer ones less than that. So with this much
	// garbage, the files are under three times the live data.
	allowed := s.totals.oldest + limits.SmallRun
	slices.SortFunc(wasteful, func(a, b *segment) int {
		return cmp.Compare(float64(a.live)/float64(a.share), float64(b.live)/float64(b.share))
	})
	for ; garbage > allowed; wasteful = wasteful[1:] {
		garbage -= wasteful[0].share - wasteful[0].live
		s.vacate(wasteful[0])
	}
	// Each checkpoint seals a segment, however little it holds. Joining half of them at a time moves
	// each byte only a few times.
	if len(small) > limits.SmallSegments {
		slices.SortFunc(small, func(a, b *segment) int { return cmp.Compare(a.live, b.live) })
		for _, g := range small[:len(small)/2+1] {
			s.vacate(g)
		}
	}
}

func (s *store) vacate(g *segment) {
	s.limits.Cross(threshold.SegmentVacated)
	for r := range g.runs {
		s.merges.moves = append(s.merges.moves, r)
	}
	s.wake(minor)
}

// wake gives a lane a worker, which ends when it finds nothing to do.
func (s *store) wake(l lane) {
	if s.merges.busy[l] || s.err() != nil {
		return
	}
	s.merges.busy[l] = true
	s.work(func() error {
		for m := s.next(l); m != nil; m = s.next(l) {
			if err := s.runMerge(m, &s.merges.walkers[l], &s.merges.builders[l]); err != nil {
				return err
			}
		}
		return nil
	})
}

// next claims a lane's next merge. If there is none, the lane is left without a worker. It takes mu itself.
func (s *store) next(l lane) *merge {
	s.mu.Lock()
	defer s.mu.Unlock()
	m := s.nextQueued(l)
	switch {
	case m != nil:
	case l == minor:
		m = s.nextMove()
	case s.shortOfMemory():
		m = s.nextForMemory()
	}
	if m == nil {
		s.merges.busy[l] = false
		s.merges.progress.Broadcast()
	}
	if m == nil && l == major {
		s.reviewSegments()
	}
	return m
}

// nextQueued drops partitions whose runs the other lane has claimed. The end of that merge queues them again.
func (s *store) nextQueued(l lane) (m *merge) {
	queue := &s.merges.queues[l]
	for m == nil && len(*queue) > 0 {
		p := (*queue)[0]
		*queue = (*queue)[1:]
		p.queued[l] = false
		switch {
		case !s.isDue(p, l):
		case l == major:
			s.limits.Cross(threshold.PartitionMerged)
			m = s.claim(p, 0, len(p.runs))
		default:
			s.limits.Cross(threshold.NewestRunsMerged)
			m = s.claim(p, p.newestTier(), len(p.runs))
		}
	}
	return m
}

// newestTier returns where a minor merge starts: after a run that is larger than all newer ones together.
// An entry is therefore merged only a logarithmic number of times.
func (p *partition) newestTier() int {
	from := len(p.runs) - 2
	newer := p.runs[from].DataSize + p.runs[from+1].DataSize
	for from > 1 && !p.runs[from-1].merging && p.runs[from-1].DataSize <= newer {
		from--
		newer += p.runs[from].DataSize
	}
	return from
}

func (s *store) nextMove() (m *merge) {
	for m == nil && len(s.merges.moves) > 0 {
		r := s.merges.moves[0]
		s.merges.moves = slices.Delete(s.merges.moves, 0, 1)
		if at := slices.Index(r.partition.runs, r); at >= 0 {
			m = s.claim(r.partition, at, at+1)
		}
	}
	return m
}

// nextForMemory merges the partition that is nearest to being due, which frees the filters of its newer
// runs. Below minBacklog that would cost too much, and the indexes exceed the budget instead.
func (s *store) nextForMemory() *merge {
	const minBacklog = 1.0 / 8
	var best *partition
	most := minBacklog
	s.partitions.Scan(func(_ uint32, p *partition) bool {
		if ratio, _ := p.backlog(); ratio > most {
			best = p
			most = ratio
		}
		return true
	})
	if best == nil {
		return nil
	}
	return s.claim(best, 0, len(best.runs))
}

// awaitMerges holds a write back while the merges of its partition are far behind.
//
// It waits only while a worker is running. A worker waits for nothing but I/O and the open segment,
// which the writer does not hold here, and it ends when it has nothing to do. Nothing that a waiting
// writer needs can therefore be work that nobody has been asked to do.
func (s *store) awaitMerges(p *partition) {
	for s.err() == nil && s.merges.busy != [lanes]bool{} {
		ratio, bytes := p.backlog()
		behind := ratio > 1.25 && bytes > s.limits.Hashstore.SmallRun/2
		if !behind && len(p.runs) < 2*s.maxRuns(p) && s.totals.indexes <= s.memory {
			return
		}
		s.limits.Cross(threshold.WriteAwaitsMerge)
		s.merges.progress.Wait()
	}
}
