package launch

import (
	"context"
	"errors"
	"io"
	"os"
	"path"
	"path/filepath"
	"syscall"

	"github.com/weir/weir/storage"
)

// An outage is an error of the job's storage.
type outage struct{ error }

func (o outage) Unwrap() error { return o.error }

func markOutage(err error) error {
	if err == nil || err == io.EOF { //nolint:errorlint // readers compare it too
		return err
	}
	return outage{err}
}

// IsOutage reports whether err comes from failing storage or a full disk, which
// is no fault of the job's and may clear by itself.
func IsOutage(err error) bool {
	return errors.As(err, new(outage)) || errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}

// jobStorage is the storage as a running job uses it. It marks its errors as
// outages, and is a [snapshot.Cache] in a scratch folder, if the job has one.
type jobStorage struct {
	storage.Storage
	scratch string
}

func (s jobStorage) Create(ctx context.Context, name string, write func(io.Writer) error) error {
	var cause error
	err := s.Storage.Create(ctx, name, func(w io.Writer) error {
		cause = write(markedWriter{w})
		return cause
	})
	if cause != nil {
		return err
	}
	return markOutage(err)
}

func (s jobStorage) Link(ctx context.Context, name, file string) error {
	if linker, ok := s.Storage.(storage.Linker); ok {
		return markOutage(linker.Link(ctx, name, file))
	}
	return errors.ErrUnsupported
}

func (s jobStorage) Open(ctx context.Context, name string) (io.ReadCloser, error) {
	r, err := s.Storage.Open(ctx, name)
	if err != nil {
		return nil, markOutage(err)
	}
	return markedReader{r}, nil
}

func (s jobStorage) List(ctx context.Context, folder string) ([]string, error) {
	names, err := s.Storage.List(ctx, folder)
	return names, markOutage(err)
}

func (s jobStorage) Delete(ctx context.Context, name string) error {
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
	return filepath.Join(s.scratch, "kept", path.Base(name))
}

type markedWriter struct{ io.Writer }

func (w markedWriter) Write(p []byte) (int, error) {
	n, err := w.Writer.Write(p)
	return n, markOutage(err)
}

type markedReader struct{ io.ReadCloser }

func (r markedReader) Read(p []byte) (int, error) {
	n, err := r.ReadCloser.Read(p)
	return n, markOutage(err)
}
