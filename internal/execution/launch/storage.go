package launch

import (
	"context"
	"errors"
	"io"
	"os"
	"path"
	"path/filepath"
	"sync/atomic"
	"syscall"

	"github.com/weir/weir/internal/base/watchdog"
	"github.com/weir/weir/restart"
	"github.com/weir/weir/storage"
)

// StorageName stands in for an operator where the job's storage is to blame.
const StorageName = "checkpoint storage"

func markOutage(err error) error {
	if err == io.EOF { //nolint:errorlint // readers compare it too
		return err
	}
	return restart.Outage(err)
}

// IsOutage reports whether err comes from failing storage, a server or a full disk, which
// is no fault of the job's and may clear by itself.
func IsOutage(err error) bool {
	return restart.IsOutage(err) || errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}

// jobStorage is the storage as a running job uses it: its errors are outages, and
// its calls are watched. It is a [snapshot.Cache] if the job has a scratch folder.
type jobStorage struct {
	storage.Storage
	scratch  string
	watchdog *watchdog.Watchdog
}

// Unwrap lets package snapshot see what the storage can do.
func (s jobStorage) Unwrap() storage.Storage { return s.Storage }

// An operation may take as long as it needs, provided that each of its steps
// inside the storage returns.
type operation struct {
	*watchdog.Watch
	steps atomic.Uint64 // even inside the storage
	seen  uint64        // the watchdog's
}

func (s jobStorage) begin() *operation {
	op := new(operation)
	op.Watch = s.watchdog.Watch(op)
	return op
}

// cross notes that the operation enters or leaves the storage.
func (op *operation) cross() { op.steps.Add(1) }

func (*operation) Where() (string, int) { return StorageName, -1 }

func (op *operation) Moved() bool {
	before := op.seen
	op.seen = op.steps.Load()
	return op.seen != before || op.seen%2 == 1
}

func (op *operation) transfer(step func([]byte) (int, error), p []byte) (int, error) {
	op.cross()
	defer op.cross()
	n, err := step(p)
	return n, markOutage(err)
}

func (s jobStorage) Create(ctx context.Context, name string, write func(io.Writer) error) error {
	op := s.begin()
	defer op.End()
	var cause error
	err := s.Storage.Create(ctx, name, func(w io.Writer) error {
		op.cross()
		defer op.cross()
		cause = write(objectWriter{op, w})
		return cause
	})
	if cause != nil {
		return err
	}
	return markOutage(err)
}

func (s jobStorage) Link(ctx context.Context, name, file string) error {
	linker, ok := s.Storage.(storage.Linker)
	if !ok {
		return errors.ErrUnsupported
	}
	defer s.begin().End()
	return markOutage(linker.Link(ctx, name, file))
}

func (s jobStorage) Open(ctx context.Context, name string) (r io.ReadCloser, err error) {
	op := s.begin()
	defer func() {
		if r == nil { // also after a panic
			op.End()
		}
	}()
	object, err := s.Storage.Open(ctx, name)
	op.cross()
	if err != nil {
		return nil, markOutage(err)
	}
	return objectReader{op, object}, nil
}

func (s jobStorage) ReadRange(ctx context.Context, name string, p []byte, offset int64) error {
	ranges, ok := s.Storage.(storage.RangeReader)
	if !ok {
		return errors.ErrUnsupported
	}
	defer s.begin().End()
	return markOutage(ranges.ReadRange(ctx, name, p, offset))
}

func (s jobStorage) List(ctx context.Context, folder string) ([]string, error) {
	defer s.begin().End()
	names, err := s.Storage.List(ctx, folder)
	return names, markOutage(err)
}

func (s jobStorage) Delete(ctx context.Context, name string) error {
	defer s.begin().End()
	_ = os.Remove(s.Kept(name)) // most were never kept
	return markOutage(s.Storage.Delete(ctx, name))
}

// Keep ignores errors: without the link, a restore downloads the object.
func (s jobStorage) Keep(name, file string) {
	kept := s.Kept(name)
	if kept == "" {
		return
	}
	_, _ = os.Mkdir(filepath.Dir(kept), 0o700), os.Remove(kept)
	_ = os.Link(file, kept)
}

func (s jobStorage) Kept(name string) string {
	if s.scratch == "" {
		return ""
	}
	return filepath.Join(s.scratch, keptFolder, path.Base(name))
}

type objectWriter struct {
	op *operation
	w  io.Writer
}

func (w objectWriter) Write(p []byte) (int, error) { return w.op.transfer(w.w.Write, p) }

type objectReader struct {
	op *operation
	r  io.ReadCloser
}

func (r objectReader) Read(p []byte) (int, error) { return r.op.transfer(r.r.Read, p) }

func (r objectReader) Close() error {
	defer r.op.End()
	r.op.cross()
	return markOutage(r.r.Close())
}
