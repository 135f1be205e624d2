package storage

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"sync"

	"github.com/gofrs/flock"

	"github.com/weir/weir/internal/base/disk"
	"github.com/weir/weir/storage/internal/admit"
)

// Dir returns a Storage that keeps each object in a file under path. It is
// also a [Locker], a [Linker] and a [RangeReader].
//
// Folders, path included, are created when first written to and are never
// removed. The file system must support hard links, which are the portable way
// to give a finished file a name without replacing another.
func Dir(path string) Storage {
	return newDir(filepath.Clean(path), disk.OS)
}

// lockName is the file that a dir locks.
const lockName = admit.Reserved

func newDir(root string, files disk.FS) *dir {
	return &dir{root: root, disk: volume{FS: files, synced: map[string]bool{}}}
}

type dir struct {
	root string
	disk volume
}

// On returns the same folder on another file system, where it has no lock. Only
// this module can name the argument.
func (d *dir) On(files disk.FS) Storage {
	moved := newDir(d.root, files)
	return struct {
		Storage
		Linker
		RangeReader
	}{moved, moved, moved}
}

func (d *dir) Create(ctx context.Context, name string, write func(io.Writer) error) error {
	if err := admit.Object(ctx, "create", name); err != nil {
		return err
	}
	file, err := d.localize("create", name)
	if err != nil {
		return err
	}
	// This only saves the writing. The link decides who gets the name.
	if _, err := d.disk.Stat(file); err == nil {
		return &fs.PathError{Op: "create", Path: file, Err: fs.ErrExist}
	}
	folder := filepath.Dir(file)
	if err := d.disk.makeFolder(folder); err != nil {
		return err
	}
	if err := d.publish(ctx, file, write); err != nil {
		return err
	}
	return d.disk.syncFolder(folder)
}

func (d *dir) Link(ctx context.Context, name, from string) error {
	if err := admit.Object(ctx, "link", name); err != nil {
		return err
	}
	file, err := d.localize("link", name)
	if err != nil {
		return err
	}
	if err := errors.Join(d.disk.makeFolder(filepath.Dir(file)), d.disk.syncFile(from)); err != nil {
		return err
	}
	if err := d.disk.Link(from, file); errors.Is(err, fs.ErrExist) {
		return err
	} else if err != nil {
		// Systems name the obstacles differently. A lasting one will stop the copy too.
		return fmt.Errorf("%w: %w", errors.ErrUnsupported, err)
	}
	return d.disk.syncFolder(filepath.Dir(file))
}

// publish writes file under a temporary name, then links it into place.
func (d *dir) publish(ctx context.Context, file string, write func(io.Writer) error) error {
	temp := file + ".tmp" + rand.Text()[:16]
	// If this fails, the leftover is listed and can be swept.
	defer func() { _ = d.disk.Remove(temp) }()

	err := d.disk.writeFile(temp, func(w io.Writer) error { return admit.Fill(ctx, w, write) })
	if err != nil {
		return err
	}
	if err := ctx.Err(); err != nil {
		return err // it ended during the sync, which can take long
	}
	return d.disk.Link(temp, file)
}

func (d *dir) Open(ctx context.Context, name string) (io.ReadCloser, error) { return d.open(ctx, name) }

func (d *dir) ReadRange(ctx context.Context, name string, p []byte, offset int64) error {
	f, err := d.open(ctx, name)
	if err != nil {
		return err
	}
	return errors.Join(readRange(f, p, offset), f.Close())
}

func readRange(r io.ReaderAt, p []byte, offset int64) error {
	switch n, err := r.ReadAt(p, offset); {
	case n == len(p):
		return nil
	case errors.Is(err, io.EOF):
		return ErrPastEnd
	default:
		return err
	}
}

func (d *dir) open(ctx context.Context, name string) (disk.File, error) {
	if err := admit.Object(ctx, "open", name); err != nil {
		return nil, err
	}
	file, err := d.localize("open", name)
	if err != nil {
		return nil, err
	}
	if d.disk.isFolder(file) {
		return nil, &fs.PathError{Op: "open", Path: file, Err: fs.ErrNotExist}
	}
	return d.disk.OpenFile(file, os.O_RDONLY)
}

func (d *dir) List(ctx context.Context, folder string) ([]string, error) {
	if err := admit.Folder(ctx, "list", folder); err != nil {
		return nil, err
	}
	local, err := d.localize("list", folder)
	if err != nil {
		return nil, err
	}
	entries, err := d.disk.ReadDir(local) // sorted
	if err != nil {
		return nil, unlessMissing(err)
	}
	var names []string
	for _, entry := range entries {
		if name := path.Join(folder, entry.Name()); !entry.IsDir() && name != lockName {
			names = append(names, name)
		}
	}
	return names, nil
}

func (d *dir) Delete(ctx context.Context, name string) error {
	if err := admit.Object(ctx, "delete", name); err != nil {
		return err
	}
	file, err := d.localize("delete", name)
	if err != nil {
		return err
	}
	if d.disk.isFolder(file) {
		return nil
	}
	if err := unlessMissing(d.disk.Remove(file)); err != nil {
		return err
	}
	// A file that was gone already may be back after a crash, if an earlier
	// Delete failed at this step.
	return unlessMissing(d.disk.syncFolder(filepath.Dir(file)))
}

func (d *dir) Location(name string) string {
	return filepath.Join(d.root, filepath.FromSlash(name))
}

// Lock leaves its file behind: removing it would let two processes each lock a
// file of that name.
func (d *dir) Lock() (unlock func() error, err error) {
	if err := d.disk.makeFolder(d.root); err != nil {
		return nil, err
	}
	lock := flock.New(d.Location(lockName))
	locked, err := lock.TryLock()
	if err == nil && !locked {
		err = ErrLocked
	}
	if err != nil {
		return nil, fmt.Errorf("lock %s: %w", d.root, err)
	}
	return sync.OnceValue(lock.Unlock), nil
}

// localize returns the path of a name. It refuses those that mean something
// else to this operating system, such as `..\x` on Windows.
func (d *dir) localize(op, name string) (string, error) {
	local, err := filepath.Localize(name)
	if err != nil {
		return "", &fs.PathError{Op: op, Path: name, Err: fs.ErrInvalid}
	}
	return filepath.Join(d.root, local), nil
}

func unlessMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
