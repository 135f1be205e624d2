package input

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"

	"github.com/weir/weir/restart"
)

// A Stamp vouches for a range of a file's bytes. Files are told apart by
// content, so that one may be touched, copied or reached by another path.
type Stamp struct {
	From, To int64
	// Sum is the CRC-32C of the range, which can be extended as a file grows.
	Sum uint32
	// Edges is the CRC-32C of the start of the file and the end of the range.
	Edges uint32
	// ModTime, in Unix nanoseconds, only decides how thoroughly to check.
	ModTime int64
}

const edgeBytes = 1 << 10

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

var (
	errShrank   = restart.Permanent(errors.New("the file shrank"))
	errReplaced = restart.Permanent(errors.New("the file was replaced or changed since the job began to read it; restore it, and give new data a new name"))
	errVanished = restart.Permanent(errors.New("the file vanished before the job had finished reading it"))
)

func newStamp(f io.ReaderAt, info os.FileInfo, from, to int64) (s Stamp, err error) {
	s = Stamp{From: from, To: to, ModTime: info.ModTime().UnixNano()}
	if s.Sum, err = checksum(0, f, from, to); err != nil {
		return s, err
	}
	s.Edges, err = edges(f, to)
	return s, err
}

// extend adds the bytes that follow the range.
func (s *Stamp) extend(f io.ReaderAt, more []byte) error {
	to := s.To + int64(len(more))
	sum, err := edges(f, to)
	if err == nil {
		s.To, s.Sum, s.Edges = to, crc32.Update(s.Sum, castagnoli, more), sum
	}
	return err
}

// check returns an error unless f still holds the range. Unless thorough, it
// looks only at the edges.
func (s Stamp) check(f io.ReaderAt, size int64, thorough bool) error {
	if size < s.To {
		return fmt.Errorf("%w to %d bytes, from at least %d", errShrank, size, s.To)
	}
	sum, err := edges(f, s.To)
	same := sum == s.Edges
	if err == nil && same && thorough {
		sum, err = checksum(0, f, s.From, s.To)
		same = sum == s.Sum
	}
	if err == nil && !same {
		return errReplaced
	}
	return err
}

func edges(f io.ReaderAt, to int64) (uint32, error) {
	head := min(to, edgeBytes)
	sum, err := checksum(0, f, 0, head)
	if err != nil {
		return 0, err
	}
	return checksum(sum, f, max(head, to-edgeBytes), to)
}

func checksum(sum uint32, f io.ReaderAt, from, to int64) (uint32, error) {
	buf := make([]byte, min(to-from, 256<<10))
	for from < to {
		chunk := buf[:min(to-from, int64(len(buf)))]
		if _, err := f.ReadAt(chunk, from); errors.Is(err, io.EOF) {
			return 0, errShrank
		} else if err != nil {
			return 0, err
		}
		sum = crc32.Update(sum, castagnoli, chunk)
		from += int64(len(chunk))
	}
	return sum, nil
}

// unchanged reports whether two looks at a path give no sign of a write.
func unchanged(a, b os.FileInfo) bool {
	return os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime())
}
