package execution

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/internal/snapshot"
	"github.com/weir/weir/restart"
)

// begin claims an epoch and records its restore point as its first checkpoint.
// From then on no checkpoint of an earlier epoch can be resumed, however late it
// lands, so sinks may settle their transactions.
func (s *Scheduler) begin(ctx context.Context) (*snapshot.Metadata, error) {
	epoch, err := s.store.Claim(ctx)
	if err != nil {
		return nil, err
	}
	ids, err := s.store.Checkpoints(ctx)
	if err != nil {
		return nil, err
	}
	first, err := s.restorePoint(ctx, ids)
	if err != nil {
		return nil, err
	}
	var signatures []snapshot.Signature
	for _, n := range s.Program.Nodes {
		signatures = append(signatures, n.Signature)
	}
	if err := errors.Join(first.Check(signatures, s.Pinned), s.checkBackends(first)); err != nil {
		return nil, restart.Permanent(fmt.Errorf("cannot resume checkpoint %v in %s: %w\nundo the change, or start over with a new checkpoint folder",
			first.ID, s.Storage.Location("."), err))
	}
	first.ID, first.Job, first.Created = checkpoint.ID{Epoch: epoch}, s.Graph.Name, s.Clock.Now()
	return first, s.store.Begin(ctx, first, ids)
}

// restorePoint returns the checkpoint to resume, which is empty at a fresh start.
func (s *Scheduler) restorePoint(ctx context.Context, ids []checkpoint.ID) (*snapshot.Metadata, error) {
	var newest *snapshot.Metadata
	var err error
	if len(ids) > 0 {
		newest, err = s.store.Read(ctx, ids[0])
	}
	switch {
	case err != nil && (s.RewindTo.IsZero() || !errors.Is(err, snapshot.ErrDamaged)):
		return nil, s.suggestRewind(ctx, err, ids[0])
	case s.RewindTo.IsZero() && newest == nil:
		return &snapshot.Metadata{Lineage: s.newName()}, nil
	case s.RewindTo.IsZero(), newest != nil && newest.RewoundTo == s.RewindTo:
		return newest, nil // a rewind happens once, however often it is asked for
	case !slices.Contains(ids, s.RewindTo):
		return nil, restart.Permanent(fmt.Errorf("cannot rewind to checkpoint %v: %s holds %v", s.RewindTo, s.Storage.Location("."), ids))
	}
	m, err := s.store.Read(ctx, s.RewindTo)
	if err != nil {
		return nil, s.suggestRewind(ctx, err, s.RewindTo)
	}
	s.Logger.Warn("rewinding; output committed since this checkpoint will be repeated", "checkpoint", m.ID)
	m.Ancestors = slices.Insert(m.Ancestors, 0, m.Lineage)
	// The abandoned lineage may have branched off in its turn; its output stays.
	if newest != nil {
		for _, lineage := range slices.Concat([]string{newest.Lineage}, newest.Ancestors) {
			if !slices.Contains(m.Ancestors, lineage) {
				m.Ancestors = append(m.Ancestors, lineage)
			}
		}
	}
	m.Lineage, m.RewoundTo = s.newName(), m.ID
	return m, nil
}

// suggestRewind adds the way out to an error about damage to a checkpoint.
func (s *Scheduler) suggestRewind(ctx context.Context, err error, bad checkpoint.ID) error {
	if !errors.Is(err, snapshot.ErrDamaged) {
		return err
	}
	// The advice is worth having even if it cannot name a checkpoint.
	ids, _ := s.store.Checkpoints(ctx)
	var origin checkpoint.ID
	if m, readErr := s.store.Read(ctx, bad); readErr == nil {
		origin = m.Origin
	}
	for _, id := range ids {
		if m, readErr := s.store.Read(ctx, id); readErr == nil && id.Compare(bad) < 0 && (origin.IsZero() || m.Origin.Compare(origin) < 0) {
			return fmt.Errorf("%w\nto go back to an older checkpoint, and repeat the output since then, use --rewind-to %v (Config.RewindTo)", err, id)
		}
	}
	return fmt.Errorf("%w\nthere is no older checkpoint for --rewind-to (Config.RewindTo) to go back to", err)
}

func (s *Scheduler) checkBackends(m *snapshot.Metadata) error {
	for _, op := range m.Operators {
		for _, k := range op.Keyed {
			if len(k.Files) > 0 && s.BackendNamed(k.Backend) == nil {
				return fmt.Errorf("operator %q has files of the %q backend, which is not in Config.Backend or Config.RestoreBackends",
					op.Signature.Name, k.Backend)
			}
		}
	}
	return nil
}
