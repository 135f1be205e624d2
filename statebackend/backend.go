// Package statebackend is the contract between a job and the place where its
// keyed state lives. Packages memory, hashstore and pebble implement it, and package
// backendtest checks an implementation.
//
// A backend only keeps ordered bytes. Types, key groups, timers, the write-back
// cache, checksums and uploads are the engine's work. Each key that the engine
// stores starts with its key group and then the number of its state, in two
// big-endian bytes each, but a backend need not care.
package statebackend

import (
	"context"
	"log/slog"
)

// A Backend opens one [Store] for each subtask of each keyed operator.
type Backend interface {
	// Name identifies the backend in checkpoints, for good.
	Name() string
	// OnDisk reports whether stores can hold more than fits in memory. Only
	// then does the engine move cold state from its cache into the store, and
	// keep to a memory budget. Otherwise it keeps all state, and checkpoints it, by itself.
	OnDisk() bool
	// Open may be called concurrently.
	Open(Options) (Store, error)
}

// Options configure a store.
type Options struct {
	// Dir is a scratch folder for a backend that is OnDisk, and is deleted after
	// Close. Nothing in it needs to survive a crash. It is empty, or holds the
	// files that a snapshot gave to [Saver.File]: then the store starts with
	// that snapshot's contents. Shared ones may be links, and must not be changed.
	Dir string
	// Memory is the number of bytes that a store on disk should use at most.
	Memory int64
	// Hashed says, by the number of a state, that its order does not matter. Scan may
	// then yield the state's entries of one key group in any order, also in a store that
	// starts from this one's files. States past its end are in order.
	Hashed []bool
	// Logger is never nil.
	Logger *slog.Logger
}

// A Store maps keys to values, in the order of bytes.Compare.
//
// One goroutine reads. Write and Snapshot may run beside it on another, but
// never beside each other. A store keeps none of the slices it is given. It
// reports faults as errors, and never exits, panics or waits for good.
type Store interface {
	// Get appends the value of key to dst.
	Get(dst, key []byte) (value []byte, ok bool, err error)
	// Scan calls yield for the entries in [lo, hi), in order, until it returns
	// false. The slices are valid during that call, which does not use the store.
	Scan(lo, hi []byte, yield func(key, value []byte) bool) error
	// Write applies entries in order. Reads see them once it has returned.
	Write(entries []Entry) error
	// Snapshot fixes the present contents; later writes do not show in it.
	Snapshot() (Snapshot, error)
	// Close is called last, when all snapshots are closed.
	Close() error
}

// A BatchReader is a [Store] that is faster at many keys in order than at one at a time.
// The engine then reads ahead what a batch of records will need.
type BatchReader interface {
	// GetAll calls yield for each of the keys, which ascend. The value is valid during
	// that call, which does not use the store.
	GetAll(keys [][]byte, yield func(i int, value []byte, ok bool)) error
}

// An UnorderedStore gains nothing from sorted keys, so the engine spares itself the sorting.
// The keys of GetAll may then come in any order, and repeat. It answers them in that order.
type UnorderedStore interface {
	BatchReader
	Unordered()
}

// An Adopter is a [Backend] on disk whose stores can take single key groups from the files of
// others, and can read those files where the checkpoint has them. A rescale then rewrites nothing,
// and a restore need not wait for a download.
//
// Since the files of several stores meet in one, no two stores may give one name to different
// shared files. Open must still read each snapshot, also those of a store from Adopt.
type Adopter interface {
	// Adopt is like Open with an empty Dir, for a store that starts with what it inherits.
	// ctx lasts as long as the store is used. The store may pass the name of an inherited
	// shared file to [Saver.File] without having the file, provided that each of its
	// snapshots so far has named it.
	Adopt(ctx context.Context, o Options, from Inheritance) (Store, error)
}

// A Downloader is a store from an [Adopter] that tells how far its download has come, for the job's metrics.
type Downloader interface {
	// Downloading returns about how many inherited bytes have yet to reach the local disk.
	Downloading() int64
}

// An Inheritance is some key groups of earlier snapshots.
type Inheritance struct {
	// The key groups are those from Start up to End.
	Start, End int
	// Snapshots has the files of each, by name. No key group is in two of them.
	Snapshots []map[string]File
}

// A File is one that a snapshot gave to [Saver.File], as the checkpoint holds it. Nothing
// verifies what Link and ReadAt give, so a store needs checksums of its own. The methods may
// be called concurrently.
type File interface {
	Size() int64
	// Link puts the whole file at a path on the local disk, where it must not be changed. It
	// returns [errors.ErrUnsupported] if it is better to read the file by ranges.
	Link(ctx context.Context, path string) error
	// ReadAt fills p, from an offset on. A range that the file does not cover is an error.
	ReadAt(ctx context.Context, p []byte, offset int64) error
	// Verify is for a store that has found damage. It returns an error if the checkpoint's
	// own copy has it too, and otherwise sees to it that the next start reads that copy.
	Verify(ctx context.Context) error
}

// An Entry sets or deletes a key. The key is never empty; the value may be.
type Entry struct {
	Key, Value []byte
	Delete     bool
}

// A Snapshot is the contents of a store at one moment. It is used by one
// goroutine, while the store goes on.
type Snapshot interface {
	// Save hands over the contents, either all as entries or all as files, and
	// stops at the saver's first error.
	Save(Saver) error
	Close() error
}

// A Saver copies a snapshot into a checkpoint.
type Saver interface {
	// Entry saves one entry. Any backend can restore entries.
	Entry(key, value []byte) error
	// File saves one of the backend's own files, which makes checkpoints
	// incremental: if shared is set, the store promises that it never uses this
	// name for other content, and a file that an earlier checkpoint holds is
	// not copied again. The name is the last element of path. The file must stay
	// until the snapshot is closed. The checkpoint may link to it, so it may be
	// deleted then, but never changed.
	File(path string, shared bool) error
}
