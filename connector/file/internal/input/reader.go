package input

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"path/filepath"

	"github.com/weir/weir/connector/file/internal/format"
	"github.com/weir/weir/connector/file/internal/scan"
)

// A Collector takes records, and returns false to ask for a pause.
type Collector[T any] interface {
	Emit(v T) bool
	Reject(raw string, err error) bool
	Busy() bool
}

// A Reader reads one split.
type Reader[T any] struct {
	start     Position
	place     place
	following bool

	guard   *guard // nil if the file has gone with nothing left to read
	scanner *scan.Scanner
	decoder format.Decoder[T]
	record  T // the last one decoded
}

// Open returns a reader of the records that follow a position.
func (s Source[T]) Open(at Position) (*Reader[T], error) {
	r := &Reader[T]{start: at, place: resolve(s.Path), following: s.Follow && at.OpenEnded}
	path := r.place.locate(at.Name)
	g, err := openGuard(path, at.Stamp)
	if errors.Is(err, fs.ErrNotExist) {
		if at.mayVanish(r.place) {
			return r, nil
		}
		err = errVanished
	}
	if err != nil {
		return nil, inFile(path, err)
	}
	r.guard = g
	if err := r.seek(s); err != nil {
		return nil, errors.Join(inFile(path, err), r.Close())
	}
	return r, nil
}

func (r *Reader[T]) seek(s Source[T]) error {
	g := r.guard
	t, err := newText(g.file, g.stamp.To, s.MaxRecordBytes)
	if err != nil {
		return err
	}
	if r.decoder, err = s.Format.Open(t.start(filepath.Base(g.path))); errors.Is(err, io.EOF) {
		return errReplaced // it had a header when it was listed
	} else if err != nil {
		return err
	}
	g.offset = t.entry(r.start.Cursor)
	if r.following {
		g.limit, t.config.Growing = math.MaxInt64, true
	} else if r.start.OpenEnded {
		g.limit = g.info.Size()
	}
	r.scanner, err = t.scanBytes(g, r.start.Cursor, r.decoder.Comma)
	return err
}

// Read hands over records until out asks for a pause or none is at hand. It
// returns io.EOF at the end of the split.
func (r *Reader[T]) Read(out Collector[T]) error {
	if r.guard == nil {
		return io.EOF
	}
	for more := true; more; {
		if done, err := r.scanner.CatchUp(); err != nil {
			return inFile(r.guard.path, err)
		} else if !done {
			more = out.Busy()
			continue
		}
		record, line, err := r.scanner.Next()
		if err != nil {
			if errors.Is(err, io.EOF) {
				return r.atEnd()
			}
			return inFile(r.guard.path, err)
		}
		if r.decoder.Blank(record) {
			r.scanner.SkipEmptyLines()
			more = out.Busy()
			continue
		}
		if err := r.decoder.Decode(record, &r.record); err != nil {
			more = out.Reject(format.Raw(record), fmt.Errorf("%s: line %d: %w", r.guard.path, line, err))
		} else {
			more = out.Emit(r.record)
		}
	}
	return nil
}

func (r *Reader[T]) atEnd() error {
	switch {
	case !r.following:
		return io.EOF
	case !r.guard.gone:
		return nil
	case r.Position().mayVanish(r.place):
		return io.EOF
	}
	return inFile(r.guard.path, errVanished)
}

// Position returns the position after the last record handed over.
func (r *Reader[T]) Position() Position {
	p := r.start
	if r.guard != nil {
		p.Cursor, p.Stamp = r.scanner.Cursor(), r.guard.stamp
	}
	return p
}

// Close releases the file.
func (r *Reader[T]) Close() error {
	if r.guard == nil {
		return nil
	}
	return r.guard.file.Close()
}
