package hashstore

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"time"
	"unsafe"

	"golang.org/x/sync/errgroup"

	"github.com/weir/weir/internal/base/prefetch"
	"github.com/weir/weir/statebackend"
)

// A reader is the memory that the reading goroutine uses again and again.
type reader struct {
	bucket    []byte
	lookups   []lookup
	addresses []uintptr
	stacks    [][]*run
	walker    walker
	// cold says that the last batch of lookups had to wait for the disk. diskReads is the process's
	// count of those, when a batch was last slow.
	cold      bool
	diskReads int64
}

// beginRead locks mu. Runs that the caller then finds stay readable until endRead.
func (s *store) beginRead() {
	s.mu.Lock()
	s.reading = true
}

// endRead is deferred, since a codec may panic in a callback. It makes an error the store's fault.
func (s *store) endRead(err *error) {
	if cap(s.reader.bucket) > writeSize {
		s.reader.bucket = nil
	}
	s.mu.Lock()
	s.reading = false
	retired := len(s.retired) > 0
	s.mu.Unlock()
	if retired {
		*err = errors.Join(*err, s.release())
	}
	*err = s.fail(*err)
}

// A lookup is the search for one key, from the newest run to the oldest.
type lookup struct {
	key  []byte
	hash uint64
	// runs are those that are left to search.
	runs []*run
	// The key's bucket in the last of the runs lies from start to end.
	start, end int64
}

// newLookup is called between beginRead and the unlocking of mu.
func (s *store) newLookup(key []byte) lookup {
	l := lookup{key: key, hash: hashOf(key)}
	if p, ok := s.partitions.Get(partitionOf(key)); ok {
		l.runs = p.runs
	}
	return l
}

// narrow drops the newest runs while their filters rule out the key. It returns the index of the
// next run, or nil if there is none.
func (l *lookup) narrow(ctx context.Context) (*index, error) {
	for ; len(l.runs) > 0; l.runs = l.runs[:len(l.runs)-1] {
		x, err := l.runs[len(l.runs)-1].index(ctx)
		if err != nil || x.mayHold(l.hash) {
			return x, err
		}
	}
	return nil, nil
}

// locate narrows the lookup to one bucket, and returns the run of that, or nil if there is none.
func (l *lookup) locate(ctx context.Context) (*run, error) {
	x, err := l.narrow(ctx)
	if x == nil {
		return nil, err
	}
	bucket := x.bucketOf(l.key, l.hash)
	l.start = x.offset(bucket)
	l.end = x.offset(bucket + 1)
	return l.runs[len(l.runs)-1], nil
}

// finish returns the value, which lies in *buffer.
func (l *lookup) finish(ctx context.Context, buffer *[]byte) (value []byte, ok bool, err error) {
	for ; ; l.runs = l.runs[:len(l.runs)-1] {
		r, err := l.locate(ctx)
		if r == nil {
			return nil, false, err
		}
		bucket := slices.Grow((*buffer)[:0], int(l.end-l.start))[:l.end-l.start]
		*buffer = bucket
		if err := r.segment.read(ctx, bucket, r.Offset+l.start); err != nil {
			return nil, false, err
		}
		entries, err := r.entriesOf(bucket, l.start)
		if err != nil {
			return nil, false, err
		}
		for e := (statebackend.Entry{}); len(entries) > 0; {
			entries, ok = cutEntry(entries, &e)
			if !ok {
				return nil, false, r.malformed()
			}
			if bytes.Equal(e.Key, l.key) {
				return e.Value, !e.Delete, nil
			}
		}
	}
}

func (s *store) Get(dst, key []byte) (_ []byte, ok bool, err error) {
	s.beginRead()
	l := s.newLookup(key)
	s.mu.Unlock()
	defer s.endRead(&err)
	value, ok, err := l.finish(s.ctx, &s.reader.bucket)
	return append(dst, value...), ok, err
}

const (
	// prefetchWidth is the number of lookups that wait for memory together.
	prefetchWidth = 16
	// fetchWidth is the number that wait for remote storage together.
	fetchWidth = 32
	// slowLookup is more than a lookup takes if the page cache has its bucket.
	slowLookup = 2 * time.Microsecond
)

// GetAll implements [statebackend.BatchReader]. It has lookups share their waits, whether those are
// for remote storage, for the disk or for memory.
func (s *store) GetAll(keys [][]byte, yield func(i int, value []byte, ok bool)) (err error) {
	r := &s.reader
	s.beginRead()
	r.lookups = r.lookups[:0]
	for _, key := range keys {
		r.lookups = append(r.lookups, s.newLookup(key))
	}
	s.mu.Unlock()
	defer s.endRead(&err)
	defer clear(r.lookups)

	defer r.judge(time.Now(), len(keys))
	if err := s.fetchAll(r.lookups); err != nil {
		return err
	}
	if r.cold {
		if err := askDisk(s.ctx, r.lookups); err != nil {
			return err
		}
	}
	for i := range r.lookups {
		if i%prefetchWidth == 0 {
			if err := r.prefetch(s.ctx, r.lookups[i:min(i+prefetchWidth, len(keys))]); err != nil {
				return err
			}
		}
		value, ok, err := r.lookups[i].finish(s.ctx, &r.bucket)
		if err != nil {
			return err
		}
		yield(i, value, ok)
	}
	return nil
}

// judge decides whether a batch has waited for the disk. It may also be slow because the cores are busy.
func (r *reader) judge(began time.Time, lookups int) {
	r.cold = false
	if time.Since(began) > slowLookup*time.Duration(lookups) {
		before := r.diskReads
		r.diskReads = diskReads()
		r.cold = r.diskReads > before
	}
}

// fetchAll downloads what the lookups will need, by doing them side by side.
func (s *store) fetchAll(lookups []lookup) error {
	if s.Downloading() == 0 {
		return nil
	}
	var group errgroup.Group
	group.SetLimit(fetchWidth)
	for _, l := range lookups {
		if slices.ContainsFunc(l.runs, func(r *run) bool { return r.segment.download.Load() != nil }) {
			group.Go(func() error {
				_, _, err := l.finish(s.ctx, new([]byte))
				return s.fail(err)
			})
		}
	}
	return group.Wait()
}

// askDisk has the kernel start to read the bucket of each lookup.
func askDisk(ctx context.Context, lookups []lookup) error {
	for i := range lookups {
		l := &lookups[i]
		r, err := l.locate(ctx)
		if err != nil {
			return err
		}
		if r != nil {
			r.segment.willNeed(r.Offset+l.start, l.end-l.start)
		}
	}
	return nil
}

// prefetch loads into the CPU's cache the lookups' words of the filters, then their offsets, and then
// their buckets.
func (r *reader) prefetch(ctx context.Context, lookups []lookup) error {
	for i := range lookups {
		for _, run := range lookups[i].runs {
			if x := run.loaded.Load(); x != nil && len(x.filter) > 0 {
				r.want(filterWord(x.filter, lookups[i].hash))
			}
		}
	}
	r.load()
	for i := range lookups {
		x, err := lookups[i].narrow(ctx)
		if err != nil {
			return err
		}
		if x != nil {
			r.want(x.offsets[scale(lookups[i].hash, x.buckets())*offsetSize:])
		}
	}
	r.load()
	for i := range lookups {
		l := &lookups[i]
		run, err := l.locate(ctx)
		if err != nil {
			return err
		}
		if run == nil || run.segment.mapping == nil {
			continue
		}
		// The CPU's own prefetcher takes over in a long bucket.
		for at := l.start; at < min(l.end, l.start+16*prefetch.Line); at += prefetch.Line {
			r.want(run.segment.mapping[run.Offset+at:])
		}
	}
	r.load()
	return nil
}

func (r *reader) want(b []byte) {
	r.addresses = append(r.addresses, uintptr(unsafe.Pointer(unsafe.SliceData(b))))
}

func (r *reader) load() {
	prefetch.All(r.addresses)
	r.addresses = r.addresses[:0]
}

func (s *store) Scan(lo, hi []byte, yield func(key, value []byte) bool) (err error) {
	r := &s.reader
	s.beginRead()
	r.stacks = r.stacks[:0]
	// Only a hi that is long, or that padding may have matched, is above some key of its own partition.
	last, inLast := partitionOf(hi), len(hi) > 4 || bytes.HasSuffix(hi, []byte{0})
	s.partitions.Ascend(partitionOf(lo), func(id uint32, p *partition) bool {
		if id < last || id == last && inLast {
			r.stacks = append(r.stacks, p.runs)
		}
		return id < last
	})
	s.mu.Unlock()
	defer s.endRead(&err)
	defer clear(r.stacks)

	more := true
	for i := 0; more && err == nil && i < len(r.stacks); i++ {
		err = r.walker.walk(s.ctx, r.stacks[i], lo, func(c *cursor) bool {
			below := bytes.Compare(c.Key, hi) < 0
			if below && !c.Delete && bytes.Compare(c.Key, lo) >= 0 {
				more = yield(c.Key, c.Value)
			}
			return more && (below || c.run.partition.hashed)
		})
	}
	return err
}
