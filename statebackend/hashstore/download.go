package hashstore

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/singleflight"

	"github.com/weir/weir/internal/base/safe"
	"github.com/weir/weir/internal/base/threshold"
)

const (
	// downloaders is the number of segments that a store downloads at a time, in the background.
	downloaders = 2
	// chunkBlocks is the most blocks that those ask for at once.
	chunkBlocks = 256
)

// A download fills the sparse file of an adopted segment from its origin, block by block. Whoever
// needs a block first fetches it.
type download struct {
	segment *segment
	// requests keeps lookups that need the same index from each asking for it.
	requests singleflight.Group

	mu      sync.Mutex
	present []bool
}

// beginDownload makes the segment readable before any of it is here.
func (g *segment) beginDownload() error {
	g.limits.Cross(threshold.SegmentDownloaded)
	// The file never gets the runs of other stores, so it must not pass for the whole segment.
	g.path += ".partial"
	g.download.Store(&download{segment: g, present: make([]bool, g.size/g.limits.Hashstore.Block+1)})
	if err := g.writeFile(g.path, os.O_CREATE|os.O_EXCL, nil, 0); err != nil {
		return err
	}
	if err := os.Truncate(g.path, g.size); err != nil {
		return err
	}
	return g.load()
}

// fetch returns once a range of the segment is on this disk.
func (d *download) fetch(ctx context.Context, offset, size int64) error {
	block := d.segment.limits.Hashstore.Block
	first, end := offset/block, (offset+size+block-1)/block
	for {
		from, to := d.missing(first, end)
		if from == to {
			return nil
		}
		_, err, _ := d.requests.Do(fmt.Sprint(from, to), func() (any, error) { return nil, d.request(ctx, from, to) })
		if err == nil {
			continue
		}
		// A merge may have fetched the blocks meanwhile, and a checkpoint have dropped the origin since.
		if from, to = d.missing(first, end); from < to {
			return err
		}
	}
}

// missing returns the blocks to ask for next, among those from first up to end. It is one request, even
// if a few in its middle are here already.
func (d *download) missing(first, end int64) (from, to int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for first < end && d.present[first] {
		first++
	}
	end = min(end, first+chunkBlocks)
	for first < end && d.present[end-1] {
		end--
	}
	return first, end
}

func (d *download) request(ctx context.Context, from, to int64) error {
	g := d.segment
	offset := from * g.limits.Hashstore.Block
	blocks := make([]byte, min(to*g.limits.Hashstore.Block, g.size)-offset)
	if err := safe.Call(func() error { return g.origin.ReadAt(ctx, blocks, offset) }); err != nil {
		return err
	}
	if err := g.writeFile(g.path, 0, blocks, offset); err != nil {
		return err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	for block := from; block < to; block++ {
		d.present[block] = true
	}
	return nil
}

// fetch returns once all of the run is on this disk.
func (r *run) fetch(ctx context.Context) error {
	if d := r.segment.download.Load(); d != nil {
		return d.fetch(ctx, r.Offset, r.size())
	}
	return nil
}

// downloadAll fetches the store's runs in these segments, in the background. It leaves out those of
// other stores, and the garbage.
func (s *store) downloadAll(segments []*segment) {
	sizes := make([]int64, len(segments))
	s.mu.Lock()
	for i, g := range segments {
		for r := range g.runs {
			sizes[i] += r.size()
		}
		s.downloading.Add(sizes[i])
	}
	s.mu.Unlock()
	s.work(func() error {
		var group errgroup.Group
		group.SetLimit(downloaders)
		for i, g := range segments {
			group.Go(func() error {
				defer s.downloading.Add(-sizes[i])
				return s.fail(s.downloadSegment(g))
			})
		}
		return group.Wait()
	})
}

// Downloading implements [statebackend.Downloader].
func (s *store) Downloading() int64 { return s.downloading.Load() }

func (s *store) downloadSegment(g *segment) error {
	s.mu.Lock()
	runs := slices.Collect(maps.Keys(g.runs))
	if len(runs) == 0 || s.err() != nil {
		s.mu.Unlock()
		return s.err()
	}
	g.refs++
	s.mu.Unlock()

	for _, r := range runs {
		if err := r.fetch(s.ctx); err != nil {
			return err
		}
	}
	g.download.Store(nil)
	return s.release(g)
}
