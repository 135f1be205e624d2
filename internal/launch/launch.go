// Package launch is what package weir hands to package execution to run a job.
package launch

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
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
	unlock := noUnlock
	if locker, ok := s.Storage.(storage.Locker); ok {
		if unlock, err = locker.Lock(); errors.Is(err, storage.ErrLocked) {
			return nil, fmt.Errorf("another instance of the job is running on %s: %w", s.Storage.Location("."), err)
		} else if err != nil {
			return nil, err
		}
	}
	unlockScratch, err := s.makeScratch()
	if err != nil {
		return nil, errors.Join(err, unlock())
	}
	switch {
	case s.Storage != nil:
	case s.Backend.OnDisk():
		s.Storage = storage.Dir(filepath.Join(s.ScratchDir, "checkpoints"))
	default:
		s.Storage = storage.Memory()
	}
	return func() error { return errors.Join(unlockScratch(), os.RemoveAll(s.ScratchDir), unlock()) }, nil
}
