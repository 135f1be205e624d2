package archive

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"github.com/weir/weir/internal/base/location"
	"github.com/weir/weir/internal/base/threshold"
	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/statebackend"
	"github.com/weir/weir/storage"
)

// A Writer writes the files of a new snapshot, and can take them all back.
type Writer struct {
	Storage storage.Storage
	// ID is that of the checkpoint that the files are for.
	ID snapshot.ID

	mu      sync.Mutex
	named   int
	written []string
}

func (w *Writer) nextName(kind string) string {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.named++
	return snapshot.DataPath(w.ID, fmt.Sprintf("%d.%s", w.named-1, kind))
}

type uploader func(context.Context, storage.Storage, string, func(io.Writer) error) (snapshot.File, error)

// write uploads an object, and remembers it for Discard. It does so even after an error, since the
// object may exist all the same, unless the error says that the object is someone else's.
func (w *Writer) write(ctx context.Context, upload uploader, name string, write func(io.Writer) error) (snapshot.File, error) {
	f, err := upload(ctx, w.Storage, name, write)
	if !f.Inline && !errors.Is(err, fs.ErrExist) {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.written = append(w.written, name)
	}
	return f, err
}

// Blob writes the blob with the given hash.
func (w *Writer) Blob(ctx context.Context, hash string, write func(io.Writer) error) (snapshot.File, error) {
	return w.write(ctx, snapshot.Upload, snapshot.BlobPath(w.ID, hash), write)
}

// Entries writes a flat file of what fill puts, in which no key may repeat.
func (w *Writer) Entries(ctx context.Context, fill func(put func(key, value []byte) error) error) (*snapshot.File, error) {
	f, err := w.write(ctx, snapshot.Pack, w.nextName("entries"), func(out io.Writer) error {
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

// Records writes the file of a channel state.
func (w *Writer) Records(ctx context.Context, records []snapshot.Record) (*snapshot.File, error) {
	f, err := w.write(ctx, snapshot.Pack, w.nextName("records"), func(out io.Writer) error {
		return snapshot.WriteRecords(out, records, threshold.Default().FileBlock)
	})
	return &f, err
}

// Copy returns a part with copies of its files, which it verifies on the way.
func (w *Writer) Copy(ctx context.Context, from storage.Storage, part snapshot.Keyed) (snapshot.Keyed, error) {
	part = part.Clone()
	files := part.AllFiles()
	remote := snapshot.IsRemote(from) || snapshot.IsRemote(w.Storage)
	err := snapshot.Each(ctx, remote, len(files), func(ctx context.Context, i int) (err error) {
		*files[i], err = w.CopyFile(ctx, from, *files[i])
		return err
	})
	return part, err
}

// CopyFile is Copy for one file.
func (w *Writer) CopyFile(ctx context.Context, from storage.Storage, f snapshot.File) (snapshot.File, error) {
	upload := snapshot.Pack
	if f.Shared {
		upload = snapshot.Upload // If it were inline, each later checkpoint would repeat it.
	}
	copied, err := w.write(ctx, upload, w.nextName("copy"), func(out io.Writer) error { return snapshot.Copy(ctx, from, f, out) })
	f.Path = copied.Path
	f.Inline = copied.Inline
	f.Data = copied.Data
	return f, err
}

// Discard deletes what has been written.
func (w *Writer) Discard(ctx context.Context) (err error) {
	for _, name := range w.written {
		err = errors.Join(err, w.Storage.Delete(context.WithoutCancel(ctx), name))
		if err != nil && snapshot.IsRemote(w.Storage) {
			break // Each further delete would wait out its retries too.
		}
	}
	return err
}

// savepointPrefix starts the name of each savepoint that a job takes.
const savepointPrefix = "savepoint-"

// SavepointIn returns the absolute path or the URL for a job's savepoint.
func SavepointIn(folder, identity string) (string, error) {
	return location.Abs(folder, savepointPrefix+identity)
}

// Prepare makes sure that savepoints can be written into a folder.
func Prepare(ctx context.Context, folder string, schemes []storage.Scheme) error {
	objects, err := storage.Open(folder, schemes...)
	if err != nil {
		return err
	}
	if remote, ok := objects.(storage.Remote); ok {
		return remote.Check(ctx)
	}
	return os.MkdirAll(folder, 0o777)
}

// openNew returns the storage of a folder that does not exist.
func openNew(ctx context.Context, folder string, schemes []storage.Scheme) (storage.Storage, error) {
	root, err := storage.Open(folder, schemes...)
	if err != nil {
		return nil, err
	}
	var exists bool
	if remote, ok := root.(storage.Remote); ok {
		objects, folders, err := browse(ctx, remote)
		exists = len(objects)+len(folders) > 0
		if err != nil {
			return nil, err
		}
	} else {
		_, err := os.Lstat(folder)
		exists = err == nil
	}
	if exists {
		return nil, fmt.Errorf("%s exists already", root.Location("."))
	}
	return root, nil
}

// WriteSavepoint makes the folder, which must be new, and writes a savepoint
// into it. fill writes the files and returns the metadata. After an error no
// folder is left, and after a crash at most one without metadata.
func (t Tools) WriteSavepoint(ctx context.Context, folder string, id snapshot.ID, fill func(*Writer) (*snapshot.Metadata, error)) (err error) {
	root, err := openNew(ctx, folder, t.Schemes)
	if err != nil {
		return err
	}
	w := &Writer{Storage: root, ID: id}
	defer func() {
		if err != nil {
			// Only what is ours goes, in case someone else has made the folder too.
			err = errors.Join(err, w.Discard(ctx))
			if !snapshot.IsRemote(root) {
				_ = os.Remove(filepath.Join(folder, snapshot.DataFolder))
				_ = os.Remove(folder)
			}
		}
	}()
	m, err := fill(w)
	if err != nil {
		return err
	}
	m = m.Clone()
	m.Artifacts = nil // The job that is restored brings its own.
	_, err = w.write(ctx, snapshot.Upload, snapshot.SavepointMetadata, func(out io.Writer) error { return snapshot.WriteMetadata(out, m) })
	return err
}

// Export writes a snapshot as a savepoint with the given identity. Its state is
// in flat files, whichever backend the snapshot is from.
func (t Tools) Export(ctx context.Context, from Snapshot, folder, identity string) error {
	return t.WriteSavepoint(ctx, folder, from.ID, func(w *Writer) (*snapshot.Metadata, error) {
		m := from.Clone()
		m.Savepoint = identity
		m.Restored = snapshot.Source{}
		m.Keep = snapshot.ID{}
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
