// Package blob carries a job's artifacts to its workers, through its checkpoint
// storage. A file is stored under the hash of its contents, so equal files are stored
// once, and checkpoints hold it like any other.
package blob

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"unicode/utf8"

	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/storage"
)

// Scan describes a file, or all the files in a folder. Links are followed. Of each
// blob only the name is set, which is its hash.
func Scan(ctx context.Context, name, root string) (snapshot.Artifact, error) {
	a := snapshot.Artifact{Name: name}
	var visit func(file, inside string) error
	visit = func(file, inside string) error {
		info, err := os.Stat(file)
		switch {
		case err != nil:
			return err
		case !utf8.ValidString(inside):
			return fmt.Errorf("the name %q is not valid UTF-8", file)
		case info.Mode().IsRegular():
			hash, err := copyFile(ctx, io.Discard, file)
			if inside == "" {
				inside = info.Name()
			}
			a.Files = append(a.Files, snapshot.ArtifactFile{Path: inside, Executable: info.Mode()&0o100 != 0, Blob: snapshot.File{Name: hash}})
			return err
		case !info.IsDir():
			return fmt.Errorf("%s is neither a file nor a folder", file)
		}
		a.Folder = true
		entries, err := os.ReadDir(file)
		for i := 0; err == nil && i < len(entries); i++ {
			err = visit(filepath.Join(file, entries[i].Name()), path.Join(inside, entries[i].Name()))
		}
		return err
	}
	err := visit(root, "")
	return a, err
}

// Same reports whether two artifacts have the same files.
func Same(a, b snapshot.Artifact) bool {
	return a.Folder == b.Folder && slices.EqualFunc(a.Files, b.Files, func(x, y snapshot.ArtifactFile) bool {
		return x.Path == y.Path && x.Executable == y.Executable && x.Blob.Name == y.Blob.Name
	})
}

// An Upload stores what write produces as the blob with a hash.
type Upload func(ctx context.Context, hash string, write func(io.Writer) error) (snapshot.File, error)

// Put completes the blobs of an artifact that was scanned at root. stored has the blobs that are in
// storage already, by hash. Put uploads the others, and adds them to it.
func Put(ctx context.Context, a snapshot.Artifact, root string, stored map[string]snapshot.File, upload Upload) error {
	for i, f := range a.Files {
		hash, file := f.Blob.Name, root
		if a.Folder {
			file = filepath.Join(root, filepath.FromSlash(f.Path))
		}
		if _, ok := stored[hash]; !ok {
			uploaded, err := upload(ctx, hash, func(w io.Writer) error {
				again, err := copyFile(ctx, w, file)
				if err == nil && again != hash {
					err = fmt.Errorf("%s has changed while it was read", file)
				}
				return err
			})
			if err != nil {
				return err
			}
			uploaded.Name = hash
			stored[hash] = uploaded
		}
		a.Files[i].Blob = stored[hash]
	}
	return nil
}

// Verify checks the stored files of artifacts against their checksums.
func Verify(ctx context.Context, from storage.Storage, artifacts []snapshot.Artifact) error {
	for _, a := range artifacts {
		for _, f := range a.Files {
			if err := snapshot.Download(ctx, from, f.Blob, func(io.Reader) error { return nil }); err != nil {
				return fmt.Errorf("artifact %q: %w", a.Name, err)
			}
		}
	}
	return nil
}

func copyFile(ctx context.Context, to io.Writer, file string) (hash string, err error) {
	f, err := os.Open(file)
	if err != nil {
		return "", err
	}
	defer f.Close()
	defer context.AfterFunc(ctx, func() { _ = f.Close() })()
	sum := sha256.New()
	_, err = io.Copy(io.MultiWriter(to, sum), f)
	if ctx.Err() != nil {
		err = ctx.Err()
	}
	return hex.EncodeToString(sum.Sum(nil)), err
}

func mode(f snapshot.ArtifactFile) fs.FileMode {
	if f.Executable {
		return 0o500
	}
	return 0o400
}
