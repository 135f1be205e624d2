// Package hashstore keeps a job's state in files on local disk, so it can be far larger than
// memory. A lookup costs one small read. A rescale deals out the files and rewrites none, and a
// job that resumes from remote storage runs while they arrive.
//
// # How it works
//
// The entries of one key group and state are a partition, and a partition is a stack of immutable
// runs. Each write adds a run, and of two entries with one key, the one in the newer run counts.
//
// A run is a row of small buckets, each under a checksum, and an index that is kept in memory. In a
// hashed run, a key's hash is the number of its bucket. Timers and ordered maps have sorted runs
// instead, whose index also has the key at which each bucket starts. Every run but the oldest has a
// Bloom filter, so a lookup seldom reads more than the one bucket that has its key.
//
// Runs are merged in the background: all of a partition once the newer ones nearly outweigh the
// oldest, and only the newest if there are too many. A write waits while its partition is far past
// either limit.
//
// Runs lie in segments, which are files that never change once they are sealed. A large run has one
// to itself, and small runs share the open one. A snapshot seals that, and writes a manifest that
// lists the runs. A store therefore starts from manifests alone, and takes from each the runs of
// its own key groups.
package hashstore

import (
	"context"
	"os"

	"github.com/weir/weir/internal/base/threshold"
	"github.com/weir/weir/statebackend"
)

// New returns the hashstore backend.
func New() statebackend.Backend {
	return backend{limits: new(threshold.Default()), writeAt: (*os.File).WriteAt}
}

type backend struct {
	limits *threshold.Set
	// writeAt makes every write to a file, so that tests can have the disk fail.
	writeAt func(f *os.File, p []byte, offset int64) (int, error)
}

// With returns the backend with other thresholds, for the project's own tests.
func (b backend) With(limits *threshold.Set) statebackend.Backend {
	b.limits = limits
	return b
}

func (backend) Name() string { return "hashstore" }
func (backend) OnDisk() bool { return true }

func (b backend) Open(o statebackend.Options) (statebackend.Store, error) {
	s := newStore(context.Background(), b, o)
	return s.opened(s.loadFolder())
}

// Adopt implements [statebackend.Adopter].
func (b backend) Adopt(ctx context.Context, o statebackend.Options, from statebackend.Inheritance) (statebackend.Store, error) {
	s := newStore(ctx, b, o)
	return s.opened(s.adopt(from))
}
