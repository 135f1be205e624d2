package snapshot

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"path"
	"strings"

	"github.com/weir/weir/storage"
)

// The folders inside a checkpoint folder.
const (
	EpochFolder    = "epochs"
	MetadataFolder = "checkpoints"
	DataFolder     = "data"
)

// SavepointMetadata names the metadata in a savepoint's folder.
const SavepointMetadata = "metadata"

// stampOf returns the form of an ID in names; it sorts as IDs do.
func stampOf(id ID) string { return fmt.Sprintf("%08d-%08d", id.Epoch, id.Seq) }

// EpochPath names the claim to the epoch of a checkpoint.
func EpochPath(id ID) string { return path.Join(EpochFolder, stampOf(ID{Epoch: id.Epoch})) }

// ReleasePath names the note that the owner of an epoch has ended.
func ReleasePath(id ID) string { return EpochPath(id) + ".released" }

// receiptMark is in the name of each receipt. Package store says what receipts are for.
const receiptMark = ".complete-"

// ReceiptPath names the note by which owner says that a checkpoint's metadata is durable.
func ReceiptPath(id ID, owner string) string {
	return path.Join(EpochFolder, stampOf(id)+receiptMark+owner)
}

// IsReceipt reports whether a name is one of [ReceiptPath].
func IsReceipt(name string) bool { return strings.Contains(path.Base(name), receiptMark) }

// MetadataPath names the metadata of a checkpoint.
func MetadataPath(id ID) string { return path.Join(MetadataFolder, stampOf(id)) }

// DataPath names a file uploaded for a checkpoint. The ID keeps it apart from
// files of other attempts, which a backend may have given the same name.
func DataPath(id ID, name string) string { return path.Join(DataFolder, stampOf(id)+"."+name) }

// WrittenFor returns the checkpoint that a stored object was written for.
func WrittenFor(name string) (ID, bool) {
	stamp, _, _ := strings.Cut(path.Base(name), ".")
	id, err := ParseID(stamp)
	return id, err == nil && stampOf(id) == stamp
}

// A File is an object in storage, with what it takes to verify it.
type File struct {
	Path string
	// Name is the state backend's name for the file.
	Name string
	// Shared says that later checkpoints may hold the file too.
	Shared bool
	Size   int64
	CRC    uint32
	// Inline says that there is no object at Path, and that Data holds the contents.
	Inline bool   `json:",omitempty"`
	Data   []byte `json:",omitempty"`
}

// tally measures the bytes written to it.
type tally struct {
	size int64
	crc  uint32
}

func (t *tally) Write(p []byte) (int, error) {
	t.size += int64(len(p))
	t.crc = crc32.Update(t.crc, castagnoli, p)
	return len(p), nil
}

func (t *tally) matches(f File) bool { return t.size == f.Size && t.crc == f.CRC }

// Upload stores what write produces under name.
func Upload(ctx context.Context, s storage.Storage, name string, write func(io.Writer) error) (File, error) {
	var t tally
	err := s.Create(ctx, name, func(w io.Writer) error { return write(io.MultiWriter(w, &t)) })
	return File{Path: name, Size: t.size, CRC: t.crc}, err
}

// Download passes the contents of f to read, and then verifies them all, so
// nothing that read has built may be trusted unless Download returns nil.
func Download(ctx context.Context, s storage.Storage, f File, read func(io.Reader) error) error {
	verify := func(r io.Reader) error {
		var t tally
		r = io.TeeReader(io.LimitReader(r, f.Size+1), &t)
		if err := read(r); err != nil {
			return err
		}
		if _, err := io.Copy(io.Discard, r); err != nil {
			return err
		}
		if !t.matches(f) {
			return damaged("it does not match its size and checksum")
		}
		return nil
	}
	if !f.Inline {
		return Read(ctx, s, f.Path, verify)
	}
	if err := verify(contextReader{ctx, bytes.NewReader(f.Data)}); err != nil {
		return fmt.Errorf("read %s, which is inside the metadata: %w", s.Location(f.Path), err)
	}
	return nil
}

// Copy is [Download] into w.
func Copy(ctx context.Context, s storage.Storage, f File, w io.Writer) error {
	return Download(ctx, s, f, func(r io.Reader) error {
		_, err := io.Copy(w, r)
		return err
	})
}

// Read passes the contents of an object that must exist to read. Its errors
// name the object.
func Read(ctx context.Context, s storage.Storage, name string, read func(io.Reader) error) error {
	r, err := s.Open(ctx, name)
	if errors.Is(err, fs.ErrNotExist) {
		err = ErrMissing
	} else if err == nil {
		err = readAndClose(ctx, r, read)
	}
	if err != nil {
		return fmt.Errorf("read %s: %w", s.Location(name), err)
	}
	return nil
}

func readAndClose(ctx context.Context, r io.ReadCloser, read func(io.Reader) error) (err error) {
	defer func() { err = errors.Join(err, r.Close()) }()
	return read(contextReader{ctx, r})
}

// contextReader lets a long restore be cancelled.
type contextReader struct {
	ctx context.Context
	r   io.Reader
}

func (c contextReader) Read(p []byte) (int, error) {
	if err := c.ctx.Err(); err != nil {
		return 0, err
	}
	return c.r.Read(p)
}
