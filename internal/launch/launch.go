// Package launch is what package weir hands to package execution to run a job.
package launch

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"time"

	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/internal/archive"
	"github.com/weir/weir/internal/restore"
	"github.com/weir/weir/internal/worker"
	"github.com/weir/weir/restart"
	"github.com/weir/weir/storage"
)

// Spec is a valid job with all its defaults filled in, but for its folders.
type Spec struct {
	worker.Config
	// CheckpointDir is where Storage keeps its objects, if that is known.
	CheckpointDir string
	Checkpoints   checkpoint.Config
	Restore       restore.Settings
	SavepointDir  string
	Pinned        map[string]string
	Restart       restart.Strategy
	Grace         time.Duration
	Random        rand.Source
}

// Tools returns what reads the job's snapshots.
func (s *Spec) Tools() archive.Tools {
	return archive.Tools{Backends: s.Backends, Scratch: s.ScratchDir}
}

// Start returns what decides the job's next start.
func (s *Spec) Start(store *checkpoint.Store, lineage string) restore.Start {
	job := &restore.Job{Pinned: s.Pinned}
	for _, n := range s.Program.Nodes {
		job.Operators = append(job.Operators, n.Signature)
	}
	return restore.Start{
		Settings: s.Restore, Tools: s.Tools(), Store: store, Storage: s.Storage,
		Job: job, Name: s.Graph.Name, Lineage: lineage, Now: s.Clock.Now(), Logger: s.Logger,
		Bound: func(ctx context.Context) (context.Context, context.CancelFunc) {
			return s.Clock.WithTimeout(ctx, s.Checkpoints.Timeout)
		},
	}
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
