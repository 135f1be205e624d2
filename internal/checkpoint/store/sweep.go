package store

import (
	"context"
	"errors"
	"slices"

	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/internal/checkpoint/snapshot"
)

// Sweep deletes what was written for checkpoints up to through, which have all
// ended, unless a retained one needs it. It works from listings, not from
// counts, so whatever a crash, a late upload or a failed delete leaves behind
// goes the next time.
func (s *Store) Sweep(ctx context.Context, through checkpoint.ID) error {
	if len(s.retained) == 0 || s.retained[0].ID.Epoch != s.epoch {
		return nil // The epoch has not yet recorded what it resumes.
	}
	claims, err := s.storage.List(ctx, snapshot.EpochFolder)
	if err != nil {
		return err
	}
	if err := s.fencedBy(claims); err != nil {
		return err
	}
	files, err := s.storage.List(ctx, snapshot.DataFolder)
	if err != nil {
		return err
	}
	// Older checkpoints are the way back, so they stay if the newest is not whole.
	if err := s.checkFiles(ctx, s.retained[0], files); err != nil {
		return err
	}
	keep := map[string]bool{snapshot.EpochPath(checkpoint.ID{Epoch: s.epoch}): true, s.receipt: true}
	for _, m := range slices.Concat(s.retained, s.doubtful) {
		keep[snapshot.MetadataPath(m.ID)] = true
		for f := range m.Files() {
			keep[f.Path] = true
		}
	}
	sweep := func(names []string) error {
		names = slices.DeleteFunc(names, func(name string) bool {
			id, ok := snapshot.WrittenFor(name)
			return !ok || id.Compare(through) > 0 || keep[name]
		})
		// A file that cannot be deleted must not keep the others from being deleted.
		errs := make([]error, len(names))
		err := snapshot.Each(ctx, snapshot.IsRemote(s.storage), len(names), func(ctx context.Context, i int) error {
			errs[i] = s.storage.Delete(ctx, names[i])
			return nil
		})
		return errors.Join(append(errs, err)...)
	}
	// Metadata goes first, so that every checkpoint that exists is whole.
	metadata, err := s.storage.List(ctx, snapshot.MetadataFolder)
	err = errors.Join(err, sweep(metadata))
	if err != nil {
		return err
	}
	if err := sweep(files); err != nil {
		return err
	}
	return sweep(claims)
}
