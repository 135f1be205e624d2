package chaos

import (
	"errors"
	"io/fs"
	"math/rand/v2"
	"os"
	"path"
	"path/filepath"
	"slices"
	"sync"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/weir/weir/internal/base/disk"
	"github.com/weir/weir/storage"
)

// A memDisk is one process's view of a file system that knows what has been synced.
type memDisk struct {
	// mu is held for each change. MemFS.Link takes a read lock twice, and would
	// deadlock with a clone that came in between.
	mu  *sync.Mutex
	mem *vfs.MemFS
	// admit may refuse a change.
	admit func(name string) error
}

func newMemDisk(mem *vfs.MemFS) *memDisk {
	return &memDisk{mu: new(sync.Mutex), mem: mem, admit: func(string) error { return nil }}
}

// guardedBy returns a view of the disk whose changes admit may refuse.
func (d *memDisk) guardedBy(admit func(name string) error) *memDisk {
	return &memDisk{mu: d.mu, mem: d.mem, admit: admit}
}

// dir returns the production storage on this disk.
func (d *memDisk) dir() storage.Storage {
	return storage.Dir("state").(interface{ On(disk.FS) storage.Storage }).On(d)
}

// afterPowerCut returns a copy with all synced data, and a percentage of the rest.
func (d *memDisk) afterPowerCut(survives int, r *rand.Rand) *memDisk {
	d.mu.Lock()
	defer d.mu.Unlock()
	return newMemDisk(d.mem.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: survives, RNG: r}))
}

func (d *memDisk) change(name string, f func(name string) error) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if err := d.admit(name); err != nil {
		return err
	}
	return f(filepath.ToSlash(name))
}

// adopt copies a real file here, unsynced, so that it can be linked.
func (d *memDisk) adopt(file, name string) error {
	content, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	f, err := d.OpenFile(name, os.O_CREATE)
	if err != nil {
		return err
	}
	_, err = f.Write(content)
	return errors.Join(err, f.Close())
}

func (d *memDisk) OpenFile(name string, flag int) (_ disk.File, err error) {
	var f vfs.File
	if flag&os.O_CREATE == 0 {
		f, err = d.mem.Open(filepath.ToSlash(name))
	} else {
		err = d.change(name, func(name string) (err error) {
			f, err = d.mem.Create(name, vfs.WriteCategoryUnspecified)
			return err
		})
	}
	if err != nil {
		return nil, err
	}
	return memFile{f, d, name, sync.OnceValue(f.Close)}, nil
}

func (d *memDisk) Stat(name string) (fs.FileInfo, error) { return d.mem.Stat(filepath.ToSlash(name)) }

func (d *memDisk) ReadDir(folder string) ([]fs.DirEntry, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	folder = filepath.ToSlash(folder)
	names, err := d.mem.List(folder)
	slices.Sort(names)
	entries := make([]fs.DirEntry, len(names))
	for i, name := range names {
		info, err := d.mem.Stat(path.Join(folder, name))
		if err != nil {
			return nil, err
		}
		entries[i] = fs.FileInfoToDirEntry(info)
	}
	return entries, err
}

func (d *memDisk) Mkdir(name string) error {
	return d.change(name, func(name string) error { return d.mem.MkdirAll(name, 0o777) })
}

func (d *memDisk) Link(from, to string) error {
	return d.change(to, func(to string) error { return d.mem.Link(filepath.ToSlash(from), to) })
}

func (d *memDisk) Remove(name string) error { return d.change(name, d.mem.Remove) }

type memFile struct {
	vfs.File
	disk  *memDisk
	name  string
	close func() error
}

// Close may be repeated, as that of an [os.File] may.
func (f memFile) Close() error { return f.close() }

// Write copies p, which MemFS scrambles under the race detector.
func (f memFile) Write(p []byte) (int, error) { return f.File.Write(slices.Clone(p)) }

func (f memFile) Sync() error {
	return f.disk.change(f.name, func(string) error { return f.File.Sync() })
}
