package blob

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/storage"
)

// A Cache holds one worker's copies of the artifacts of a run, which never change.
type Cache struct {
	dir string
	// lock is a channel and not a mutex, so that a cancelled task need not wait for it.
	lock  chan struct{}
	paths map[string]string
}

// NewCache returns a cache in a folder of its own.
func NewCache(dir string) *Cache { return &Cache{dir: dir, lock: make(chan struct{}, 1)} }

// Fetch returns the paths of the artifacts by their names. The first call that
// succeeds downloads them.
func (c *Cache) Fetch(ctx context.Context, from storage.Storage, artifacts []snapshot.Artifact) (map[string]string, error) {
	select {
	case c.lock <- struct{}{}:
		defer func() { <-c.lock }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if c.paths != nil {
		return c.paths, nil
	}
	paths := map[string]string{}
	for i, a := range artifacts {
		dir := filepath.Join(c.dir, strconv.Itoa(i))
		if err := unpack(ctx, from, a, dir); err != nil {
			return nil, fmt.Errorf("artifact %q: %w", a.Name, err)
		}
		paths[a.Name] = dir
		if !a.Folder {
			paths[a.Name] = filepath.Join(dir, a.Files[0].Path)
		}
	}
	c.paths = paths
	return paths, nil
}

func unpack(ctx context.Context, from storage.Storage, a snapshot.Artifact, dir string) error {
	if err := errors.Join(os.RemoveAll(dir), os.MkdirAll(dir, 0o700)); err != nil {
		return err
	}
	for _, f := range a.Files {
		inside, err := filepath.Localize(f.Path)
		if err != nil {
			return fmt.Errorf("%q: %w", f.Path, err)
		}
		file := filepath.Join(dir, inside)
		if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
			return err
		}
		out, err := os.OpenFile(file, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode(f))
		if err != nil {
			return err
		}
		if err := errors.Join(snapshot.Copy(ctx, from, f.Blob, out), out.Close()); err != nil {
			return err
		}
	}
	return nil
}
