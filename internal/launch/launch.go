// Package launch is what package weir hands to package execution to run a job.
package launch

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/internal/worker"
	"github.com/weir/weir/restart"
	"github.com/weir/weir/statebackend"
	"github.com/weir/weir/storage"
)

// Spec is a valid job with all its defaults filled in, but for its folders.
type Spec struct {
	worker.Config
	// CheckpointDir is where Storage keeps its objects, if that is known.
	CheckpointDir string
	Checkpoints   checkpoint.Config
	RewindTo      checkpoint.ID
	Pinned        map[string]string
	Restart       restart.Strategy
	Grace         time.Duration
	Random        rand.Source
}

// BackendNamed returns the backend that can open files of that name, or nil.
func (s *Spec) BackendNamed(name string) statebackend.Backend {
	for _, b := range s.Backends {
		if b.Name() == name && b.OnDisk() {
			return b
		}
	}
	return nil
}

// Acquire locks the storage and makes the job's scratch folder. It replaces a
// nil Storage by one that lasts until release.
func (s *Spec) Acquire() (release func() error, err error) {
	unlock := func() error { return nil }
	if locker, ok := s.Storage.(storage.Locker); ok {
		if unlock, err = locker.Lock(); errors.Is(err, storage.ErrLocked) {
			return nil, fmt.Errorf("another instance of the job is running on %s: %w", s.Storage.Location("."), err)
		} else if err != nil {
			return nil, err
		}
	}
	if err := s.makeScratch(); err != nil {
		return nil, errors.Join(err, unlock())
	}
	switch {
	case s.Storage != nil:
	case s.Backend.OnDisk():
		s.Storage = storage.Dir(filepath.Join(s.ScratchDir, "checkpoints"))
	default:
		s.Storage = storage.Memory()
	}
	return func() error { return errors.Join(os.RemoveAll(s.ScratchDir), unlock()) }, nil
}

// makeScratch turns ScratchDir into a folder of this run's own, if it needs one.
func (s *Spec) makeScratch() (err error) {
	switch {
	case s.ScratchDir == "" && s.CheckpointDir != "":
		// Under the lock, what a crashed run has left here is safe to delete.
		s.ScratchDir = filepath.Join(s.CheckpointDir, "weir-scratch")
		return os.RemoveAll(s.ScratchDir)
	case !slices.ContainsFunc(s.Backends, statebackend.Backend.OnDisk):
		s.ScratchDir = ""
		return nil
	case s.ScratchDir != "":
		if err := os.MkdirAll(s.ScratchDir, 0o700); err != nil {
			return err
		}
	}
	s.ScratchDir, err = os.MkdirTemp(s.ScratchDir, "weir-scratch-")
	return err
}
