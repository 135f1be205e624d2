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
)

const writeBufferBytes = 64 << 10

// disk holds the file operations whose results must survive a power cut.
type disk struct {
	// fsync is (*os.File).Sync, except in tests that watch it or make it fail.
	fsync func(*os.File) error
	// making keeps a folder that one goroutine has made, but not yet synced,
	// from being taken for durable by another.
	making sync.Mutex
}

// writeFile creates a file and syncs its content, but not its name.
func (d *disk) writeFile(file string, write func(io.Writer) error) error {
	f, err := os.OpenFile(file, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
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
	if err := d.fsync(f); err != nil {
		return err
	}
	return f.Close()
}

// syncFile makes the content of a file durable.
func (d *disk) syncFile(file string) error {
	f, err := os.OpenFile(file, os.O_WRONLY, 0) // Windows syncs only what is open for writing
	if err != nil {
		return err
	}
	return errors.Join(d.fsync(f), f.Close())
}

// makeFolder is [os.MkdirAll] that syncs the parent of each folder it makes.
func (d *disk) makeFolder(folder string) error {
	d.making.Lock()
	defer d.making.Unlock()
	return d.makeFolderLocked(folder)
}

func (d *disk) makeFolderLocked(folder string) error {
	if isFolder(folder) {
		return nil
	}
	parent := filepath.Dir(folder)
	if parent != folder {
		if err := d.makeFolderLocked(parent); err != nil {
			return err
		}
	}
	if err := os.Mkdir(folder, 0o777); err != nil && !isFolder(folder) {
		if errors.Is(err, fs.ErrExist) {
			// A file is in the way. ErrExist would say that the object exists.
			return &fs.PathError{Op: "mkdir", Path: folder, Err: syscall.ENOTDIR}
		}
		return err
	}
	if err := d.syncFolder(parent); err != nil {
		_ = os.Remove(folder) // or a retry would find it and skip the sync
		return err
	}
	return nil
}

// syncFolder makes the names in a folder durable.
func (d *disk) syncFolder(folder string) error {
	if runtime.GOOS == "windows" {
		return nil // it cannot sync a folder
	}
	f, err := os.Open(folder)
	if err != nil {
		return err
	}
	return errors.Join(d.fsync(f), f.Close())
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}
