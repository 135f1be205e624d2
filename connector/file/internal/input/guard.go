package input

import (
	"errors"
	"io"
	"io/fs"
	"os"
)

// A guard reads a file, and returns bytes only after making sure that the file
// still agrees with its stamp. Bytes beyond the stamp are added to it.
type guard struct {
	path          string
	file          *os.File
	info          os.FileInfo // as of the last check
	stamp         Stamp
	offset, limit int64
	// gone says that the path no longer exists. The open file can still be read.
	gone bool
}

func openGuard(path string, stamp Stamp) (*guard, error) {
	g := &guard{path: path, stamp: stamp, limit: stamp.To}
	return g, g.open()
}

func (g *guard) open() error {
	file, info, err := openFile(g.path)
	if err != nil {
		return err
	}
	thorough := g.file != nil || info.ModTime().UnixNano() != g.stamp.ModTime
	if err := g.stamp.check(file, info.Size(), thorough); err != nil {
		return errors.Join(err, file.Close())
	}
	if g.file != nil {
		_ = g.file.Close() // only ever read
	}
	g.file = file
	g.accept(info)
	return nil
}

func (g *guard) accept(info os.FileInfo) {
	g.info, g.stamp.ModTime = info, info.ModTime().UnixNano()
}

func (g *guard) Read(p []byte) (int, error) {
	if g.offset >= g.limit {
		return 0, io.EOF
	}
	p = p[:min(int64(len(p)), g.limit-g.offset)]
	n, readErr := g.file.ReadAt(p, g.offset)
	if stale, err := g.recheck(); err != nil {
		return 0, err
	} else if stale {
		return g.Read(p)
	}
	end := g.offset + int64(n)
	if errors.Is(readErr, io.EOF) && end < g.stamp.To {
		return 0, errShrank
	}
	if fresh := end - g.stamp.To; fresh > 0 {
		if err := g.stamp.extend(g.file, p[int64(n)-fresh:n]); err != nil {
			return 0, err
		}
	}
	g.offset = end
	return n, readErr
}

// recheck looks at the path again. stale says that the last read must be
// repeated, since the file was swapped for a copy or had its last write.
func (g *guard) recheck() (stale bool, err error) {
	if g.gone {
		return false, nil
	}
	info, err := os.Stat(g.path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		g.gone = true
		return true, nil
	case err != nil:
		return false, err
	case unchanged(g.info, info):
		return false, nil
	case !os.SameFile(g.info, info):
		return true, g.open()
	}
	// Summing a followed file after every append would take quadratic time.
	thorough := info.Size() <= g.info.Size()
	if err := g.stamp.check(g.file, info.Size(), thorough); err != nil {
		return false, err
	}
	g.accept(info)
	return false, nil
}

func openFile(path string) (*os.File, os.FileInfo, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, nil, err
	}
	info, err := file.Stat()
	if err != nil {
		return nil, nil, errors.Join(err, file.Close())
	}
	return file, info, nil
}
