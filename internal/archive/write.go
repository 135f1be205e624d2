package archive

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/weir/weir/internal/snapshot"
	"github.com/weir/weir/statebackend"
	"github.com/weir/weir/storage"
)

// A Writer writes the files of a new snapshot, and can take them all back.
type Writer struct {
	Storage storage.Storage
	// ID is that of the checkpoint that the files are for.
	ID      snapshot.ID
	written []string
}

func (w *Writer) upload(ctx context.Context, kind string, write func(io.Writer) error) (snapshot.File, error) {
	name := snapshot.DataPath(w.ID, fmt.Sprintf("%d.%s", len(w.written), kind))
	w.written = append(w.written, name)
	return snapshot.Upload(ctx, w.Storage, name, write)
}

// Blob writes the contents that have a hash.
func (w *Writer) Blob(ctx context.Context, hash string, write func(io.Writer) error) (snapshot.File, error) {
	name := snapshot.BlobPath(w.ID, hash)
	w.written = append(w.written, name)
	return snapshot.Upload(ctx, w.Storage, name, write)
}

// Entries writes a flat file of what fill puts, in which no key may repeat.
func (w *Writer) Entries(ctx context.Context, fill func(put func(key, value []byte) error) error) (*snapshot.File, error) {
	f, err := w.upload(ctx, "entries", func(out io.Writer) error {
		entries, err := snapshot.NewEntryWriter(out)
		if err != nil {
			return err
		}
		if err := fill(func(key, value []byte) error { return entries.Add(statebackend.Entry{Key: key, Value: value}) }); err != nil {
			return err
		}
		return entries.Flush()
	})
	return &f, err
}

// Copy returns a part with copies of its files, which it verifies on the way.
func (w *Writer) Copy(ctx context.Context, from storage.Storage, part snapshot.Keyed) (snapshot.Keyed, error) {
	files := slices.Clone(part.Files)
	if part.Entries != nil {
		files = append(files, *part.Entries)
	}
	for i, f := range files {
		var err error
		if files[i], err = w.CopyFile(ctx, from, f); err != nil {
			return part, err
		}
	}
	if part.Files = files[:len(part.Files)]; part.Entries != nil {
		part.Entries = &files[len(files)-1]
	}
	return part, nil
}

// CopyFile is Copy for one file.
func (w *Writer) CopyFile(ctx context.Context, from storage.Storage, f snapshot.File) (snapshot.File, error) {
	copied, err := w.upload(ctx, "copy", func(out io.Writer) error {
		return snapshot.Download(ctx, from, f, func(r io.Reader) error {
			_, err := io.Copy(out, r)
			return err
		})
	})
	f.Path = copied.Path
	return f, err
}

// Discard deletes what has been written.
func (w *Writer) Discard(ctx context.Context) (err error) {
	for _, name := range w.written {
		err = errors.Join(err, w.Storage.Delete(context.WithoutCancel(ctx), name))
	}
	return err
}

// WriteSavepoint makes the folder, which must be new, and writes a savepoint
// into it. fill writes the files and returns the metadata. After an error no
// folder is left, and after a crash at most one without metadata.
func WriteSavepoint(ctx context.Context, folder string, id snapshot.ID, fill func(*Writer) (*snapshot.Metadata, error)) (err error) {
	if _, err := os.Lstat(folder); err == nil {
		return fmt.Errorf("%s exists already", filepath.Clean(folder))
	}
	w := &Writer{Storage: storage.Dir(folder), ID: id}
	defer func() {
		if err != nil {
			// Only what is ours goes, in case someone else has made the folder too.
			err = errors.Join(err, w.Discard(ctx))
			_, _ = os.Remove(filepath.Join(folder, snapshot.DataFolder)), os.Remove(folder)
		}
	}()
	m, err := fill(w)
	if err != nil {
		return err
	}
	m = m.Clone()
	m.Artifacts = nil // the job that is restored brings its own
	w.written = append(w.written, snapshot.SavepointMetadata)
	return w.Storage.Create(ctx, snapshot.SavepointMetadata, func(out io.Writer) error { return snapshot.WriteMetadata(out, m) })
}

// Export writes a snapshot as a savepoint with the given identity. Its state is
// in flat files, whichever backend the snapshot is from.
func (t Tools) Export(ctx context.Context, from Snapshot, folder, identity string) error {
	return WriteSavepoint(ctx, folder, from.ID, func(w *Writer) (*snapshot.Metadata, error) {
		m := from.Clone()
		m.Savepoint, m.Restored, m.Keep = identity, snapshot.Source{}, snapshot.ID{}
		for _, op := range m.Operators {
			for i, part := range op.Keyed {
				entries, err := w.Entries(ctx, func(put func(key, value []byte) error) error { return t.Scan(ctx, from.Storage, part, put) })
				if err != nil {
					return nil, fmt.Errorf("operator %q: %w", op.Signature.Name, err)
				}
				op.Keyed[i] = part.Flat(entries)
			}
		}
		return m, nil
	})
}
