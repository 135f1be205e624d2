package archive

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/weir/weir/internal/base/location"
	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/storage"
)

// List returns the paths of the savepoints in a folder, of the checkpoints in a
// checkpoint folder, or of the one savepoint or checkpoint that path is.
func List(ctx context.Context, path string, schemes []storage.Scheme) (paths []string, err error) {
	if location.IsURL(path) {
		return listURL(ctx, path, schemes)
	}
	has := func(elem ...string) bool {
		_, err := os.Stat(filepath.Join(elem...))
		return err == nil
	}
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.IsDir() || has(path, snapshot.SavepointMetadata) {
		return []string{path}, nil
	}
	if has(path, snapshot.MetadataFolder) {
		path = filepath.Join(path, snapshot.MetadataFolder)
	}
	entries, err := os.ReadDir(path)
	for _, e := range entries {
		_, checkpoint := snapshot.WrittenFor(e.Name())
		if checkpoint && !strings.Contains(e.Name(), ".") || has(path, e.Name(), snapshot.SavepointMetadata) || strings.HasPrefix(e.Name(), savepointPrefix) {
			paths = append(paths, filepath.Join(path, e.Name()))
		}
	}
	return paths, err
}

// A folderError says that a path holds snapshots, but is none itself.
type folderError struct{ path, kind, newest string }

func (e folderError) Error() string {
	return fmt.Sprintf("%s is a folder of %ss, and not one itself; the newest in it is %s", e.path, e.kind, e.newest)
}

func (folderError) Unwrap() error { return fs.ErrNotExist }

// suggestNewest improves on the error of finding no snapshot at path, if it holds some.
func suggestNewest(ctx context.Context, missing error, path string, schemes []storage.Scheme) error {
	paths, _ := List(ctx, path, schemes) // If listing fails, the first error says enough.
	var latest *snapshot.Metadata
	for _, p := range paths {
		s, err := open(ctx, p, schemes)
		if err != nil || latest != nil && s.Created.Before(latest.Created) {
			continue
		}
		kind := "savepoint"
		if s.Savepoint == "" {
			kind = "checkpoint"
		}
		latest = s.Metadata
		missing = folderError{path, kind, p}
	}
	return missing
}
