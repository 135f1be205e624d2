package faults

import (
	"context"
	"errors"
	"io"
	"path"
	"sync"
	"sync/atomic"

	"github.com/weir/weir/restart"
	"github.com/weir/weir/storage"
)

var (
	errInjected = errors.New("injected fault")
	errCrash    = restart.Permanent(errors.New("crash"))
)

// hooks run a test's code at named points in sources, functions, sinks and
// storage, on the goroutine that passes the point.
type hooks struct {
	byPoint sync.Map     // to func() error
	dead    atomic.Bool  // all points fail: the job can change nothing any more
	open    atomic.Int64 // readers, writers and objects that are not closed
}

func (h *hooks) on(point string, f func() error) { h.byPoint.Store(point, f) }

func (h *hooks) heal() { h.byPoint.Clear() }

func (h *hooks) pass(point string) error {
	if h.dead.Load() {
		return errCrash
	}
	if f, ok := h.byPoint.Load(point); ok {
		return f.(func() error)()
	}
	return nil
}

func fail() error { return errInjected }

// nth calls f at the nth call, counted from one.
func nth(n int, f func() error) func() error {
	var calls atomic.Int64
	return func() error {
		if calls.Add(1) == int64(n) {
			return f()
		}
		return nil
	}
}

// hold makes the next goroutine that comes to a point wait there until release.
func (h *hooks) hold(point string) (reached <-chan struct{}, release func()) {
	arrived, released := make(chan struct{}), make(chan struct{})
	h.on(point, nth(1, func() error {
		close(arrived)
		<-released
		return nil
	}))
	return arrived, func() { close(released) }
}

// hookedStorage has points named after an operation and a folder, such as
// "create data". A fault at "created data" reports failure for an object that
// was stored. Like a remote store it has no lock, and a request that was held
// up takes effect even if its caller has given up.
type hookedStorage struct {
	storage.Storage
	hooks *hooks
}

func (s hookedStorage) Create(ctx context.Context, name string, write func(io.Writer) error) error {
	if err := s.hooks.pass("create " + path.Dir(name)); err != nil {
		return err
	}
	if err := s.Storage.Create(context.WithoutCancel(ctx), name, write); err != nil {
		return err
	}
	return errors.Join(s.hooks.pass("created "+path.Dir(name)), ctx.Err())
}

func (s hookedStorage) Open(ctx context.Context, name string) (io.ReadCloser, error) {
	if err := s.hooks.pass("open " + path.Dir(name)); err != nil {
		return nil, err
	}
	r, err := s.Storage.Open(ctx, name)
	if err != nil {
		return nil, err
	}
	s.hooks.open.Add(1)
	return countedReader{r, s.hooks}, nil
}

func (s hookedStorage) List(ctx context.Context, folder string) ([]string, error) {
	if err := s.hooks.pass("list " + folder); err != nil {
		return nil, err
	}
	return s.Storage.List(ctx, folder)
}

func (s hookedStorage) Delete(ctx context.Context, name string) error {
	if err := s.hooks.pass("delete " + path.Dir(name)); err != nil {
		return err
	}
	return s.Storage.Delete(context.WithoutCancel(ctx), name)
}

type countedReader struct {
	io.ReadCloser
	hooks *hooks
}

func (r countedReader) Close() error {
	r.hooks.open.Add(-1)
	return r.ReadCloser.Close()
}
