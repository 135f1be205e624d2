//go:build (linux || darwin) && (amd64 || arm64)

package hashstore

import (
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

const canMap = true

// mapFile maps the first bytes of a file, which need not exist yet.
func mapFile(f *os.File, size int64) ([]byte, error) {
	mapping, err := unix.Mmap(int(f.Fd()), 0, int(size), unix.PROT_READ, unix.MAP_SHARED)
	if err != nil {
		return nil, &fs.PathError{Op: "mmap", Path: f.Name(), Err: err}
	}
	// Otherwise a lookup that misses the page cache would read a hundred times what it needs.
	_ = unix.Madvise(mapping, unix.MADV_RANDOM)
	return mapping, nil
}

func adviseWillNeed(pages []byte) { _ = unix.Madvise(pages, unix.MADV_WILLNEED) }

// diskReads returns a number that rises whenever this process reads from a disk.
func diskReads() int64 {
	var usage unix.Rusage
	_ = unix.Getrusage(unix.RUSAGE_SELF, &usage) // It fails only for bad arguments.
	return usage.Majflt + usage.Inblock
}

func unmap(mapping []byte) error { return unix.Munmap(mapping) }
