package hashstore

import (
	"slices"

	"github.com/weir/weir/statebackend"
)

const (
	// filterBitsPerKey makes about one lookup in 90 read a run that lacks its key.
	filterBitsPerKey = 12
	// writeSize is how much of a run is written at a time.
	writeSize = 256 << 10
)

// A plan is what has to be known of a run before its first entry.
type plan struct {
	partition  *partition
	bucketSize int
	filtered   bool
	// bytes and entries need only be estimates.
	bytes, entries int64
}

// A builder writes runs, one after the other, and keeps its buffers between them.
type builder struct {
	plan
	run     *run
	current index
	// pending is what has yet to be written. It starts at the offset written of the run, and has the
	// open bucket from bucketStart on.
	pending     []byte
	written     int64
	bucketStart int
	lastKey     []byte
}

// begin starts a run at the end of a segment.
func (b *builder) begin(g *segment, p plan) {
	b.plan = p
	b.run = &run{partition: p.partition, segment: g, layout: layout{Offset: g.size}}
	b.pending = b.pending[:0]
	b.written = 0
	b.bucketStart = 0

	x := &b.current
	x.offsets = byteOrder.AppendUint32(x.offsets[:0], 0)
	x.fenceOffsets = x.fenceOffsets[:0]
	x.fences = x.fences[:0]
	if p.partition.hashed {
		b.run.Buckets = uint32(1 + min(p.bytes/int64(p.bucketSize), 2*p.entries))
	} else {
		// The first bucket's fence is empty.
		x.fenceOffsets = byteOrder.AppendUint32(byteOrder.AppendUint32(x.fenceOffsets, 0), 0)
	}
	if p.filtered {
		b.run.FilterWords = uint32(1 + p.entries*filterBitsPerKey/(8*wordSize))
	}
	x.filter = append(x.filter[:0], make([]byte, wordSize*int(b.run.FilterWords))...)
}

// add adds an entry, which follows the one before in the order of [compare].
func (b *builder) add(e *statebackend.Entry, rank uint64) error {
	x := &b.current
	hash := rank
	if b.partition.hashed {
		b.skipTo(scale(hash, int(b.run.Buckets)))
	} else if len(b.pending)-b.bucketStart >= b.bucketSize {
		b.endBucket()
		x.fences = append(x.fences, separator(b.lastKey, e.Key)...)
		x.fenceOffsets = byteOrder.AppendUint32(x.fenceOffsets, uint32(len(x.fences)))
	}
	if b.bucketStart >= writeSize {
		if err := b.flush(); err != nil {
			return err
		}
	}
	b.pending = appendEntry(b.pending, e)
	if !b.partition.hashed {
		b.lastKey = append(b.lastKey[:0], e.Key...)
		hash = hashOf(e.Key)
	}
	if b.filtered {
		word := filterWord(x.filter, hash)
		byteOrder.PutUint64(word, byteOrder.Uint64(word)|filterBits(hash))
	}
	b.run.Entries++
	if e.Delete {
		b.run.Deletes++
	}
	return nil
}

// separator returns the shortest start of a key that is above the key before it.
func separator(before, key []byte) []byte {
	n := 0
	for n < min(len(before), len(key)) && before[n] == key[n] {
		n++
	}
	return key[:min(n+1, len(key))]
}

// skipTo ends buckets until the given one is open.
func (b *builder) skipTo(bucket int) {
	for b.current.buckets() < bucket {
		b.endBucket()
	}
}

func (b *builder) endBucket() {
	if len(b.pending) > b.bucketStart {
		offset := b.run.Offset + b.written + int64(b.bucketStart)
		b.pending = byteOrder.AppendUint32(b.pending, checksum(b.pending[b.bucketStart:], offset))
		b.bucketStart = len(b.pending)
	}
	b.current.offsets = byteOrder.AppendUint32(b.current.offsets, uint32(b.written)+uint32(b.bucketStart))
}

// flush writes the buckets that have ended.
func (b *builder) flush() error {
	err := b.run.segment.append(b.pending[:b.bucketStart])
	b.written += int64(b.bucketStart)
	b.pending = slices.Delete(b.pending, 0, b.bucketStart)
	b.bucketStart = 0
	return err
}

// finish writes the rest of the run, and returns it.
func (b *builder) finish() (*run, error) {
	r, x := b.run, &b.current
	b.endBucket()
	b.skipTo(int(r.Buckets))
	r.Buckets = uint32(x.buckets())
	r.DataSize = b.written + int64(len(b.pending))

	stored := slices.Concat(x.offsets, x.filter, x.fenceOffsets, x.fences)
	r.IndexSize = int64(len(stored)) + checksumSize
	b.pending = byteOrder.AppendUint32(append(b.pending, stored...), checksum(stored, r.Offset+r.DataSize))
	loaded, _ := parseIndex(stored, r.layout, b.partition.hashed)
	r.loaded.Store(loaded)
	err := r.segment.append(b.pending)
	if cap(b.pending) > 2*writeSize {
		*b = builder{} // A large value or index has grown the buffers.
	}
	return r, err
}
