package snapshot

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/weir/weir/statebackend"
	"github.com/weir/weir/storage"
)

// In returns f as a backend can read it from s.
func (f File) In(s storage.Storage) statebackend.File { return storedFile{f, s} }

type storedFile struct {
	file    File
	storage storage.Storage
}

func (f storedFile) Size() int64 { return f.file.Size }

// ranges returns nil unless the file can be read by ranges.
func (f storedFile) ranges() storage.RangeReader {
	if _, ok := unwrap(f.storage).(storage.RangeReader); !ok || f.file.Inline {
		return nil
	}
	ranges, _ := f.storage.(storage.RangeReader)
	return ranges
}

func (f storedFile) Link(ctx context.Context, path string) error {
	for _, local := range localCopies(f.storage, f.file) {
		if info, err := os.Stat(local); err == nil && info.Size() == f.file.Size && os.Link(local, path) == nil {
			return nil
		}
	}
	if f.ranges() != nil {
		return errors.ErrUnsupported
	}
	return downloadFile(ctx, f.storage, f.file, path)
}

func (f storedFile) ReadAt(ctx context.Context, p []byte, offset int64) error {
	if offset < 0 || int64(len(p)) > f.file.Size-offset {
		return fmt.Errorf("read %s: %w", f.storage.Location(f.file.Path), storage.ErrPastEnd)
	}
	if len(p) == 0 {
		return nil // A storage need not accept an empty range.
	}
	ranges := f.ranges()
	if ranges == nil {
		return Download(ctx, f.storage, f.file, func(r io.Reader) error {
			if _, err := io.CopyN(io.Discard, r, offset); err != nil {
				return unlessShort(err)
			}
			_, err := io.ReadFull(r, p)
			return unlessShort(err)
		})
	}
	err := ranges.ReadRange(ctx, f.file.Path, p, offset)
	switch {
	case err == nil:
		return nil
	case errors.Is(err, fs.ErrNotExist):
		err = ErrMissing
	case errors.Is(err, storage.ErrPastEnd):
		err = damaged("it is cut short")
	}
	return fmt.Errorf("read %s: %w", f.storage.Location(f.file.Path), err)
}

// unlessShort leaves the end of a file to [Download], which knows what its size should be.
func unlessShort(err error) error {
	if err == io.EOF || err == io.ErrUnexpectedEOF { //nolint:errorlint // A dropped connection may wrap them.
		return nil
	}
	return err
}

func (f storedFile) Verify(ctx context.Context) error {
	if cache, ok := f.storage.(Cache); ok {
		_ = os.Remove(cache.Kept(f.file.Path)) // Most files are not kept.
	}
	return Copy(ctx, f.storage, f.file, io.Discard)
}
