// Package folder is the checkpoint folder as the scheduler uses it: it is locked or waited for, and
// every call to its storage is guarded and bounded in time.
package folder

import (
	"context"
	"errors"
	"fmt"

	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/internal/base/safe"
	"github.com/weir/weir/internal/checkpoint/archive"
	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/internal/checkpoint/store"
	"github.com/weir/weir/internal/execution/failover"
	"github.com/weir/weir/internal/execution/guard"
	"github.com/weir/weir/internal/execution/launch"
	"github.com/weir/weir/internal/task/fault"
	"github.com/weir/weir/storage"
)

// A Folder is that of one job. Its methods block. The scheduler never has two of them under way
// that use the store, but a savepoint may be exported beside one.
type Folder struct {
	spec   *launch.Spec
	guard  *guard.Guard
	store  *store.Store
	unlock func() error
	// locked says that the storage has a lock, by which a standby sees that this instance has ended.
	locked bool
	// begun says that this instance has written a first checkpoint.
	begun bool
}

// Acquire takes the job's folders, and sets the spec's Storage and ScratchDir to them. owner tells
// this instance from all others.
func Acquire(spec *launch.Spec, g *guard.Guard, owner string) (*Folder, error) {
	_, locked := spec.Storage.(storage.Locker)
	unlock, err := guard.Value(g.StopContext(), g, launch.StorageName, spec.Acquire)
	if err != nil {
		return nil, err
	}
	return &Folder{spec: spec, guard: g, store: store.New(spec.Storage, spec.Checkpoints, owner), unlock: unlock, locked: locked}, nil
}

// Release leaves the folders to another instance.
func (f *Folder) Release() (err error) {
	if f.spec.Standby && !f.locked {
		ctx, cancel := safe.WithTimeout(context.Background(), f.guard.Clock, f.guard.Watchdog.Timeout)
		defer cancel()
		err = f.guard.Storage(ctx, func() error { return f.store.Release(ctx) })
	}
	return errors.Join(err, f.guard.CallBriefly(launch.StorageName, f.unlock))
}

// BeginEpoch claims an epoch, and returns its first checkpoint, which is the restore point. lineage
// names the one that begins, unless the job goes on in an earlier one.
func (f *Folder) BeginEpoch(ctx context.Context, lineage string) (*snapshot.Metadata, error) {
	if err := f.spec.Faults.Scheduler(ctx, fault.Begin); err != nil {
		return nil, err
	}
	start := f.spec.Start(f.store, lineage)
	start.Restart = f.begun
	if f.begun {
		// The job has its own copy by now, so no restart depends on what is at that path.
		start.Path = ""
		start.Rewind = false
	}
	first, err := guard.MoveState(ctx, f.guard, func(ctx context.Context) (*snapshot.Metadata, error) {
		first, _, err := start.Begin(ctx)
		return first, err
	})
	if err != nil {
		return nil, err
	}
	f.begun = true
	return first, nil
}

// Write completes a checkpoint, by writing its metadata.
func (f *Folder) Write(ctx context.Context, m *snapshot.Metadata) error {
	ctx, cancel := f.guard.Bound(ctx)
	defer cancel()
	err := fault.Between(ctx, f.spec.Faults, fault.Write, fault.Written, func() error {
		return f.guard.Storage(ctx, func() error { return f.store.Write(ctx, m) })
	})
	if err == nil {
		f.store.Retain()
	}
	return err
}

// Sweep deletes the files of checkpoints up to through that are no longer needed. It returns only
// errors that end the job, and logs the others, since those files can wait for the next sweep.
func (f *Folder) Sweep(ctx context.Context, through checkpoint.ID) error {
	ctx, cancel := f.guard.Bound(ctx)
	defer cancel()
	err := f.spec.Faults.Scheduler(ctx, fault.Sweep)
	if err == nil {
		err = f.guard.Storage(ctx, func() error { return f.store.Sweep(ctx, through) })
	}
	if failover.IsPermanent(err) {
		return err
	}
	if err != nil && ctx.Err() == nil {
		f.spec.Logger.Warn("could not remove old checkpoint files", "error", err)
	}
	return nil
}

// Export copies a complete checkpoint into a new savepoint, and returns its path. n tells several
// savepoints of one checkpoint apart.
func (f *Folder) Export(ctx context.Context, m *snapshot.Metadata, n int) (path string, err error) {
	identity := fmt.Sprintf("%s-%s-%v-%d", m.Created.UTC().Format("20060102-150405"), m.Lineage, m.ID, n)
	target, err := archive.SavepointIn(f.spec.SavepointDir, identity)
	if err != nil {
		return "", err
	}
	return guard.MoveState(ctx, f.guard, func(ctx context.Context) (string, error) {
		err := f.spec.Tools().Export(ctx, archive.Snapshot{Metadata: m, Storage: f.spec.Storage}, target, identity)
		if err != nil {
			return "", err
		}
		return target, nil
	})
}

// CheckFence returns an error if another instance has taken over, or the job cannot go on for
// another reason. Storage that is merely away is none.
func (f *Folder) CheckFence(ctx context.Context) error {
	err := f.guard.Storage(ctx, func() error { return f.store.CheckFence(ctx) })
	if failover.IsPermanent(err) {
		return err
	}
	return nil
}

// Explain adds the way out to an error about damage to a checkpoint that the job has resumed or
// written. It returns any other error as it is.
func (f *Folder) Explain(ctx context.Context, cause error) error {
	if !errors.Is(cause, snapshot.ErrDamaged) || !f.begun || f.guard.LeftBehind() != nil {
		return cause
	}
	start, damaged := f.spec.Start(f.store, ""), f.store.Newest()
	_, err := guard.MoveState(ctx, f.guard, func(ctx context.Context) (struct{}, error) {
		return struct{}{}, start.SuggestOlder(ctx, cause, damaged)
	})
	return err
}
