package storage

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/weir/weir/internal/base/location"
)

// A Bucket is a [Remote] that file sources can read, and file sinks write to. Others use it too, so
// its objects may be replaced or deleted at any time.
type Bucket interface {
	Remote

	// Objects yields all objects below a folder, at any depth, in the order of their names.
	// It ends with the first error.
	Objects(ctx context.Context, folder string) iter.Seq2[Object, error]
	// Stat describes an object. If there is none the error is [io/fs.ErrNotExist].
	Stat(ctx context.Context, name string) (Object, error)
	// ReadObject is [RangeReader.ReadRange] for one version of an object. If another
	// has taken its place the error is [ErrReplaced].
	ReadObject(ctx context.Context, o Object, p []byte, offset int64) error

	// Stage makes a copy of the object source, of up to 5 GiB, that is out of sight. With the ticket
	// any process can publish it under a name, but only once. A name may be staged several times.
	Stage(ctx context.Context, name, source string) (ticket string, err error)
	// IsStaged reports whether a ticket still waits to be published. The error is [ErrSpoiled]
	// if it would wait in vain. A store may also drop a ticket that has not been published.
	IsStaged(ctx context.Context, name, ticket string) (bool, error)
	// Publish makes a staged object appear whole, unless it has already. The error is
	// [io/fs.ErrExist] if the name is another's.
	Publish(ctx context.Context, name, ticket string) error
	// Abandon discards all that is staged under a name, also by a Stage that a crash has cut off.
	Abandon(ctx context.Context, name string) error
}

// An Object is an entry of a [Bucket].
type Object struct {
	Name string
	Size int64
	// Version differs whenever the contents do.
	Version string
}

// ErrReplaced is the error of [Bucket.ReadObject] for a version that is no longer there.
var ErrReplaced = errors.New("the object has been replaced")

// ErrSpoiled is the error of [Bucket.IsStaged] for a ticket that has not been published, and never can be.
// A Publish that is cut off may leave it so.
var ErrSpoiled = errors.New("the upload can no longer be completed")

// IsURL reports whether [Open] takes its argument for a URL, be it valid or not.
func IsURL(pathOrURL string) bool { return location.IsURL(pathOrURL) }

type schemesKey struct{}

// WithSchemes returns a context in which [OpenBucket] knows some schemes. A job does that
// for its sources and sinks.
func WithSchemes(ctx context.Context, schemes []Scheme) context.Context {
	return context.WithValue(ctx, schemesKey{}, schemes)
}

// OpenBucket is [Open] for a URL, with the schemes of a context.
func OpenBucket(ctx context.Context, url string) (Bucket, error) {
	schemes, _ := ctx.Value(schemesKey{}).([]Scheme)
	s, err := Open(url, schemes...)
	if err != nil {
		return nil, err
	}
	bucket, ok := s.(Bucket)
	if !ok {
		return nil, fmt.Errorf("%s is no bucket, so it cannot hold the files of a source or a sink", s.Location("."))
	}
	return bucket, nil
}
