// Package input divides files into splits, and reads those.
//
// The splits of a file tile it: each starts at a record boundary, and stamps
// its bytes, so a later run can tell whether the file is still the same. The
// last split of a plain file runs to wherever the file ends when it is read,
// which lets a job change between following and reading once. What a file gains
// after its last split is done becomes another split.
//
// All that is about local files. An object in a bucket never grows or moves; see object.go.
//
// # Files that move
//
// A log's bytes get other names, are copied and are compressed. Two parties look
// for them, perhaps in different processes: the reader of a split, and the
// listing, which must not take them for a new file. Both make a survey of the
// folder, and try the same suspects in the same order (search.go). The listing
// knows a position only as of the last checkpoint, so the two could still differ.
// Therefore one of them decides at a time:
//
//   - While the last split is followed, its reader does. It goes after the bytes,
//     notes in its position where they are, and ends the split once a file that has
//     moved stops growing. The listing keeps its hands off every file that the
//     reader might choose.
//   - Once a checkpoint has that split as done, the listing does. It lists what the
//     file has gained, notes a move in an empty split that is done from the start,
//     and keeps only such a note of a file that has gone (gone.go).
package input

import (
	"cmp"
	"context"
	"path"

	"github.com/weir/weir/connector/file/internal/format"
	"github.com/weir/weir/connector/file/internal/scan"
	"github.com/weir/weir/connector/internal/objects"
	"github.com/weir/weir/connector/internal/partition"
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
	// Packed says that the file is compressed or UTF-16, and read from its start.
	Packed bool

	// The fields below are zero in the positions of the first release.

	// ID is that of the file that held the bytes when they were last seen.
	ID FileID
	// Lead vouches for the file up to the end of its first record.
	Lead Lead
	// MovedTo is the name that the bytes have now, if they were rotated away from Name.
	MovedTo string
	// Followed says that a job has followed the file, which may therefore be a log.
	Followed bool
	// Vacated says that the file's name was seen unused. What takes it next is
	// another file, whatever it holds.
	Vacated bool
	// Skipped says that the file is no input, and is known only so that it is not
	// taken for some under a later name.
	Skipped bool
	// GoneAt is when the file was found to have left the input, in Unix nanoseconds, or zero.
	GoneAt int64
	// Object is zero for a local file. An object in a bucket has only this, the cursor, and the
	// range of the stamp.
	Object objects.Stamp
}

// home returns the name that the file had when it was last seen.
func (p Position) home() string { return cmp.Or(p.MovedTo, p.Name) }

// moveTo makes p a position in c, which holds its bytes or, as a copy, the first of them.
func (p *Position) moveTo(c *content) (err error) {
	p.ID, p.Vacated = c.id, false
	p.GoneAt = 0
	if c.renamed {
		p.MovedTo = c.name
	}
	if p.MovedTo == p.Name {
		p.MovedTo = ""
	}
	if c.size < p.Stamp.To {
		p.Cursor.Offset = min(p.Cursor.Offset, c.size)
		p.Stamp, err = newStamp(c, c.info, min(p.Stamp.From, c.size), c.size)
	} else if p.Stamp.Head == 0 {
		p.Stamp.Head, _, err = edges(c, p.Stamp.To)
	}
	return err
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
	// SplitBytes is zero for the default.
	SplitBytes int64
	Filters    partition.Filters
}

// A Source reads files in one format.
type Source[T any] struct {
	Config
	Format format.Format[T]
}

// Splits checks the known splits against the files, and returns the new ones,
// and those that have changed between endless and not.
func (s Source[T]) Splits(ctx context.Context, known []Split, memory *Memory) (Listing, error) {
	return s.finder().splits(ctx, known, memory)
}

// A finder is a Source without the type of its records, which finding and dividing files has no use for.
type finder struct {
	Config
	reads func(name string) bool
	open  func(format.File) (layout, error)
}

// A layout is what a [format.Decoder] knows of a file's records without decoding one.
type layout struct {
	Body  scan.Cursor
	Comma byte
	Blank func(record []byte) bool
}

//go:noinline
func (s Source[T]) finder() finder {
	return finder{s.Config, s.Format.Reads, func(f format.File) (layout, error) {
		d, err := s.Format.Open(f)
		return layout{d.Body, d.Comma, d.Blank}, err
	}}
}

// formatName returns the name by which the format knows a file: app.csv for app.csv.1.
func (s finder) formatName(where place, p Position) string {
	name := p.Name
	if where.kind == oneFile && p.MovedTo == "" {
		name = where.only()
	}
	name, _ = readsAs(name, s.reads)
	return path.Base(name)
}
