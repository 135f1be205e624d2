package snapshot

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"

	"github.com/weir/weir/internal/codec"
)

// Version is the format version that this build writes, and the newest it reads.
const Version = 2

// Each of weir's own files starts with one of these, then the format version.
const (
	metadataMagic = "weirMETA"
	entriesMagic  = "weirKEYS"
	recordsMagic  = "weirRECS"
	epochMagic    = "weirEPOC"
)

// headerSize is the size of the block with the magic and the version.
const headerSize = 8 + 8 + 4

// maxBlock bounds one block, and so one entry of state and the metadata.
const maxBlock = codec.MaxBytes

// MaxEmbedded bounds the byte strings inside one checkpoint's metadata, which are base64.
const MaxEmbedded = maxBlock / 4 * 3

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// ErrDamaged marks a file that is missing or not as it was written. Reading it
// again will not help.
var ErrDamaged = errors.New("damaged")

// ErrMissing is the damage of a file that is not there.
var ErrMissing = damaged("it is missing")

// ErrVersion marks a file written by a later release.
var ErrVersion = errors.New("written by a newer weir")

// errEnd is not io.EOF, which the error of a dropped connection may wrap.
var errEnd = errors.New("no more blocks")

func damaged(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrDamaged, fmt.Sprintf(format, args...))
}

// writeHeader starts a file. The header is a block like any other, so that a
// flipped bit in the version is not taken for a future format.
func writeHeader(w io.Writer, magic string) error {
	return writeBlock(w, binary.BigEndian.AppendUint32([]byte(magic), Version))
}

func writeBlock(w io.Writer, payload []byte) error {
	if len(payload) > maxBlock {
		return fmt.Errorf("one piece of state is %w", codec.TooLarge(maxBlock))
	}
	var head [8]byte
	binary.BigEndian.PutUint32(head[:], uint32(len(payload)))
	binary.BigEndian.PutUint32(head[4:], blockSum(head[:4], payload))
	if _, err := w.Write(head[:]); err != nil {
		return err
	}
	_, err := w.Write(payload)
	return err
}

func blockSum(length, payload []byte) uint32 {
	return crc32.Update(crc32.Checksum(length, castagnoli), castagnoli, payload)
}

// A blockReader hands out no byte before its checksum has been verified.
type blockReader struct {
	r   io.Reader
	buf bytes.Buffer
}

func newBlockReader(r io.Reader, magic string) (*blockReader, error) {
	b := &blockReader{r: r}
	header, err := b.next()
	if errors.Is(err, errEnd) {
		return nil, damaged("it is empty")
	}
	if err != nil {
		return nil, err
	}
	version, ok := bytes.CutPrefix(header, []byte(magic))
	if !ok || len(version) != 4 {
		return nil, damaged("it is not the kind of file expected here")
	}
	if v := binary.BigEndian.Uint32(version); v > Version {
		return nil, fmt.Errorf("%w: it has format version %d, and this build reads up to %d", ErrVersion, v, Version)
	}
	return b, nil
}

// next returns a block, valid until the next call, or errEnd between blocks.
func (b *blockReader) next() ([]byte, error) {
	const headSize = 8
	b.buf.Reset()
	if err := b.fill(headSize); err != nil {
		return nil, err
	}
	size := binary.BigEndian.Uint32(b.buf.Bytes())
	if size > maxBlock {
		return nil, damaged("a block claims %d bytes", size)
	}
	if err := b.fill(int64(size)); err != nil {
		return nil, err
	}
	head, payload := b.buf.Bytes()[:headSize], b.buf.Bytes()[headSize:]
	if blockSum(head[:4], payload) != binary.BigEndian.Uint32(head[4:]) {
		return nil, damaged("a block does not match its checksum")
	}
	return payload, nil
}

// fill adds n bytes to the buffer, which grows only as they arrive, so a false
// size allocates nothing.
func (b *blockReader) fill(n int64) error {
	got, err := b.buf.ReadFrom(io.LimitReader(b.r, n))
	switch {
	case err != nil || got == n:
		return err
	case b.buf.Len() == 0:
		return errEnd
	default:
		return damaged("it is cut short")
	}
}
