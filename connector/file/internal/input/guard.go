package input

import (
	"errors"
	"io"
)

// A guard reads an open file, and returns bytes only after making sure that the file
// still agrees with its stamp. Bytes beyond the stamp are added to it.
type guard struct {
	*content
	stamp         Stamp
	offset, limit int64
}

func (g *guard) Read(p []byte) (int, error) {
	if g.offset >= g.limit {
		return 0, io.EOF
	}
	p = p[:min(int64(len(p)), g.limit-g.offset)]
	n, readErr := g.ReadAt(p, g.offset)
	end, stamp := g.offset+int64(n), g.stamp
	if fresh := end - stamp.To; fresh > 0 {
		var err error
		stamp, err = stamp.extended(g.content, p[int64(n)-fresh:n])
		if err != nil {
			return 0, err
		}
	}
	// The check comes after all reads, since the file may be truncated at any moment.
	if err := g.recheck(); err != nil {
		return 0, err
	}
	if errors.Is(readErr, io.EOF) && end < stamp.To {
		return 0, errShrank
	}
	stamp.ModTime = g.info.ModTime().UnixNano()
	g.offset, g.stamp = end, stamp
	return n, readErr
}

// recheck compares the file with the stamp, if it was written since the last time.
func (g *guard) recheck() error {
	if g.unpacked {
		return nil // Unpacking finds the damage in a compressed file.
	}
	info, err := g.file.Stat()
	if err != nil || unchanged(g.info, info) {
		return err
	}
	// Summing a followed file after every append would take quadratic time.
	thorough := info.Size() <= g.size
	if err := g.stamp.check(g.content, info.Size(), thorough); err != nil {
		return err
	}
	g.info, g.size = info, info.Size()
	return nil
}
