// Package storage keeps the durable objects that checkpoints are made of.
//
// The contract asks for no more than an object store can give: an object is
// written once, appears whole, and is never renamed or changed. Since a name
// can be taken only once, creating an object also settles a race between two
// processes.
//
// Names are slash-separated paths that satisfy [fs.ValidPath]; any other is
// refused with [fs.ErrInvalid], as is ".lock", which is reserved. The top
// folder is ".". Folders need not be created, and one name must not be used
// for both an object and a folder.
package storage

import (
	"context"
	"errors"
	"io"
)

// Storage is a set of named, immutable objects. It is safe for concurrent use.
type Storage interface {
	// Create stores what write writes, as an object that appears whole and
	// durable or not at all. The writer is valid until write returns.
	//
	// If the name is taken the error is [fs.ErrExist], and write may not have
	// been called. If write fails, nothing appears and its error is returned.
	// After any other error the object may or may not exist.
	Create(ctx context.Context, name string, write func(io.Writer) error) error

	// Open reads an object. If there is none the error is [fs.ErrNotExist].
	Open(ctx context.Context, name string) (io.ReadCloser, error)

	// List returns the full names of the objects directly in folder, sorted.
	// Subfolders are left out, and a missing folder is empty.
	//
	// A Create that is under way or was interrupted may show as its name
	// followed by ".tmp" and random characters, so that callers can sweep it.
	List(ctx context.Context, folder string) ([]string, error)

	// Delete removes an object durably. A missing object is no error.
	Delete(ctx context.Context, name string) error

	// Location returns the path or URL of an object or folder, for messages.
	Location(name string) string
}

// A Locker is a [Storage] that can be claimed by one user at a time. The lock
// is advisory: it keeps out only those who ask for it.
type Locker interface {
	// Lock takes the lock, or fails at once with [ErrLocked] if this or another
	// process holds it. It is held until unlock is called or the process ends,
	// however it ends. Calling unlock again does nothing.
	Lock() (unlock func() error, err error)
}

// ErrLocked is the error of [Locker.Lock] when the lock is held.
var ErrLocked = errors.New("storage is in use")

// A RangeReader is a [Storage] that can read a part of an object. A job on the hashstore
// backend then resumes without waiting for its state to be downloaded.
type RangeReader interface {
	// ReadRange fills p, which is not empty, with an object's bytes from an offset on. The
	// error is [fs.ErrNotExist] if there is no such object, and [ErrPastEnd] if it is too short.
	ReadRange(ctx context.Context, name string, p []byte, offset int64) error
}

// ErrPastEnd is the error of [RangeReader.ReadRange] for a range that an object does not cover.
var ErrPastEnd = errors.New("the object ends before the range does")

// A Linker is a [Storage] that can take over a local file without copying it.
type Linker interface {
	// Link is like Create, for the contents of a file that never changes. It
	// returns [errors.ErrUnsupported], having done nothing, for a file that it
	// cannot reach, such as one on another disk.
	Link(ctx context.Context, name, file string) error
}
