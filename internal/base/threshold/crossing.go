package threshold

// A Crossing is something that happens only beyond a threshold.
type Crossing uint8

// The crossings. Their names, below, say what each is.
const (
	EncodedByTask Crossing = iota
	IndexGrown
	ShardCompacted
	FrozenShardCompacted
	TableWarmed
	ChunkFilled
	ChunkCut
	GroupEvicted
	FrozenShardEvicted
	EvictionAwaitsCut
	EvictedInRestore
	ReadAhead
	TimerPageFilled
	HeapRebuilt
	MapPageFilled
	TreeRestored
	WindowsOverflowed
	OrderDropped
	TableSpilled
	JoinPageFilled
	JoinPageSplit
	ChangesWritten
	LinkSplit
	LinkDropped
	TombstonesDropped
	ChainAdopted
	OverlayFlushed
	FlushChunkFilled
	RestoreChunkFilled
	FileReused
	FileBlockFilled
	SpillBlockFilled
	BulkyCommitAwaited
	RunKeptApart
	SegmentFilled
	SegmentVacated
	SegmentDownloaded
	PartitionMerged
	NewestRunsMerged
	RunsCancelled
	WriteAwaitsMerge
	FilesDealtOut
	MemTableFlushed
	LevelCompacted
	WriteThrottled
	CompactionRequested

	// Crossings is their number.
	Crossings
)

var names = [Crossings]string{
	EncodedByTask:        "a task encodes an entry ahead of a checkpoint",
	IndexGrown:           "a shard outgrows its index",
	ShardCompacted:       "a shard is compacted",
	FrozenShardCompacted: "a shard is compacted while a checkpoint reads it",
	TableWarmed:          "a table's entries are prefetched",
	ChunkFilled:          "a list fills a chunk",
	ChunkCut:             "a list loses the front of a full chunk",
	GroupEvicted:         "a key group is evicted",
	FrozenShardEvicted:   "a key group is evicted while a checkpoint reads it",
	EvictionAwaitsCut:    "an eviction waits for a checkpoint to let go of the store",
	EvictedInRestore:     "a key group is evicted during a restore",
	ReadAhead:            "misses are read ahead",
	TimerPageFilled:      "evicted timers take more than a page",
	HeapRebuilt:          "a timer heap is rebuilt",
	MapPageFilled:        "an iteration over an ordered map takes more than a page",
	TreeRestored:         "a window's tree is rebuilt after a restore",
	WindowsOverflowed:    "a key's open windows outgrow one value",
	OrderDropped:         "the order of maps is dropped as stale",
	TableSpilled:         "a table is evicted within one call",
	JoinPageFilled:       "a join moves rows into pages",
	JoinPageSplit:        "a page of a join is split",
	ChangesWritten:       "a checkpoint adds changes to a chain",
	LinkSplit:            "a checkpoint adds two links to a chain",
	LinkDropped:          "an incremental checkpoint drops the oldest link",
	TombstonesDropped:    "a compaction calls for a new image",
	ChainAdopted:         "a restore goes on with its chain",
	OverlayFlushed:       "a checkpoint flushes the cache into the store",
	FlushChunkFilled:     "a flush takes more than one write",
	RestoreChunkFilled:   "a restore from store to store takes more than one write",
	FileReused:           "a checkpoint shares a file with an earlier one",
	FileBlockFilled:      "a flat file has more than one block",
	SpillBlockFilled:     "a blocking partition has more than one block",
	BulkyCommitAwaited:   "the sources wait for a bulky commit",
	RunKeptApart:         "a run gets a segment to itself",
	SegmentFilled:        "a segment is sealed because it is full",
	SegmentVacated:       "runs are moved out of a segment",
	SegmentDownloaded:    "a segment is read while it is downloaded",
	PartitionMerged:      "all runs of a partition are merged",
	NewestRunsMerged:     "the newest runs of a partition are merged",
	RunsCancelled:        "a merge leaves nothing",
	WriteAwaitsMerge:     "a write waits for a merge",
	FilesDealtOut:        "a rescale deals out a store's files",
	MemTableFlushed:      "Pebble flushes a memtable that no checkpoint waits for",
	LevelCompacted:       "Pebble compacts",
	WriteThrottled:       "a write to Pebble is held back",
	CompactionRequested:  "a write asks Pebble for a compaction",
}

func (c Crossing) String() string { return names[c] }
