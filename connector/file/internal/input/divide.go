package input

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"

	"golang.org/x/sync/errgroup"

	"github.com/weir/weir/connector/file/internal/format"
	"github.com/weir/weir/connector/file/internal/scan"
	"github.com/weir/weir/restart"
)

var errFollowUTF16 = restart.Permanent(errors.New("a UTF-16 file cannot be followed; save it as UTF-8"))

// divide returns splits for the part of a file that follows the split at last,
// whose stamp is empty if the file is new. There are none until that part
// holds a complete record.
func (s Source[T]) divide(ctx context.Context, file *os.File, info os.FileInfo, last Position) ([]Split, error) {
	t, err := newText(file, info.Size(), s.MaxRecordBytes)
	switch {
	case err != nil:
		return nil, err
	case s.Follow && t.packing == utf16:
		return nil, errFollowUTF16
	case s.Follow && t.packing == gzipped && t.halfWritten():
		return nil, nil
	}
	t.config.Growing = s.Follow && t.packing == plain
	decoder, err := s.Format.Open(t.start(filepath.Base(file.Name())))
	if errors.Is(err, io.EOF) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}

	at, from := last.Cursor, last.Stamp.To
	switch {
	case from == 0:
		at = decoder.Body
	case last.Packed:
		// The last split may be unfinished, and knows its end only in the file.
		old := t
		old.size = from
		if at, err = old.end(at, decoder.Comma); err != nil {
			return nil, err
		}
	}
	if ok, err := hasRecord(t, at, decoder); !ok {
		return nil, err
	}

	var splits []Split
	for from < t.size {
		next, ok, err := s.cut(t, at, decoder.Comma)
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return nil, err
		}
		p := Position{File: last.File, Name: last.Name, Cursor: at, Packed: t.packing != plain}
		to := next.Offset
		if !ok {
			to, p.OpenEnded = t.size, !p.Packed
		}
		p.Stamp = Stamp{From: from, To: to}
		id := fmt.Sprintf("%d:%s@%d", p.File, p.Name, from)
		splits = append(splits, Split{ID: id, Position: p, Endless: p.OpenEnded && s.Follow})
		at, from = next, to
	}
	return splits, stampAll(ctx, file, info, splits)
}

// stampAll completes stamps that have only their ranges. No task can start
// before that is done, so it takes all cores.
func stampAll(ctx context.Context, file *os.File, info os.FileInfo, splits []Split) error {
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(runtime.GOMAXPROCS(0))
	for i := range splits {
		s := &splits[i].Position.Stamp
		g.Go(func() (err error) {
			if err = ctx.Err(); err == nil {
				*s, err = newStamp(file, info, s.From, s.To)
			}
			return err
		})
	}
	return g.Wait()
}

// hasRecord reports whether a record may follow a cursor. It leaves a long run
// of blank lines to a reader, which can pause for a checkpoint.
func hasRecord[T any](t text, at scan.Cursor, decoder format.Decoder[T]) (bool, error) {
	const maxBlankBytes = 1 << 20
	scanner, err := t.scan(at, decoder.Comma)
	for err == nil {
		if scanner.Cursor().Offset-at.Offset > maxBlankBytes {
			return true, nil
		}
		var record []byte
		if record, _, err = scanner.Next(); err == nil && !decoder.Blank(record) {
			return true, nil
		}
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return false, err
}

// cut returns the end of the split that starts at a cursor, unless that split
// is the last. Whether a line break is quoted depends on all that precedes it,
// and so does its number, so there is no way but to scan.
func (s Source[T]) cut(t text, at scan.Cursor, comma byte) (end scan.Cursor, ok bool, err error) {
	if t.packing != plain || t.size-at.Offset <= s.SplitBytes {
		return at, false, nil
	}
	scanner, err := t.scan(at, comma)
	if err != nil {
		return at, false, err
	}
	if err := scanner.SkipTo(at.Offset + s.SplitBytes); errors.Is(err, io.EOF) {
		return at, false, nil
	} else if err != nil {
		return at, false, err
	}
	return scanner.Cursor(), scanner.Cursor().Offset < t.size, nil
}
