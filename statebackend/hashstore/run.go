package hashstore

import (
	"bytes"
	"context"
	"encoding/binary"
	"hash/crc32"
	"math/bits"
	"sort"
	"sync/atomic"

	"github.com/zeebo/xxh3"

	"github.com/weir/weir/statebackend"
)

// A run is an immutable set of entries of one partition. In its segment it is buckets, and then an
// [index]. A bucket is entries and a checksum, or nothing if it has no entries.
type run struct {
	layout
	partition *partition
	segment   *segment
	// loaded is nil until the run's first use, so that a store opens without reading its runs.
	loaded atomic.Pointer[index]
	// merging says that a merge has claimed the run. It is under the store's mutex.
	merging bool
}

// A layout is what the manifest says of a run.
type layout struct {
	Offset, DataSize, IndexSize int64
	Buckets, FilterWords        uint32
	// Entries includes the Deletes.
	Entries, Deletes int64
}

func (r *run) size() int64 { return r.DataSize + r.IndexSize }

// An index is the stored bytes that follow a run's buckets, in these parts and then a checksum.
type index struct {
	// offsets has the low 32 bits of each bucket's offset in the run, and then those of their end.
	offsets []byte
	// filter is a Bloom filter in which all the bits of one key are in one word. It may be empty.
	filter []byte
	// A sorted run has a fence for each bucket, which is above all keys of the buckets before, and
	// not above any of its own. fenceOffsets has the offset of each in fences, and then their end.
	fenceOffsets, fences []byte

	// carries are the buckets at which the offsets pass a multiple of 4 GiB.
	carries []int
}

const (
	offsetSize   = 4
	wordSize     = 8
	checksumSize = 4
)

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	byteOrder  = binary.LittleEndian
)

// checksum covers the bytes and their offset in the file, so bytes in the wrong place fail it too.
func checksum(b []byte, offset int64) uint32 { return crc32.Update(^uint32(offset), castagnoli, b) }

// checked returns bytes from the given offset without the checksum at their end, if that holds.
func checked(b []byte, offset int64) ([]byte, bool) {
	n := len(b) - checksumSize
	if n < 0 {
		return nil, false
	}
	return b[:n], checksum(b[:n], offset) == byteOrder.Uint32(b[n:])
}

func hashOf(key []byte) uint64 { return xxh3.Hash(key) }

// scale maps hashes to the numbers below n, and keeps their order.
func scale(hash uint64, n int) int {
	high, _ := bits.Mul64(hash, uint64(n))
	return int(high)
}

// filterBits returns the bits that a key sets in its word. They come from the low end of the hash,
// since the high end chooses the word.
func filterBits(hash uint64) uint64 {
	return 1<<(hash%64) | 1<<(hash>>6%64) | 1<<(hash>>12%64) | 1<<(hash>>18%64) | 1<<(hash>>24%64)
}

func filterWord(filter []byte, hash uint64) []byte {
	return filter[scale(hash, len(filter)/wordSize)*wordSize:]
}

// mayHold reports whether the run may have a key with this hash.
func (x *index) mayHold(hash uint64) bool {
	if len(x.filter) == 0 {
		return true
	}
	want := filterBits(hash)
	return byteOrder.Uint64(filterWord(x.filter, hash))&want == want
}

func (x *index) buckets() int { return len(x.offsets)/offsetSize - 1 }

// offset returns where a bucket starts in the run, which is where the one before ends.
func (x *index) offset(bucket int) int64 {
	offset := int64(byteOrder.Uint32(x.offsets[bucket*offsetSize:]))
	for _, carry := range x.carries {
		if carry <= bucket {
			offset += 1 << 32
		}
	}
	return offset
}

func (x *index) fence(bucket int) []byte {
	at := x.fenceOffsets[bucket*offsetSize:]
	return x.fences[byteOrder.Uint32(at):byteOrder.Uint32(at[offsetSize:])]
}

// bucketOf returns the only bucket that can hold a key.
func (x *index) bucketOf(key []byte, hash uint64) int {
	if x.fenceOffsets == nil {
		return scale(hash, x.buckets())
	}
	return sort.Search(x.buckets()-1, func(bucket int) bool { return bytes.Compare(x.fence(bucket+1), key) > 0 })
}

// index returns the run's index, and reads it if this is its first use.
func (r *run) index(ctx context.Context) (*index, error) {
	if x := r.loaded.Load(); x != nil {
		return x, nil
	}
	stored := make([]byte, r.IndexSize)
	offset := r.Offset + r.DataSize
	if err := r.segment.read(ctx, stored, offset); err != nil {
		return nil, err
	}
	stored, ok := checked(stored, offset)
	if !ok {
		return nil, r.segment.damaged("the index at byte %d does not match its checksum", offset)
	}
	x, ok := parseIndex(stored, r.layout, r.partition.hashed)
	if !ok {
		return nil, r.segment.damaged("the index at byte %d does not fit its run", offset)
	}
	r.loaded.Store(x)
	return x, nil
}

// parseIndex makes sure that no method of the index can go out of bounds.
func parseIndex(b []byte, l layout, hashed bool) (_ *index, ok bool) {
	offsets := (int64(l.Buckets) + 1) * offsetSize
	filter := int64(l.FilterWords) * wordSize
	if l.Buckets == 0 || offsets+filter > int64(len(b)) {
		return nil, false
	}
	x := &index{offsets: b[:offsets], filter: b[offsets : offsets+filter]}
	x.carries = descents(x.offsets)
	if x.offset(x.buckets()) != l.DataSize {
		return nil, false
	}
	b = b[offsets+filter:]
	if hashed {
		return x, len(b) == 0
	}
	if offsets > int64(len(b)) {
		return nil, false
	}
	x.fenceOffsets = b[:offsets]
	x.fences = b[offsets:]
	end := byteOrder.Uint32(x.fenceOffsets[offsets-offsetSize:])
	return x, descents(x.fenceOffsets) == nil && int64(end) == int64(len(x.fences))
}

// descents returns the positions of the offsets that are lower than the one before.
func descents(offsets []byte) (positions []int) {
	for at := offsetSize; at < len(offsets); at += offsetSize {
		if byteOrder.Uint32(offsets[at:]) < byteOrder.Uint32(offsets[at-offsetSize:]) {
			positions = append(positions, at/offsetSize)
		}
	}
	return positions
}

// entriesOf returns the entries of a bucket that has been read from an offset in the run.
func (r *run) entriesOf(bucket []byte, offset int64) ([]byte, error) {
	if len(bucket) == 0 {
		return nil, nil
	}
	entries, ok := checked(bucket, r.Offset+offset)
	if !ok {
		return nil, r.segment.damaged("the bucket at byte %d does not match its checksum", r.Offset+offset)
	}
	return entries, nil
}

func (r *run) malformed() error {
	return r.segment.damaged("an entry of the run at byte %d goes past its bucket", r.Offset)
}

// appendEntry appends the size of the key, that of the value plus one or zero for a delete, and
// then the two themselves.
func appendEntry(dst []byte, e *statebackend.Entry) []byte {
	dst = binary.AppendUvarint(dst, uint64(len(e.Key)))
	if e.Delete {
		return append(append(dst, 0), e.Key...)
	}
	dst = binary.AppendUvarint(dst, uint64(len(e.Value))+1)
	return append(append(dst, e.Key...), e.Value...)
}

// cutEntry sets e to the first entry in b, and returns the rest.
func cutEntry(b []byte, e *statebackend.Entry) (rest []byte, ok bool) {
	keySize, b, ok := cutSize(b)
	if !ok {
		return nil, false
	}
	valueSize, b, ok := cutSize(b)
	e.Delete = valueSize == 0
	end := keySize + max(valueSize, 1) - 1
	if !ok || end > uint64(len(b)) {
		return nil, false
	}
	e.Key = b[:keySize]
	e.Value = b[keySize:end]
	return b[end:], true
}

func cutSize(b []byte) (size uint64, rest []byte, ok bool) {
	if len(b) > 0 && b[0] < 0x80 {
		return uint64(b[0]), b[1:], true
	}
	size, n := binary.Uvarint(b)
	return size, b[max(n, 0):], n > 0 && size <= uint64(len(b))
}
