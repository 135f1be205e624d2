package pebble

import (
	"bufio"
	"path/filepath"
	"sync"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// scratchFS is a file system for a database that is thrown away after any
// crash or fault. It never syncs. It reports a failed write to the store and
// hides it from Pebble, which would retry for good with writers stalled, or
// treat it as fatal.
type scratchFS struct {
	vfs.FS
	health *health
}

func (fs scratchFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	f, err := fs.FS.Create(name, category)
	if err != nil {
		fs.health.fail(err)
		return vfs.NewMem().Create("lost", category)
	}
	if filepath.Ext(name) != ".sst" {
		return scratchFile{f, fs.health}, nil
	}
	t := tableFile{scratchFile{f, fs.health}, tableBuffers.Get().(*bufio.Writer)}
	t.buffer.Reset(t.scratchFile)
	return &t, nil
}

func (fs scratchFS) OpenDir(name string) (vfs.File, error) {
	f, err := fs.FS.OpenDir(name)
	if err != nil {
		return nil, err
	}
	return scratchFile{f, fs.health}, nil
}

func (fs scratchFS) Unwrap() vfs.FS { return fs.FS }

type scratchFile struct {
	vfs.File
	health *health
}

func (f scratchFile) Write(p []byte) (int, error) {
	if _, err := f.File.Write(p); err != nil {
		f.health.fail(err)
	}
	return len(p), nil
}

func (scratchFile) Sync() error                { return nil }
func (scratchFile) SyncData() error            { return nil }
func (scratchFile) SyncTo(int64) (bool, error) { return true, nil }

// A tableFile gathers Pebble's writes of one block each into large ones, which
// cost the kernel far less. Pebble closes a table before it reads it.
type tableFile struct {
	scratchFile
	buffer *bufio.Writer
}

var tableBuffers = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, 512<<10) }}

func (f *tableFile) Write(p []byte) (int, error) { return f.buffer.Write(p) }

func (f *tableFile) Close() error {
	if f.buffer != nil {
		_ = f.buffer.Flush() // scratchFile reports any error
		tableBuffers.Put(f.buffer)
		f.buffer = nil
	}
	return f.scratchFile.Close()
}
