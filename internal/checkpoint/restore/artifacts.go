package restore

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/weir/weir/internal/checkpoint/archive"
	"github.com/weir/weir/internal/checkpoint/blob"
	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/restart"
)

// artifacts returns the artifacts of the first checkpoint. A job that resumes keeps the bytes that
// its state was computed with. It takes the files as they are now when it starts from nothing, or
// is restored from a path.
func (s Start) artifacts(ctx context.Context, c choice, w *archive.Writer) (artifacts []snapshot.Artifact, err error) {
	var held []snapshot.Artifact
	if !c.foreign {
		held = c.Artifacts
	}
	if s.Job == nil {
		return held, nil
	}
	stored := map[string]snapshot.File{}
	for _, a := range held {
		for _, f := range a.Files {
			stored[f.Blob.Name] = f.Blob
		}
	}
	for _, wanted := range s.Job.Artifacts {
		i := slices.IndexFunc(held, func(a snapshot.Artifact) bool { return a.Name == wanted.Name })
		if i >= 0 && s.Restart {
			artifacts = append(artifacts, held[i])
			continue
		}
		a, err := blob.Scan(ctx, wanted.Name, wanted.Path)
		if i >= 0 && !c.upgrade && !c.Origin.IsZero() {
			if err != nil || !blob.Same(a, held[i]) {
				s.Logger.Warn("an artifact has changed or is gone, and the job keeps the one it had; restore a savepoint to replace it",
					"artifact", wanted.Name, "path", wanted.Path)
			}
			// Only a dry run verifies the stored files here. A real start leaves that to its
			// workers.
			if _, dry := w.Storage.(discard); dry {
				if err := blob.Verify(ctx, c.Storage, held[i:i+1]); err != nil {
					return nil, err
				}
			}
			artifacts = append(artifacts, held[i])
			continue
		}
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) {
			err = restart.Permanent(err)
		} else if err == nil {
			err = blob.Put(ctx, a, wanted.Path, stored, w.Blob)
		}
		if err != nil {
			return nil, fmt.Errorf("artifact %q: %w", wanted.Name, err)
		}
		artifacts = append(artifacts, a)
	}
	return artifacts, nil
}
