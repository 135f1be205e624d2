package hashstore

import (
	"errors"
	"math"
	"slices"

	"github.com/weir/weir/internal/base/threshold"
)

// A merge replaces neighbouring runs of one partition by one. With a single input, it moves that
// into another segment.
type merge struct {
	plan
	inputs []*run
	// whole says that no run is older than the inputs, so their deletes have nothing left to hide.
	whole bool
}

// claim returns the merge of a partition's runs from one position up to another, or nil if some are
// in a merge already. The caller holds mu.
func (s *store) claim(p *partition, from, to int) *merge {
	inputs := p.runs[from:to:to]
	if len(inputs) == 0 || slices.ContainsFunc(inputs, func(r *run) bool { return r.merging }) {
		return nil
	}
	for _, r := range inputs {
		r.merging = true
	}
	return &merge{plan: s.plan(p, from > 0), inputs: inputs, whole: from == 0}
}

// keeps reports whether the newest entry of a key goes into the result.
func (m *merge) keeps(c *cursor) bool { return !c.Delete || !m.whole }

// runMerge streams the inputs into a new run, and puts that in their place.
func (s *store) runMerge(m *merge, w *walker, b *builder) error {
	var segments []*segment
	for _, r := range m.inputs {
		// Waiting for remote storage in the middle would keep writes from the open segment.
		if err := r.fetch(s.ctx); err != nil {
			return err
		}
		segments = append(segments, r.segment)
		m.bytes += r.DataSize
		m.entries += r.Entries
	}
	most := m.bytes
	if err := s.estimate(m, w); err != nil {
		return err
	}
	fill := func() (err error) {
		walkErr := w.walk(s.ctx, m.inputs, nil, func(c *cursor) bool {
			if m.keeps(c) {
				err = b.add(&c.Entry, c.rank)
			}
			return err == nil
		})
		return errors.Join(err, walkErr)
	}
	if err := s.build(b, m.plan, most, fill, func(r *run) { s.install(m, r) }); err != nil {
		return err
	}
	return s.release(segments...)
}

// estimate lowers the size of a hashed result, which sets its number of buckets, by what the merge will
// drop. The keys with the lowest hashes are a fair sample of all.
func (s *store) estimate(m *merge, w *walker) error {
	const sample = 256
	if !m.partition.hashed {
		return nil
	}
	var keys, entries, bytes float64
	covered := 1.0
	err := w.walk(s.ctx, m.inputs, nil, func(c *cursor) bool {
		if keys == sample {
			covered = (float64(c.rank) + 1) / math.MaxUint64
			return false
		}
		keys++
		if m.keeps(c) {
			entries++
			bytes += float64(sizeOf(&c.Entry))
		}
		return true
	})
	// One more entry than was seen stands for those that are too rare to be in the sample.
	m.bytes = int64(min(float64(m.bytes), (bytes+float64(m.bytes)/float64(m.entries+1))/covered))
	m.entries = int64(min(float64(m.entries), (entries+1)/covered))
	return err
}

// install puts a merge's result, unless that is empty, in the place of its inputs. The caller holds mu.
func (s *store) install(m *merge, result *run) {
	p := m.partition
	var results []*run
	if result.Entries > 0 {
		results = append(results, result)
		s.count(result)
	} else {
		s.limits.Cross(threshold.RunsCancelled)
	}
	for _, r := range m.inputs {
		s.discount(r)
	}
	s.totals.oldest -= p.runs[0].size()
	from := slices.Index(p.runs, m.inputs[0])
	p.runs = slices.Concat(p.runs[:from], results, p.runs[from+len(m.inputs):])
	if len(p.runs) > 0 {
		s.totals.oldest += p.runs[0].size()
	}
	s.review(p)
	s.merges.progress.Broadcast()
}
