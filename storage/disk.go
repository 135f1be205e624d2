package storage

import (
	"bufio"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"syscall"

	"github.com/weir/weir/internal/base/disk"
)

const writeBufferBytes = 64 << 10

// A volume holds the file operations whose results must survive a power cut.
type volume struct {
	disk.FS
	// making keeps a folder that one goroutine has made, but not yet synced,
	// from being taken for durable by another.
	making sync.Mutex
	synced map[string]bool // folders whose names are known to be durable
}

// writeFile creates a file and syncs its content, but not its name.
func (d *volume) writeFile(file string, write func(io.Writer) error) error {
	f, err := d.OpenFile(file, os.O_WRONLY|os.O_CREATE|os.O_EXCL)
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }() // for errors and panics; success checks Close below

	w := bufio.NewWriterSize(f, writeBufferBytes)
	if err := write(w); err != nil {
		return err
	}
	if err := w.Flush(); err != nil {
		return err
	}
	if err := f.Sync(); err != nil {
		return err
	}
	return f.Close()
}

// syncFile makes the content of a file durable.
func (d *volume) syncFile(file string) error {
	f, err := d.OpenFile(file, os.O_WRONLY) // Windows syncs only what is open for writing
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

// makeFolder is [os.MkdirAll] that syncs the parent of each folder it makes.
func (d *volume) makeFolder(folder string) error {
	d.making.Lock()
	defer d.making.Unlock()
	return d.makeFolderLocked(folder)
}

func (d *volume) makeFolderLocked(folder string) error {
	parent := filepath.Dir(folder)
	if d.isFolder(folder) {
		if d.synced[folder] || parent == folder {
			return nil
		}
		// Whoever made it may have been killed before the sync. A parent that this
		// user cannot read, or that cannot be synced at all, was someone else's job.
		err := d.syncName(folder)
		if errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EINVAL) || errors.Is(err, syscall.EROFS) {
			return nil
		}
		return err
	}
	delete(d.synced, folder)
	if parent != folder {
		if err := d.makeFolderLocked(parent); err != nil {
			return err
		}
	}
	if err := d.Mkdir(folder); err != nil && !d.isFolder(folder) {
		if errors.Is(err, fs.ErrExist) {
			// A file is in the way. ErrExist would say that the object exists.
			return &fs.PathError{Op: "mkdir", Path: folder, Err: syscall.ENOTDIR}
		}
		return err
	}
	return d.syncName(folder)
}

func (d *volume) syncName(folder string) error {
	err := d.syncFolder(filepath.Dir(folder))
	d.synced[folder] = err == nil
	return err
}

// syncFolder makes the names in a folder durable.
func (d *volume) syncFolder(folder string) error {
	if runtime.GOOS == "windows" {
		return nil // it cannot sync a folder
	}
	f, err := d.OpenFile(folder, os.O_RDONLY)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

func (d *volume) isFolder(path string) bool {
	info, err := d.Stat(path)
	return err == nil && info.IsDir()
}
