package hashstore

import (
	"bytes"
	"cmp"
	"context"
	"slices"

	"github.com/weir/weir/statebackend"
)

// compare gives the order of the entries in a run. The rank of a key is its hash in a hashed run,
// and zero in a sorted one.
func compare(rankA uint64, keyA []byte, rankB uint64, keyB []byte) int {
	if rankA != rankB {
		return cmp.Compare(rankA, rankB)
	}
	return bytes.Compare(keyA, keyB)
}

// maxChunk is the most that a cursor reads at a time, unless a bucket is larger.
const maxChunk = 32 << 10

// A cursor goes through the entries of one run. It reads one bucket at first, since most scans are
// short, and then twice as much each time.
type cursor struct {
	statebackend.Entry
	rank uint64

	run   *run
	index *index
	// age counts the runs that are newer.
	age int
	// bucket is the next to begin, and entries are those left of the one before.
	bucket  int
	entries []byte
	// chunk is what was read last, and unread is its part from bucket on.
	chunk, unread []byte
}

// next moves to the next entry, if there is one.
func (c *cursor) next(ctx context.Context) (ok bool, err error) {
	for len(c.entries) == 0 {
		if c.bucket == c.index.buckets() {
			return false, nil
		}
		if err := c.beginBucket(ctx); err != nil {
			return false, err
		}
	}
	c.entries, ok = cutEntry(c.entries, &c.Entry)
	if !ok {
		return false, c.run.malformed()
	}
	if c.run.partition.hashed {
		c.rank = hashOf(c.Key)
	}
	return true, nil
}

func (c *cursor) beginBucket(ctx context.Context) (err error) {
	offset := c.index.offset(c.bucket)
	c.bucket++
	size := c.index.offset(c.bucket) - offset
	if size > int64(len(c.unread)) {
		if err := c.readChunk(ctx, offset, size); err != nil {
			return err
		}
	}
	c.entries, err = c.run.entriesOf(c.unread[:size], offset)
	c.unread = c.unread[size:]
	return err
}

func (c *cursor) readChunk(ctx context.Context, offset, least int64) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	left := c.run.DataSize - offset
	size := max(least, min(2*int64(len(c.chunk)), maxChunk, left))
	// A mapping is read a page at a time unless the kernel is told more. One hint covers several chunks.
	const hinted = 8 * maxChunk
	if size >= maxChunk && (len(c.chunk) < maxChunk || offset%hinted < size) {
		c.run.segment.willNeed(c.run.Offset+offset, min(2*hinted, left))
	}
	c.chunk = slices.Grow(c.chunk[:0], int(size))[:size]
	c.unread = c.chunk
	return c.run.segment.read(ctx, c.chunk, c.run.Offset+offset)
}

func (c *cursor) compare(other *cursor) int { return compare(c.rank, c.Key, other.rank, other.Key) }

// A walker goes through several runs of one partition as if they were one. It keeps its buffers from
// one walk to the next.
type walker struct {
	cursors []cursor
	// queue has the cursors that are at an entry, in the order of those, and among equals the newest
	// first. There are too few for a heap to pay.
	queue []*cursor
}

// walk calls yield with the newest entry of each key, deletes too, until it returns false. If the
// runs are sorted, it starts at the key from.
func (w *walker) walk(ctx context.Context, runs []*run, from []byte, yield func(*cursor) bool) error {
	defer w.reset()
	w.cursors = slices.Grow(w.cursors[:0], len(runs))[:len(runs)]
	for i, r := range runs {
		c := &w.cursors[i]
		c.run = r
		c.age = len(runs) - 1 - i
		if err := w.start(ctx, c, from); err != nil {
			return err
		}
	}
	for len(w.queue) > 0 && yield(w.queue[0]) {
		// The first cursor moves last, since that overwrites its key.
		for len(w.queue) > 1 && w.queue[1].compare(w.queue[0]) == 0 {
			if err := w.advance(ctx, 1); err != nil {
				return err
			}
		}
		if err := w.advance(ctx, 0); err != nil {
			return err
		}
	}
	return nil
}

// reset lets go of the runs, and of buffers that a large value has grown.
func (w *walker) reset() {
	for i, c := range w.cursors {
		w.cursors[i] = cursor{}
		if cap(c.chunk) <= 2*maxChunk {
			w.cursors[i].chunk = c.chunk[:0]
		}
	}
	w.queue = w.queue[:0]
}

func (w *walker) start(ctx context.Context, c *cursor, from []byte) (err error) {
	c.index, err = c.run.index(ctx)
	if err != nil {
		return err
	}
	if c.run.partition.hashed {
		from = nil
	} else {
		c.bucket = c.index.bucketOf(from, 0)
	}
	for {
		ok, err := c.next(ctx)
		if !ok {
			return err
		}
		if bytes.Compare(c.Key, from) >= 0 {
			w.queue = slices.Insert(w.queue, 0, c)
			w.sink(0)
			return nil
		}
	}
}

// advance moves the cursor at a position in the queue to its next entry.
func (w *walker) advance(ctx context.Context, position int) error {
	ok, err := w.queue[position].next(ctx)
	if ok {
		w.sink(position)
	} else {
		w.queue = slices.Delete(w.queue, position, position+1)
	}
	return err
}

// sink moves a cursor back to its place in the queue.
func (w *walker) sink(position int) {
	c := w.queue[position]
	for ; position+1 < len(w.queue); position++ {
		next := w.queue[position+1]
		if c.rank < next.rank || c.rank == next.rank && cmp.Or(bytes.Compare(c.Key, next.Key), c.age-next.age) < 0 {
			break
		}
		w.queue[position] = next
	}
	w.queue[position] = c
}
