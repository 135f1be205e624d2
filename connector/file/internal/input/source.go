// Package input divides files into splits, and reads those.
//
// The splits of a file tile it: each starts at a record boundary, and stamps
// its bytes, so a later run can tell whether the file is still the same. The
// last split of a plain file runs to wherever the file ends when it is read,
// which lets a job change between following and reading once. What a file gains
// after its last split is done becomes another split.
package input

import (
	"fmt"

	"github.com/weir/weir/connector/file/internal/format"
	"github.com/weir/weir/connector/file/internal/scan"
)

// A Position is a place in a split.
type Position struct {
	// File numbers the files of a source, and outlasts a rename.
	File int
	// Name is the file's path below the source's folder.
	Name string
	// Cursor counts in the text, after unpacking.
	Cursor scan.Cursor
	// Stamp counts in the file. The split ends where it does, unless OpenEnded.
	Stamp     Stamp
	OpenEnded bool
	// Packed says that the file is gzip or UTF-16, and read from its start.
	Packed bool
}

// caughtUp reports whether every byte that has been seen has been read.
func (p Position) caughtUp() bool { return !p.Packed && p.Cursor.Offset >= p.Stamp.To }

// A Split mirrors the root package's.
type Split struct {
	ID       string
	Position Position
	Endless  bool
	Done     bool
}

// Config says what to read, and how.
type Config struct {
	Path           string
	Follow         bool
	MaxRecordBytes int
	SplitBytes     int64
}

// A Source reads files in one format.
type Source[T any] struct {
	Config
	Format format.Format[T]
}

func inFile(path string, err error) error { return fmt.Errorf("%s: %w", path, err) }
