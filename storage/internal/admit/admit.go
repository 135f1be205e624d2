// Package admit holds the checks that every storage makes alike.
package admit

import (
	"context"
	"io"
	"io/fs"
)

// Reserved is the one name that a storage may use for itself. Every storage refuses
// it, so that objects can be copied from any to any other.
const Reserved = ".lock"

// Folder returns the reason, if any, not to start an operation on a folder.
func Folder(ctx context.Context, op, folder string) error {
	if !fs.ValidPath(folder) || folder == Reserved {
		return &fs.PathError{Op: op, Path: folder, Err: fs.ErrInvalid}
	}
	return ctx.Err()
}

// Object is Folder for an object, which cannot be the top folder.
func Object(ctx context.Context, op, name string) error {
	if name == "." {
		return &fs.PathError{Op: op, Path: name, Err: fs.ErrInvalid}
	}
	return Folder(ctx, op, name)
}

// Fill has write write to w until ctx ends. It fails once ctx has ended even
// if write ignores the errors that it gets, as the object may be cut short.
func Fill(ctx context.Context, w io.Writer, write func(io.Writer) error) error {
	if err := write(contextWriter{ctx, w}); err != nil {
		return err
	}
	return ctx.Err()
}

type contextWriter struct {
	ctx context.Context
	w   io.Writer
}

func (w contextWriter) Write(p []byte) (int, error) {
	if err := w.ctx.Err(); err != nil {
		return 0, err
	}
	return w.w.Write(p)
}
