package checkpoint

import (
	"context"
	"errors"
	"slices"

	"github.com/weir/weir/internal/snapshot"
)

// Sweep deletes what was written for checkpoints up to through, which have all
// ended, unless a retained one needs it. It works from listings, not from
// counts, so whatever a crash, a late upload or a failed delete leaves behind
// goes the next time.
func (s *Store) Sweep(ctx context.Context, through ID) error {
	if len(s.retained) == 0 || s.retained[0].ID.Epoch != s.epoch {
		return nil // the epoch has not recorded what it resumes
	}
	if err := s.checkFence(ctx); err != nil {
		return err
	}
	keep := map[string]bool{snapshot.EpochPath(ID{Epoch: s.epoch}): true}
	for _, m := range slices.Concat(s.retained, s.doubtful) {
		keep[snapshot.MetadataPath(m.ID)] = true
		for f := range m.Files() {
			keep[f.Path] = true
		}
	}
	// Metadata goes first, so that every checkpoint that exists is whole.
	for _, folder := range []string{snapshot.MetadataFolder, snapshot.DataFolder, snapshot.EpochFolder} {
		names, err := s.storage.List(ctx, folder)
		for _, name := range names {
			if id, ok := snapshot.WrittenFor(name); ok && id.Compare(through) <= 0 && !keep[name] {
				err = errors.Join(err, s.storage.Delete(ctx, name))
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}
