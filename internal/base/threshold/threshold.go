// Package threshold holds the sizes at which the engine changes course: where a checkpoint
// turns incremental, a list gets a second chunk, or a store another file.
//
// Jobs run with [Default]. A small job never reaches most of those, so the chaos suite
// hands down lower ones, and observes which of them are crossed.
package threshold

// A Set is a value for each threshold. Sizes are in bytes.
type Set struct {
	// ChunkBits is the logarithm of the number of items in a full chunk of a list, which
	// bounds what an append has to read and write. It is part of the stored format, so it
	// must not change between two runs on the same state.
	ChunkBits uint8
	// MinDead is the number of deletes before which no shard is compacted.
	MinDead int
	// WarmFrom is the size at which a table stops fitting a core's own caches.
	WarmFrom int64
	// TrimPeriod is the number of timers, or of restored entries, between two looks at
	// the cache's budget.
	TrimPeriod int
	// Overdraft is the percentage by which a cache may exceed its budget rather than
	// wait for a checkpoint to let go of the store.
	Overdraft int64
	// SpareMisses is the number of misses among which one is not read ahead.
	SpareMisses int
	// TimerPage is the number of evicted timers that are read from the store at a time.
	TimerPage int
	// HeapSlack is the number of left-over items for which no timer heap or order of maps is rebuilt.
	HeapSlack int
	// MapPage is the number of entries that an iteration over an ordered map reads first.
	MapPage int
	// WalkedSlices is the most slices of a sliding window that are read one by one when it
	// fires. A longer window keeps a tree. Only a run that keeps trees removes stored ones,
	// so it must not rise between two runs on the same state.
	WalkedSlices int64
	// InlineWindows is the most open windows of a key that are listed in one value. It is
	// at least 1.
	InlineWindows int

	// DeferredKeys is the number of keys with deferred work at which that is done ahead of the barrier.
	DeferredKeys int
	// PartialKeys is the most keys for which a subtask keeps partial results before a shuffle. They
	// should stay in a core's own caches.
	PartialKeys int

	// JoinPage is the number of rows in a page of a join. A key keeps up to twice as many of its
	// newest rows outside its pages.
	JoinPage int

	// MinRewrite is the bytes of key groups that an incremental checkpoint may rewrite however little
	// has changed. Smaller state is therefore written whole.
	MinRewrite int64
	// MaxChain is the number of incremental checkpoints within which every key group is rewritten.
	MaxChain int
	// SmallOverlay is the size below which rewriting unchanged entries at each
	// checkpoint costs less than giving the store another file.
	SmallOverlay int64
	// MaxRepeat bounds a flat file to this many times what has changed. A lower bound
	// gives the store more and wider files, which every read has to check.
	MaxRepeat int64
	// WriteChunk is the size of one write in a flush or a restore.
	WriteChunk int
	// FileBlock is the size of a block in a file of entries or of queued records.
	FileBlock int
	// SpillBlock is the largest block of a blocking partition.
	SpillBlock int
	// BulkyTxns is the size from which a sink's transactions are taken to hold its records.
	BulkyTxns int

	Hashstore Hashstore
	Pebble    Pebble

	// Observe, unless nil, is told of each crossing, from any goroutine.
	Observe func(Crossing)
}

// Hashstore holds the thresholds of the hashstore backend.
type Hashstore struct {
	// Bucket is the size of a hashed run's buckets while memory is plentiful.
	Bucket int
	// MaxRuns is the most runs of a hashed partition that are left unmerged. It is at least 2.
	MaxRuns int
	// SmallRun is the largest run that shares a segment, and Segment the size at which that is
	// sealed. Segment is at least SmallRun.
	SmallRun, Segment int64
	// SmallSegments is the most segments with next to nothing in them. It is at least 2.
	SmallSegments int
	// Block is the least that is fetched from remote storage.
	Block int64
	// Mapped says to read segments through mmap, on the systems that allow it.
	Mapped bool
}

// Pebble holds the thresholds of the Pebble backend.
type Pebble struct {
	// The memtable gets a quarter of the store's memory, within these bounds.
	MinMemTable, MaxMemTable int64
	// Block and Table are the sizes of a data block, and of a table in level 0.
	Block, Table int
	// L0Compaction is Pebble's L0CompactionThreshold.
	L0Compaction int
	// MaxSublevels is the depth of level 0 at which writes wait for compactions.
	MaxSublevels int
}

// ChunkBits is the [Set.ChunkBits] of all stored state.
const ChunkBits = 5

// Default returns the thresholds of every job outside the chaos suite.
func Default() Set {
	return Set{
		ChunkBits:   ChunkBits,
		MinDead:     8,
		WarmFrom:    128 << 10,
		TrimPeriod:  64,
		Overdraft:   25,
		SpareMisses: 32,
		TimerPage:   256,
		HeapSlack:   64,
		MapPage:     8,
		JoinPage:    32,

		WalkedSlices:  32,
		InlineWindows: 128,
		DeferredKeys:  1 << 14,
		PartialKeys:   1 << 12,

		MinRewrite:   512 << 10,
		MaxChain:     128,
		SmallOverlay: 256 << 10,
		MaxRepeat:    5,
		WriteChunk:   256 << 10,
		FileBlock:    128 << 10,
		SpillBlock:   32 << 10,
		BulkyTxns:    64 << 10,

		Hashstore: Hashstore{Bucket: 512, MaxRuns: 16, SmallRun: 2 << 20, Segment: 16 << 20, SmallSegments: 64, Block: 16 << 10, Mapped: true},
		Pebble:    Pebble{MinMemTable: 256 << 10, MaxMemTable: 64 << 20, Block: 4 << 10, Table: 2 << 20, L0Compaction: 8, MaxSublevels: 12},
	}
}

// Cross notes a crossing. It is not called on the path that every record takes.
func (s *Set) Cross(c Crossing) {
	if s.Observe != nil {
		s.Observe(c)
	}
}
