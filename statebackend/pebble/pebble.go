// Package pebble keeps a job's state in Pebble databases on local disk, so it
// can be far larger than memory. Checkpoints are incremental: they copy only
// the files that no earlier checkpoint holds.
package pebble

import (
	"fmt"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/weir/weir/internal/base/threshold"
	"github.com/weir/weir/statebackend"
)

// New returns the Pebble backend.
func New() statebackend.Backend { return backend{fs: vfs.Default, limits: new(threshold.Default())} }

type backend struct {
	fs     vfs.FS
	limits *threshold.Set
}

// With returns the backend with other thresholds, for the project's own tests.
func (b backend) With(limits *threshold.Set) statebackend.Backend { return backend{b.fs, limits} }

func (backend) Name() string { return "pebble" }
func (backend) OnDisk() bool { return true }

const minCache = 2 << 20

func (b backend) Open(o statebackend.Options) (statebackend.Store, error) {
	limits := b.limits.Pebble
	memTable := int(min(max(o.Memory/4, limits.MinMemTable), limits.MaxMemTable))
	s := &store{dir: o.Dir, health: newHealth(o.Logger)}
	s.throttle = newThrottle(s.health, b.limits, memTable/2)
	opts := &pebble.Options{
		FS:     scratchFS{b.fs, s.health},
		Logger: s.health,
		// Checkpoints hold these files, so their format must not drift with Pebble's default.
		FormatMajorVersion: pebble.FormatTableFormatV6,
		DisableWAL:         true,
		// Every checkpoint copies the manifest, which by default grows to 128 MiB.
		// Pebble still waits until the edits outnumber the live files.
		MaxManifestFileSize: 1,
		// Pebble counts its memtables against the cache.
		CacheSize:    max(o.Memory, minCache),
		MemTableSize: uint64(memTable),
		// Each round of evictions covers all keys, so every compaction out of level 0
		// rewrites all of the level below. These make that rare, and save a level.
		L0CompactionThreshold: limits.L0Compaction,
		LBaseMaxBytes:         max(16*o.Memory, 64<<20),
		// A stall inside Pebble cannot be broken off when the disk fails; see throttle.
		L0StopWritesThreshold: 1 << 20,
		EventListener: &pebble.EventListener{
			BackgroundError: s.health.fail,
			DataCorruption:  func(info pebble.DataCorruptionInfo) { s.health.fail(info.Details) },
			FlushEnd: func(pebble.FlushInfo) {
				if !s.snapshotting.Load() {
					b.limits.Cross(threshold.MemTableFlushed)
				}
			},
			CompactionBegin: s.throttle.compactionBegan,
			CompactionEnd:   s.throttle.compactionEnded,
		},
	}
	// Reads would otherwise start compactions, whose output every checkpoint must copy.
	opts.Experimental.ReadSamplingMultiplier = -1
	opts.Levels[0].BlockSize = limits.Block
	opts.TargetFileSizes[0] = int64(limits.Table)
	opts.Levels[0].FilterPolicy = bloom.FilterPolicy(10)
	// One index block for each table saves a step in every read.
	opts.Levels[0].IndexBlockSize = 256 << 10
	opts.ApplyCompressionSettings(func() pebble.DBCompressionSettings { return pebble.DBCompressionNone })

	db, err := pebble.Open(o.Dir, opts)
	if err != nil {
		return nil, fmt.Errorf("open pebble in %s: %w", o.Dir, err)
	}
	s.db = db
	return s, nil
}
