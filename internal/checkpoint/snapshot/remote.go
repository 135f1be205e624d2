package snapshot

import (
	"context"
	"errors"
	"io"

	"golang.org/x/sync/errgroup"

	"github.com/weir/weir/internal/base/safe"
	"github.com/weir/weir/storage"
)

const (
	// inlineBytes is the most that a file inside the metadata holds.
	inlineBytes = 16 << 10
	// maxTransfers is how many files of one subtask move at a time, to or from remote storage.
	maxTransfers = 4
)

// IsRemote reports whether s is a [storage.Remote], or wraps one.
func IsRemote(s storage.Storage) bool {
	_, ok := unwrap(s).(storage.Remote)
	return ok
}

// unwrap returns the storage under the engine's wrappers, which have every optional method.
func unwrap(s storage.Storage) storage.Storage {
	if wrapper, ok := s.(interface{ Unwrap() storage.Storage }); ok {
		return unwrap(wrapper.Unwrap())
	}
	return s
}

var errSmall = errors.New("small enough for the metadata")

// Pack is [Upload], except that remote storage gets no object for a small file: the
// result holds the contents, and takes them into the metadata.
func Pack(ctx context.Context, s storage.Storage, name string, write func(io.Writer) error) (File, error) {
	if !IsRemote(s) {
		return Upload(ctx, s, name, write)
	}
	var start head
	f, err := Upload(ctx, s, name, func(w io.Writer) error {
		if err := write(io.MultiWriter(w, &start)); err != nil || len(start) > inlineBytes {
			return err
		}
		return errSmall // Failing the upload keeps the object from being created.
	})
	if errors.Is(err, errSmall) {
		f.Inline = true
		f.Data = start
		err = nil
	}
	return f, err
}

// A head keeps what is written to it, up to one byte more than can be inline.
type head []byte

func (h *head) Write(p []byte) (int, error) {
	*h = append(*h, p[:min(len(p), inlineBytes+1-len(*h))]...)
	return len(p), nil
}

// Each calls move for the numbers below n, until one call fails. The calls run concurrently if the
// files are remote, and otherwise in order.
func Each(ctx context.Context, remote bool, n int, move func(ctx context.Context, i int) error) error {
	if !remote {
		for i := range n {
			if err := move(ctx, i); err != nil {
				return err
			}
		}
		return nil
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(maxTransfers)
	for i := range n {
		group.Go(func() error {
			if err := ctx.Err(); err != nil {
				return err
			}
			return safe.Call(func() error { return move(ctx, i) })
		})
	}
	return group.Wait()
}
