package savepoint

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"time"

	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/internal/checkpoint/restore"
	"github.com/weir/weir/internal/checkpoint/store"
	"github.com/weir/weir/savepoint/settings"
	"github.com/weir/weir/storage"
)

// RestoreSettings say what a job starts from: the Path of a savepoint or a retained checkpoint,
// whether to Rewind to it in spite of newer checkpoints, and whether to AllowNonRestoredState.
// They are the type of weir.Config.Restore, and [settings.Restore] has each field's rules.
type RestoreSettings = settings.Restore

// Install makes a savepoint the newest checkpoint in a job's checkpoint folder, so
// that the job's next plain start resumes it. It follows the rules of
// [RestoreSettings], and reports false if the folder already has checkpoints that
// descend from the savepoint, which the job will resume instead.
//
// A job that is running on a local folder refuses it; one on remote storage is fenced,
// unless the savepoint is refused.
func Install(ctx context.Context, path, checkpointDir string, rewind bool, schemes ...storage.Scheme) (installed bool, err error) {
	dir, err := storage.Open(checkpointDir, schemes...)
	if err != nil {
		return false, err
	}
	start := restore.Start{
		Restore: RestoreSettings{Path: path, Rewind: rewind},
		Tools:   tools(schemes...),
		Store:   store.New(dir, checkpoint.Config{}, rand.Text()),
		Storage: dir,
		Lineage: newName(),
		Now:     time.Now(),
		Logger:  slog.New(slog.DiscardHandler),
		Bound:   context.WithCancel,
	}
	if _, err := Open(ctx, path, schemes...); err != nil {
		return false, err
	}
	unlock := func() error { return nil }
	if remote, ok := dir.(storage.Remote); ok {
		err = remote.Check(ctx)
		if err == nil {
			err = start.Preview(ctx) // Begin would fence a running job before it refuses
		}
	} else {
		unlock, err = dir.(storage.Locker).Lock()
	}
	if err != nil {
		return false, err
	}
	defer func() { err = errors.Join(err, unlock()) }()
	first, _, err := start.Begin(ctx)
	return err == nil && first.Lineage == start.Lineage, err
}
