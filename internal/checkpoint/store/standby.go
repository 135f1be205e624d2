package store

import (
	"context"
	"io"
	"slices"

	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/internal/checkpoint/snapshot"
)

// Release tells a standby that this instance has ended, if it has had an epoch.
func (s *Store) Release(ctx context.Context) error {
	if len(s.retained) == 0 {
		return nil
	}
	return s.storage.Create(ctx, snapshot.ReleasePath(checkpoint.ID{Epoch: s.epoch}), func(w io.Writer) error { return snapshot.WriteEpoch(w, s.owner) })
}

// Observe returns how far the owner of the storage has come, and whether there is
// one. It changes nothing.
func (s *Store) Observe(ctx context.Context) (progress checkpoint.ID, owned bool, err error) {
	claims, err := s.storage.List(ctx, snapshot.EpochFolder)
	progress.Epoch = highestEpoch(claims)
	if err != nil || progress.Epoch == 0 {
		return progress, false, err
	}
	ids, err := s.list(ctx)
	if err != nil {
		return progress, false, err
	}
	if len(ids) > 0 && ids[0].Compare(progress) > 0 {
		progress = ids[0]
	}
	return progress, !slices.Contains(claims, snapshot.ReleasePath(progress)), nil
}
