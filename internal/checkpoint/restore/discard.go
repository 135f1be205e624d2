package restore

import (
	"context"
	"io"
	"io/fs"
)

// discard is the storage of a dry run. It keeps nothing.
type discard struct{}

func (discard) Create(_ context.Context, _ string, write func(io.Writer) error) error {
	return write(io.Discard)
}

func (discard) Open(context.Context, string) (io.ReadCloser, error) { return nil, fs.ErrNotExist }
func (discard) List(context.Context, string) ([]string, error)      { return nil, nil }
func (discard) Delete(context.Context, string) error                { return nil }
func (discard) Location(name string) string                         { return name }
