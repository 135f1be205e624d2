package storage

import (
	"context"
	"fmt"

	"github.com/weir/weir/internal/base/location"
)

// A Scheme gives meaning to the URLs that start with its name. Package s3 has one.
//
// If it also has a method CloseIdleConnections(), a job calls that when it ends. The
// scheme must stay usable.
type Scheme interface {
	// Name is what comes before "://", in lower case.
	Name() string
	// Open returns the storage of NAME://host/folder, without I/O. The folder
	// satisfies [io/fs.ValidPath].
	Open(host, folder string) (Remote, error)
}

// A Remote is a [Storage] in which each object costs a round trip. So checkpoints keep
// their small files inside their metadata, and move the others side by side.
type Remote interface {
	Storage
	// Check returns an error unless objects can be listed and created, and a name
	// that is taken is refused. Those who only read do not call it.
	Check(ctx context.Context) error
	// Folders is like List, for the folders directly in folder that are not empty.
	Folders(ctx context.Context, folder string) ([]string, error)
}

// Open returns the storage of a local folder, or of a URL by the first of the schemes
// that has its name. It does no I/O. A URL is never taken for a folder, and one with
// a user, a password or a query is refused without being repeated in the error.
func Open(pathOrURL string, schemes ...Scheme) (Storage, error) {
	if !location.IsURL(pathOrURL) {
		return Dir(pathOrURL), nil
	}
	u, err := location.Parse(pathOrURL)
	if err != nil {
		return nil, err
	}
	for _, scheme := range schemes {
		if scheme.Name() == u.Scheme {
			return scheme.Open(u.Host, u.Path)
		}
	}
	return nil, fmt.Errorf("the storage scheme %q is not linked; a program supplies its schemes in Config.Schemes, or to package savepoint", u.Scheme)
}
