package remote

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"sync"

	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/internal/checkpoint/store"
	"github.com/weir/weir/internal/execution/launch"
	"github.com/weir/weir/internal/task/message"
	"github.com/weir/weir/restart"
)

var errNotShared = errors.New("this worker does not see what its leader stores; all processes must share that folder")

// errSuperseded says that a newer epoch has deleted the checkpoint. It is an outage, because
// the leader deploys again, or finds that it has been fenced.
var errSuperseded = restart.Outage(errors.New("a later one has taken its place"))

// stored is a worker's view of the checkpoint storage.
type stored struct {
	spec *launch.Spec

	reading sync.Mutex
	first   *snapshot.Metadata // first is the first checkpoint of the epoch last asked for.

	mu sync.Mutex
	// named has the files that the worker's tasks have put into each recent checkpoint.
	named map[snapshot.ID]map[string]bool
}

// fetch reads the first checkpoint of an epoch, once for all tasks. That also proves that
// what they write will be where the leader looks for it.
func (s *stored) fetch(ctx context.Context, named *snapshot.Metadata) (*snapshot.Metadata, error) {
	s.reading.Lock()
	defer s.reading.Unlock()
	if s.first != nil && s.first.ID == named.ID {
		return s.first, nil
	}
	folder := store.New(s.spec.Storage, s.spec.Checkpoints, "")
	m, err := folder.Read(ctx, named.ID)
	if errors.Is(err, snapshot.ErrMissing) || err == nil && m.Lineage != named.Lineage {
		return nil, fmt.Errorf("checkpoint %v is not in %s: %w", named.ID, s.spec.Storage.Location("."), whyAbsent(ctx, folder, named))
	} else if err != nil {
		return nil, err
	}
	s.first = m.Committed() // Only the leader needs the pending transactions.
	return s.first, nil
}

// whyAbsent finds out whether a later leader has deleted a checkpoint, or it was never in this storage.
func whyAbsent(ctx context.Context, folder *store.Store, named *snapshot.Metadata) error {
	ids, err := folder.Checkpoints(ctx)
	if err != nil && !errors.Is(err, snapshot.ErrDamaged) {
		return err
	}
	if len(ids) == 0 || ids[0].Compare(named.ID) <= 0 {
		return errNotShared
	}
	newest, err := folder.Read(ctx, ids[0])
	switch {
	case errors.Is(err, snapshot.ErrMissing): // The later leader has meanwhile deleted this one too.
		return errSuperseded
	case err != nil:
		return err
	case newest.Lineage == named.Lineage || slices.Contains(newest.Ancestors, named.Lineage):
		return errSuperseded
	}
	return errNotShared
}

// reset is called when new tasks are deployed, since the files that they need are not in named.
func (s *stored) reset() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.named = map[snapshot.ID]map[string]bool{}
}

// acknowledged deletes the local copies of files that no restart will ask for. In a single
// process a copy is deleted with the stored file, but in a cluster only the leader deletes those.
func (s *stored) acknowledged(ack message.Ack) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.named[ack.ID] == nil {
		s.named[ack.ID] = map[string]bool{}
	}
	for _, part := range ack.Parts {
		if part.Keyed != nil {
			for _, f := range part.Keyed.Files {
				s.named[ack.ID][path.Base(f.Path)] = true
			}
		}
	}
	if needed := s.named[ack.Completed]; needed != nil && s.spec.Backend.OnDisk() {
		s.spec.Forget(func(name string) bool {
			id, _ := snapshot.WrittenFor(name)
			return id.Compare(ack.Completed) <= 0 && !needed[name]
		})
	}
	maps.DeleteFunc(s.named, func(id snapshot.ID, _ map[string]bool) bool { return id.Compare(ack.Completed) <= 0 })
}
