package state

import (
	"math/bits"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/weir/weir/internal/base/erased"
	"github.com/weir/weir/internal/base/prefetch"
	"github.com/weir/weir/internal/base/threshold"
	"github.com/weir/weir/internal/checkpoint/snapshot"
)

// A frozenShard is the entries of a shard that a checkpoint wants, as they were at its barrier.
//
// The barrier copies none of them. They stay in the array that the task goes on using, and each is
// encoded once, by whoever comes first: the checkpoint in the background, or the task just before
// it uses that entry. So a barrier costs next to nothing, whatever the values are, and its work is
// spread over the records that follow.
type frozenShard struct {
	table   *table
	group   int
	entries erased.Slice
	// settled is the shard's at the barrier. It is zero for an image, which has no use for deletes.
	settled int
	// The entries from position grownFrom on are growth; see [tally]. grownBytes counts them as they are encoded.
	grownFrom  int
	grownBytes atomic.Int64
	// pending marks the entries that have yet to be encoded. A bit is cleared under the lock of its
	// word, after the entry has been encoded, and so may be tested without the lock.
	pending []atomic.Uint64
	// early has the entries that the task has encoded, and err its first error. The checkpoint
	// reads them once nothing is pending.
	early []byte
	err   error
	// over says that the checkpoint reads no more.
	over atomic.Bool
}

// encodeBuffers are those that a checkpoint streams through.
type encodeBuffers struct {
	entry, entries []byte
	prefetches     []uintptr
}

// stripedLocks has a lock for each word of a bitmap. Few words share one, so the task seldom waits
// for the checkpoint.
type stripedLocks [64]sync.Mutex

func (l *stripedLocks) of(word int) *sync.Mutex { return &l[word%len(l)] }

// A tally sums up one key group at a barrier.
type tally struct {
	// entries counts all that are cached, and unsaved those that differ from the base.
	entries, unsaved int
	// grown counts the unsaved entries that are growth: new in a table that has never had a delete.
	grown int
	// These estimate the bytes of the unsaved entries, and of those among them that have changed
	// since the barrier before.
	unsavedBytes, changedBytes int64
}

// changes counts the unsaved entries that are not growth.
func (t tally) changes() int { return t.unsaved - t.grown }

func (t *table) endInterval(group int, sum *tally) {
	s := &t.shards[group]
	if t.space.interval == 1 {
		// The numbers start again, and an entry that has long been left alone must not match one.
		for i := range s.entries.Len {
			s.marksAt(i).interval = 0
		}
	}
	changed := s.changed.count()
	if changed > 0 {
		s.unsaved = s.unsaved.grown(s.entries.Len)
		for i := range min(len(s.unsaved), len(s.changed)) {
			s.unsaved[i] |= s.changed[i]
		}
		clear(s.changed)
	}
	unsaved := s.unsaved.count()
	size := int64(t.layout.entry.Size) + int64(t.indirect.average)
	sum.entries += s.entries.Len
	sum.unsaved += unsaved
	sum.grown += min(s.entries.Len-t.grownFrom(s), unsaved)
	sum.unsavedBytes += size * int64(unsaved)
	sum.changedBytes += size * int64(changed)
}

// grownFrom returns the position at which a shard's growth since the last barrier starts.
func (t *table) grownFrom(s *shard) int {
	if t.deletes {
		return s.entries.Len
	}
	return s.settled
}

func (t *table) freeze(group int, image bool) *frozenShard {
	s := &t.shards[group]
	s.frozen = nil
	if s.entries.Len == 0 || !image && s.unsaved == nil {
		return nil
	}
	f := &frozenShard{table: t, group: group, entries: s.entries, grownFrom: s.entries.Len, pending: make([]atomic.Uint64, wordsFor(s.entries.Len))}
	if image {
		for word := range f.pending {
			f.pending[word].Store(1<<min(s.entries.Len-word*wordBits, wordBits) - 1)
		}
	} else {
		f.settled = s.settled
		f.grownFrom = t.grownFrom(s)
		for word, unsaved := range s.unsaved {
			if unsaved != 0 {
				f.pending[word].Store(unsaved)
			}
		}
	}
	s.frozen = f
	return f
}

func (t *table) settle() {
	for g := range t.shards {
		t.shards[g].settled = t.shards[g].entries.Len
	}
}

func (t *table) markSaved() {
	for g := range t.shards {
		t.shards[g].unsaved = nil
	}
}

// preserve must be called before the task uses an entry of a frozen shard. Even a read counts, since
// whoever has a slice or a map can change it in place.
func (t *table) preserve(s *shard, e unsafe.Pointer) {
	f := s.frozen
	if f.over.Load() {
		s.frozen = nil
		return
	}
	if word, bit := locate(s.positionOf(e)); word < len(f.pending) && f.pending[word].Load()&bit != 0 {
		t.space.limits.Cross(threshold.EncodedByTask)
		f.encodeEarly(word, bit)
	}
}

// preserveAll leaves the checkpoint nothing to read in the shard's array.
func (t *table) preserveAll(s *shard) {
	for word := range s.frozen.pending {
		if wanted := s.frozen.pending[word].Load(); wanted != 0 {
			s.frozen.encodeEarly(word, wanted)
		}
	}
}

// encodeEarly encodes, on the task's goroutine, those of the wanted entries that are still pending.
func (f *frozenShard) encodeEarly(word int, wanted uint64) {
	space, lock := f.table.space, f.table.locks.of(word)
	lock.Lock()
	defer lock.Unlock()
	pending := f.pending[word].Load()
	if pending&wanted == 0 {
		return // The checkpoint has come first, and may be reading early already.
	}
	early := f.early
	for rest := pending & wanted; rest != 0; rest &= rest - 1 {
		var err error
		early, err = f.appendEntry(early, &space.earlyScratch, word*wordBits+bits.TrailingZeros64(rest))
		if err != nil && f.err == nil {
			f.err = err
		}
	}
	f.early = early
	f.pending[word].Store(pending &^ wanted)
}

func (f *frozenShard) appendEntry(dst []byte, scratch *[]byte, position int) ([]byte, error) {
	layout := f.table.layout
	e := layout.entry.At(f.entries, position)
	if m := layout.marksOf(e); m.flags&live == 0 && !m.mayBeInBase(position, f.settled) {
		return dst, nil
	}
	encoded, err := f.table.encode(scratch, f.group, e)
	if err != nil {
		return dst, err
	}
	before := len(dst)
	dst = snapshot.AppendEntry(dst, encoded)
	if position >= f.grownFrom {
		f.grownBytes.Add(int64(len(dst) - before))
	}
	return dst, nil
}

// each passes the entries to put, several at a time and in the form of [snapshot.AppendEntry].
// It is called at most once, in the background.
func (f *frozenShard) each(buf *encodeBuffers, put func(entries []byte) error) error {
	for word := range f.pending {
		for first := true; f.pending[word].Load() != 0; first = false {
			if err := f.encodeSome(word, first, buf); err != nil {
				return err
			}
			if err := put(buf.entries); err != nil {
				return err
			}
		}
	}
	if f.err != nil {
		return f.err
	}
	err := put(f.early)
	f.release()
	return err
}

// maxLockedBytes bounds what the checkpoint encodes without letting the task have the lock.
const maxLockedBytes = 16 << 10

// encodeSome encodes pending entries of one word into buf.entries. first says that it has not been
// called for that word before.
func (f *frozenShard) encodeSome(word int, first bool, buf *encodeBuffers) (err error) {
	lock := f.table.locks.of(word)
	lock.Lock()
	defer lock.Unlock()
	buf.entries = buf.entries[:0]
	pending := f.pending[word].Load()
	if first {
		f.prefetch(word, pending, buf)
	}
	for ; pending != 0 && len(buf.entries) < maxLockedBytes; pending &= pending - 1 {
		buf.entries, err = f.appendEntry(buf.entries, &buf.entry, word*wordBits+bits.TrailingZeros64(pending))
		if err != nil {
			return err
		}
	}
	f.pending[word].Store(pending)
	return nil
}

// prefetch starts to load the strings and slices of some pending entries, whose lock is held. They lie
// all over the heap, and the encoder would wait for one after the other.
func (f *frozenShard) prefetch(word int, pending uint64, buf *encodeBuffers) {
	buf.prefetches = buf.prefetches[:0]
	for ; pending != 0 && len(f.table.pointers) > 0; pending &= pending - 1 {
		e := f.table.layout.entry.At(f.entries, word*wordBits+bits.TrailingZeros64(pending))
		for _, p := range f.table.pointers {
			buf.prefetches = prefetch.AppendLines(buf.prefetches, unsafe.Add(e, p.offset), p.itemSize)
		}
	}
	prefetch.All(buf.prefetches)
}

// release lets go of the entries, which a shard that the task does not use again would keep alive.
// It is called when each is over, or will not be called.
func (f *frozenShard) release() {
	if f.over.Swap(true) {
		return
	}
	// The task may have found the shard frozen just before, so nothing must be left for it to encode.
	for word := range f.pending {
		if f.pending[word].Load() != 0 {
			lock := f.table.locks.of(word)
			lock.Lock()
			f.pending[word].Store(0)
			lock.Unlock()
		}
	}
	f.entries = erased.Slice{}
	f.early = nil
}
