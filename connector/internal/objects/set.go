// Package objects finds and reads files that are written once and never grow: the objects of a bucket,
// and Parquet files anywhere. It knows a file by its name, and a local one that is renamed by its
// size, time and sum.
package objects

import (
	"context"
	"errors"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/weir/weir/connector/internal/partition"
	"github.com/weir/weir/restart"
	"github.com/weir/weir/storage"
)

// A set is what the user's path stands for: a file, a folder or a glob. Files are named relative to
// its root, so a path to one file has only the name ".".
type set struct {
	Pattern
	store store
}

// A store has the files below a root.
type store interface {
	// walk visits the files in the order of their names. It may leave out the folders that enter
	// refuses; if it does, it visits each as a name that ends in a slash.
	walk(ctx context.Context, enter func(folder string) bool, visit func(storage.Object)) error
	// stat returns [fs.ErrNotExist] for a folder too.
	stat(ctx context.Context, name string) (storage.Object, error)
	open(ctx context.Context, o storage.Object) (*File, error)
	location(name string) string
	// distinct leaves one name of each file that has several.
	distinct(files []storage.Object) []storage.Object
}

// Check returns what is wrong with a source's path or filters, without I/O. It must come before all
// else, since it refuses a URL with a secret in it, which other messages would repeat.
func Check(ctx context.Context, pathOrURL string, filters partition.Filters) (err error) {
	switch {
	case pathOrURL == "":
		err = errors.New("the path is empty")
	case slices.ContainsFunc(filters, func(f partition.Filter) bool { return f.Keep == nil }):
		err = errors.New("the function of Where is nil")
	case storage.IsURL(pathOrURL):
		_, err = storage.OpenBucket(ctx, pathOrURL)
	}
	return restart.Permanent(err)
}

func resolve(ctx context.Context, pathOrURL string) (set, error) {
	if !storage.IsURL(pathOrURL) {
		root, pattern := filepath.Clean(pathOrURL), Pattern("")
		if _, err := os.Stat(root); err != nil {
			root, pattern = SplitPattern(root)
		}
		return set{pattern, folder(root)}, pattern.Check(pathOrURL)
	}
	scheme, rest, _ := strings.Cut(pathOrURL, "://")
	host, key, _ := strings.Cut(rest, "/")
	root, pattern := SplitPattern(path.Clean(key))
	whole, err := storage.OpenBucket(ctx, scheme+"://"+host)
	return set{pattern, prefix{whole, filepath.ToSlash(root)}}, errors.Join(err, pattern.Check(pathOrURL))
}
