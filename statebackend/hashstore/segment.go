package hashstore

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"sync/atomic"

	"github.com/weir/weir/statebackend"
)

// A segmentID is random, so stores that go on from one checkpoint never give two files one name.
type segmentID [12]byte

func newSegmentID() (id segmentID) {
	_, _ = rand.Read(id[:]) // It never fails.
	return id
}

func (id segmentID) name() string { return hex.EncodeToString(id[:]) + ".runs" }

// A segment is a file of runs.
type segment struct {
	backend
	id   segmentID
	path string
	size int64
	// Reads use the mapping if there is one, and otherwise the file. A sealed segment with a mapping
	// has no open file, so a store may have more segments than the process has descriptors.
	mapping []byte
	file    *os.File
	// origin is nil unless the segment was adopted. download is nil once its runs are all on this disk.
	origin   statebackend.File
	download atomic.Pointer[download]

	// The rest is under the store's mutex.
	sealed bool
	runs   map[*run]bool
	// live is the bytes in runs. share adds those of runs that have been merged away, but leaves out
	// what a rescale has dealt to other stores.
	live, share int64
	// refs counts the runs, the snapshots, and whoever writes to the segment.
	refs int
}

func (s *store) newSegment(id segmentID) *segment {
	return &segment{backend: s.backend, id: id, path: filepath.Join(s.dir, id.name()), runs: map[*run]bool{}}
}

// create makes the file. With a capacity, it also maps that many bytes.
func (g *segment) create(capacity int64) (err error) {
	g.file, err = os.OpenFile(g.path, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	if err := g.append(header(segmentMagic)); err != nil || capacity == 0 {
		return err
	}
	return g.mapBytes(capacity)
}

// append keeps size true after an error, since a snapshot may be taken before the store has failed.
func (g *segment) append(p []byte) error {
	n, err := g.writeAt(g.file, p, g.size)
	g.size += int64(n)
	return err
}

func (g *segment) mapBytes(n int64) (err error) {
	if canMap && g.mapping == nil && g.limits.Hashstore.Mapped {
		g.mapping, err = mapFile(g.file, n)
	}
	return err
}

// seal ends the writing. Nothing is synced, since the folder is scratch.
func (g *segment) seal() error {
	if err := g.mapBytes(g.size); err != nil || g.mapping == nil {
		return err
	}
	file := g.file
	g.file = nil
	return file.Close()
}

// load opens a file that exists.
func (g *segment) load() (err error) {
	g.file, err = os.Open(g.path)
	if err != nil {
		return err
	}
	if err := g.checkSize(); err != nil {
		return err
	}
	return g.seal()
}

func (g *segment) checkSize() error {
	info, err := os.Stat(g.path)
	if err == nil && info.Size() != g.size {
		return g.damaged("it has %d bytes instead of %d", info.Size(), g.size)
	}
	return err
}

// loadWhole is load for a file that is all here.
func (g *segment) loadWhole() error {
	if err := g.load(); err != nil {
		return err
	}
	stored := make([]byte, headerSize)
	if err := g.read(context.Background(), stored, 0); err != nil {
		return err
	}
	if err := checkHeader(stored, segmentMagic); err != nil {
		return g.damaged("%w", err)
	}
	return nil
}

// read fills p. All reads copy, so that no byte can change or fault after its checksum has held.
func (g *segment) read(ctx context.Context, p []byte, offset int64) error {
	if d := g.download.Load(); d != nil {
		if err := d.fetch(ctx, offset, int64(len(p))); err != nil {
			return err
		}
	}
	if g.mapping != nil {
		return g.copyMapped(p, offset)
	}
	_, err := g.file.ReadAt(p, offset)
	if errors.Is(err, io.EOF) {
		return g.damaged("it ends before byte %d", offset+int64(len(p)))
	}
	return err
}

// copyMapped turns the signal for a page that cannot be read into an error.
func (g *segment) copyMapped(p []byte, offset int64) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if recover() != nil {
			err = g.damaged("byte %d cannot be read: the file has been cut short, or the disk has failed", offset)
		}
	}()
	copy(p, g.mapping[offset:offset+int64(len(p))])
	return nil
}

// willNeed has the kernel start to read a range.
func (g *segment) willNeed(offset, size int64) {
	if g.mapping != nil {
		adviseWillNeed(g.mapping[offset&^int64(os.Getpagesize()-1) : offset+size])
	}
}

func (g *segment) close() (err error) {
	if g.mapping != nil {
		err = unmap(g.mapping)
	}
	if g.file != nil {
		err = errors.Join(err, g.file.Close())
	}
	return err
}

func (g *segment) remove() error {
	closeErr := g.close()
	if err := os.Remove(g.path); !errors.Is(err, fs.ErrNotExist) {
		return errors.Join(closeErr, err)
	}
	return closeErr
}

// A damage says that a file is not as it was written.
type damage struct {
	error
	// origin is the checkpoint's copy of the file, if the store was started from that.
	origin statebackend.File
}

func newDamage(path string, origin statebackend.File, cause error) error {
	return damage{fmt.Errorf("%s is damaged: %w", path, cause), origin}
}

func (g *segment) damaged(format string, args ...any) error {
	return newDamage(g.path, g.origin, fmt.Errorf(format, args...))
}

// Each file starts with one of these, then the format version, and a checksum of both.
const (
	segmentMagic  = "weirRUNS"
	manifestMagic = "weirMANI"

	// version is that of the checkpoint format in which these files last changed.
	version    = 2
	headerSize = 8 + 4 + checksumSize
)

func header(magic string) []byte {
	b := byteOrder.AppendUint32([]byte(magic), version)
	return byteOrder.AppendUint32(b, checksum(b, 0))
}

func checkHeader(file []byte, magic string) error {
	b, ok := checked(file[:min(len(file), headerSize)], 0)
	b, found := bytes.CutPrefix(b, []byte(magic))
	if !ok || !found || len(b) != 4 {
		return errors.New("it does not start as such a file does")
	}
	if v := byteOrder.Uint32(b); v != version {
		return fmt.Errorf("it has format version %d, and this build reads %d", v, version)
	}
	return nil
}
