// Package statebackend is the contract between a job and the place where its
// keyed state lives. Packages memory and pebble implement it, and package
// backendtest checks an implementation.
//
// A backend only keeps ordered bytes. Types, key groups, timers, the write-back
// cache, checksums and uploads are the engine's work.
package statebackend

import "log/slog"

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
