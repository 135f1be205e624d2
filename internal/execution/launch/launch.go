// Package launch is what package weir hands to the scheduler to run a job.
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
	"github.com/weir/weir/graph"
	"github.com/weir/weir/internal/base/safe"
	"github.com/weir/weir/internal/checkpoint/archive"
	"github.com/weir/weir/internal/checkpoint/restore"
	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/internal/checkpoint/store"
	"github.com/weir/weir/internal/codec"
	"github.com/weir/weir/internal/task/operator"
	"github.com/weir/weir/internal/task/worker"
	"github.com/weir/weir/restart"
	"github.com/weir/weir/savepoint/settings"
	"github.com/weir/weir/storage"
)

// Spec is a valid job with all its defaults filled in, but for its folders.
type Spec struct {
	worker.Config
	Graph *graph.JobGraph
	// Workers may be empty: one then has as many slots as the graph needs.
	Workers     []graph.Worker
	SlotTimeout time.Duration
	// CheckpointDir is where Storage keeps its objects, if that is a local folder.
	CheckpointDir string
	Checkpoints   checkpoint.Config
	Restore       settings.Restore
	SavepointDir  string
	Schemes       []storage.Scheme
	Pinned        map[string]string
	Restart       restart.Strategy // nil for the default
	Standby       bool
	Grace         time.Duration
	Random        rand.Source
	Distribution
	// Plan returns the graph at another parallelism, and Ceiling is the one that the user
	// has set, if any.
	Plan    func(parallelism int) (*graph.JobGraph, error)
	Ceiling int
}

// Tools returns what reads the job's snapshots.
func (s *Spec) Tools() archive.Tools {
	return archive.Tools{Backends: s.Backends, Scratch: s.ScratchDir, Schemes: s.Schemes}
}

// Start returns what decides the job's next start.
func (s *Spec) Start(folder *store.Store, lineage string) restore.Start {
	job := &restore.Job{Pinned: s.Pinned, Artifacts: s.Graph.Stream.Artifacts, Input: s.input}
	for _, n := range s.Program.Nodes {
		job.Operators = append(job.Operators, n.Signature)
	}
	return restore.Start{
		Restore: s.Restore, Tools: s.Tools(), Store: folder, Storage: s.Storage,
		Job: job, Name: s.Graph.Name, Lineage: lineage, Now: s.Clock.Now(), Logger: s.Logger,
		Bound: func(ctx context.Context) (context.Context, context.CancelFunc) {
			return safe.WithTimeout(ctx, s.Clock, s.Checkpoints.Timeout)
		},
	}
}

// input implements [restore.Job.Input].
func (s *Spec) input(name string, stored snapshot.Edge, keyed bool) (*codec.Plan, error) {
	g := s.Graph.Stream
	refusal := errors.New("that edge is no longer in the job")
	for id, e := range g.Edges {
		if g.Nodes[e.To].Name != name || !stored.Same(operator.DescribeEdge(g, graph.EdgeID(id))) {
			continue
		}
		if p := e.Partitioner; keyed != (p == graph.Hash) || !operator.SupportsUnaligned(e) && p != graph.Forward && p != graph.Rescale {
			refusal = fmt.Errorf("that edge is now partitioned by %v", p)
			continue // a union may join the two once more
		}
		records, err := s.Program.Codec(graph.EdgeID(id))
		if err != nil {
			return nil, err
		}
		return records.Plan, nil
	}
	return nil, refusal
}

// CheckStorage finds out whether remote storage is fit for the job. Once the job runs,
// wrong credentials or a missing bucket would pass for an outage.
func (s *Spec) CheckStorage(ctx context.Context) error {
	if remote, ok := s.Storage.(storage.Remote); ok {
		return remote.Check(ctx)
	}
	return nil
}

// Disconnect closes the connections that the job's remote storage has left open.
func (s *Spec) Disconnect() error {
	for _, scheme := range s.Schemes {
		if s, ok := scheme.(interface{ CloseIdleConnections() }); ok {
			s.CloseIdleConnections()
		}
	}
	return nil
}

// Acquire locks the storage and makes the job's scratch folder. It replaces a
// nil Storage by one that lasts until release.
func (s *Spec) Acquire() (release func() error, err error) {
	unlock := noUnlock
	if locker, ok := s.Storage.(storage.Locker); ok {
		unlock, err = locker.Lock()
		if errors.Is(err, storage.ErrLocked) {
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
	s.Storage = jobStorage{s.Storage, s.ScratchDir, s.Watchdog}
	return func() error { return errors.Join(unlockScratch(), os.RemoveAll(s.ScratchDir), unlock()) }, nil
}
