package launch

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gofrs/flock"

	"github.com/weir/weir/statebackend"
)

// A scratch folder outside the checkpoint folder has other jobs for neighbours.
// Its run holds a lock in it, which tells it from one that a crash has left.
const (
	scratchPrefix = "weir-scratch-"
	scratchLock   = "in-use"
)

// keptFolder has local copies of stored objects.
const keptFolder = "kept"

func noUnlock() error { return nil }

// makeScratch turns ScratchDir into a folder of this run's own, if it needs one.
func (s *Spec) makeScratch() (unlock func() error, err error) {
	switch {
	case s.ScratchDir == "" && s.CheckpointDir != "":
		// Under the lock, what a crashed run has left here is safe to delete.
		s.ScratchDir = filepath.Join(s.CheckpointDir, "weir-scratch")
		return noUnlock, os.RemoveAll(s.ScratchDir)
	case !slices.ContainsFunc(s.Backends, statebackend.Backend.OnDisk) && !s.Graph.Staged && len(s.Graph.Stream.Artifacts) == 0:
		s.ScratchDir = ""
		return noUnlock, nil
	}
	return s.makeLockedScratch()
}

// AcquireScratch is [Spec.Acquire] for a worker of a cluster, which only shares the storage.
func (s *Spec) AcquireScratch() (release func() error, err error) {
	unlock, err := s.makeLockedScratch()
	if err != nil {
		return nil, err
	}
	s.Storage = jobStorage{s.Storage, s.ScratchDir, s.Watchdog}
	return func() error { return errors.Join(unlock(), os.RemoveAll(s.ScratchDir)) }, nil
}

// Forget deletes the local copies of those stored objects whose base names are spent.
func (s *Spec) Forget(spent func(name string) bool) {
	dir := filepath.Join(s.ScratchDir, keptFolder)
	entries, _ := os.ReadDir(dir) // what stays goes with the scratch folder
	for _, e := range entries {
		if spent(e.Name()) {
			_ = os.Remove(filepath.Join(dir, e.Name()))
		}
	}
}

func (s *Spec) makeLockedScratch() (unlock func() error, err error) {
	parent := cmp.Or(s.ScratchDir, os.TempDir())
	if err := os.MkdirAll(parent, 0o700); err != nil {
		return nil, err
	}
	removeAbandoned(parent)
	for {
		s.ScratchDir, err = os.MkdirTemp(parent, scratchPrefix)
		if err != nil {
			return nil, err
		}
		lock := flock.New(filepath.Join(s.ScratchDir, scratchLock))
		if locked, err := lock.TryLock(); err != nil {
			return nil, errors.Join(err, os.RemoveAll(s.ScratchDir))
		} else if locked {
			return lock.Unlock, nil
		}
		// A neighbour got at the lock first, and is removing the folder.
	}
}

// removeAbandoned deletes the scratch folders of runs that have crashed. What
// it cannot delete is no reason not to run.
func removeAbandoned(parent string) {
	entries, _ := os.ReadDir(parent)
	for _, e := range entries {
		if !e.IsDir() || !strings.HasPrefix(e.Name(), scratchPrefix) {
			continue
		}
		dir := filepath.Join(parent, e.Name())
		// Without its lock file, a folder is either brand new or not ours.
		lock := flock.New(filepath.Join(dir, scratchLock), flock.SetFlag(os.O_RDWR))
		if locked, _ := lock.TryLock(); locked {
			_ = os.RemoveAll(dir)
			_ = lock.Unlock()
		}
	}
}
