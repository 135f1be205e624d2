package weirtest

import (
	"context"
	"fmt"
	"io"
	"path"
	"sync/atomic"

	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/storage"
)

// errCrashed passes for being fenced, since a job then ends at once: it neither
// retries, nor restarts, nor cleans up.
var errCrashed = fmt.Errorf("crashed by the test: %w", checkpoint.ErrFenced)

// A crashingStorage lets no checkpoint complete once dead is set.
type crashingStorage struct {
	storage.Storage
	dead atomic.Bool
}

func (s *crashingStorage) Create(ctx context.Context, name string, write func(io.Writer) error) error {
	if s.dead.Load() && path.Dir(name) == snapshot.MetadataFolder {
		return errCrashed
	}
	return s.Storage.Create(ctx, name, write)
}
