package snapshot

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/weir/weir/storage"
)

// A Cache is a storage that holds on to local files with the contents of its
// objects. They are not trusted: a checkpoint's checksum must vouch for them.
type Cache interface {
	// Keep offers a file that never changes.
	Keep(name, file string)
	// Kept returns where that file may still be.
	Kept(name string) string
}

// UploadFile stores a local file that never changes: as a link if the storage
// can make one, and else as a copy. A shared file is never stored inline, since each later
// checkpoint would then repeat it.
func UploadFile(ctx context.Context, s storage.Storage, name, file string, shared bool) (File, error) {
	if linker, ok := s.(storage.Linker); ok {
		err := linker.Link(ctx, name, file)
		if err == nil {
			var t tally
			err = copyFile(ctx, &t, file)
			return File{Path: name, Size: t.size, CRC: t.crc}, err
		}
		if !errors.Is(err, errors.ErrUnsupported) {
			return File{}, err
		}
	}
	upload := Pack
	if shared {
		upload = Upload
	}
	f, err := upload(ctx, s, name, func(w io.Writer) error { return copyFile(ctx, w, file) })
	if cache, ok := s.(Cache); ok && err == nil && !f.Inline {
		cache.Keep(name, file)
	}
	return f, err
}

func copyFile(ctx context.Context, w io.Writer, file string) error {
	f, err := os.Open(file)
	if err != nil {
		return err
	}
	_, err = io.Copy(w, contextReader{ctx, f})
	return errors.Join(err, f.Close())
}

// Unpack puts a backend's files into a local folder, under their own names. It
// links to those that are on this disk already, and downloads the others.
func Unpack(ctx context.Context, s storage.Storage, files []File, dir string) error {
	return Each(ctx, IsRemote(s), len(files), func(ctx context.Context, i int) error {
		f := files[i]
		to := filepath.Join(dir, f.Name)
		if slices.ContainsFunc(localCopies(s, f), func(local string) bool { return link(ctx, f, local, to) }) {
			return nil
		}
		return downloadFile(ctx, s, f, to)
	})
}

// localCopies returns the paths at which this machine may have the contents of f. It has none for a
// file that is not shared, since a backend may append to that.
func localCopies(s storage.Storage, f File) (paths []string) {
	if cache, ok := s.(Cache); ok && f.Shared {
		paths = append(paths, cache.Kept(f.Path))
	}
	if _, ok := s.(storage.Linker); ok && f.Shared {
		paths = append(paths, s.Location(f.Path))
	}
	return paths
}

func downloadFile(ctx context.Context, s storage.Storage, f File, to string) error {
	file, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	if err := errors.Join(Copy(ctx, s, f, file), file.Close()); err != nil {
		return err
	}
	if cache, ok := s.(Cache); ok && f.Shared {
		cache.Keep(f.Path, to)
	}
	return nil
}

// link gives a local file a second name, if it has the contents of f.
func link(ctx context.Context, f File, from, to string) bool {
	var t tally
	return copyFile(ctx, &t, from) == nil && t.matches(f) && os.Link(from, to) == nil
}
