package archive

import (
	"context"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/weir/weir/internal/base/location"
	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/storage"
)

// locateURL is [locate] for remote storage.
func locateURL(ctx context.Context, url string, schemes []storage.Scheme) (root storage.Storage, name string, err error) {
	u, err := location.Parse(url)
	if err != nil {
		return nil, "", err
	}
	folder, name := splitMetadata(u)
	root, err = storage.Open(folder.String(), schemes...)
	if err != nil || name != "" {
		return root, name, err
	}
	if names, err := root.List(ctx, "."); err != nil || slices.Contains(names, snapshot.SavepointMetadata) {
		return root, snapshot.SavepointMetadata, err
	}
	name, err = newest(ctx, root)
	if name == "" && err == nil {
		err = fmt.Errorf("no savepoint or checkpoint at %v: %w", u, fs.ErrNotExist)
	}
	return root, name, err
}

// splitMetadata returns the folder of a snapshot and the name of its metadata, if that
// is what u names, and else u. It goes by the name alone, since the user may not be
// allowed to list what is above u.
func splitMetadata(u location.URL) (folder location.URL, name string) {
	if path.Base(u.Path) == snapshot.SavepointMetadata {
		return u.Join(".."), snapshot.SavepointMetadata
	}
	if id, ok := snapshot.WrittenFor(u.Path); ok && strings.HasSuffix("/"+u.Path, "/"+snapshot.MetadataPath(id)) {
		return u.Join("../.."), snapshot.MetadataPath(id)
	}
	return u, ""
}

// listURL is [List] for remote storage.
func listURL(ctx context.Context, url string, schemes []storage.Scheme) (urls []string, err error) {
	u, err := location.Parse(url)
	if err != nil {
		return nil, err
	}
	root, err := storage.Open(url, schemes...)
	if err != nil {
		return nil, err
	}
	if _, name := splitMetadata(u); name != "" {
		return []string{u.String()}, nil
	}
	objects, folders, err := browse(ctx, root.(storage.Remote))
	if err != nil {
		return nil, err
	}
	if slices.Contains(objects, snapshot.SavepointMetadata) {
		return []string{u.String()}, nil
	}
	if slices.Contains(folders, snapshot.MetadataFolder) {
		folders = nil
		objects, err = root.List(ctx, snapshot.MetadataFolder)
		if err != nil {
			return nil, err
		}
	}
	for _, name := range objects {
		if _, metadata := splitMetadata(u.Join(name)); metadata != "" {
			urls = append(urls, root.Location(name))
		}
	}
	for _, folder := range folders {
		// One that a job has begun is listed even without its metadata, as unreadable.
		if !strings.HasPrefix(folder, savepointPrefix) {
			if names, err := root.List(ctx, folder); err != nil {
				return nil, err
			} else if !slices.Contains(names, path.Join(folder, snapshot.SavepointMetadata)) {
				continue
			}
		}
		urls = append(urls, root.Location(folder))
	}
	return urls, nil
}

func browse(ctx context.Context, root storage.Remote) (objects, folders []string, err error) {
	objects, err = root.List(ctx, ".")
	if err == nil {
		folders, err = root.Folders(ctx, ".")
	}
	return objects, folders, err
}
