package chaos

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/internal/coordinator"
	"github.com/weir/weir/internal/snapshot"
	"github.com/weir/weir/storage"
)

// Durable returns the newest checkpoint that would outlast a power cut now.
func (t *Trial) Durable() (checkpoint.ID, error) {
	t.mu.Lock()
	current := t.current
	t.mu.Unlock()
	ids, err := coordinator.NewStore(current.afterPowerCut(0, nil).dir(), checkpoint.Config{}, "").Checkpoints(context.Background())
	if len(ids) == 0 {
		return checkpoint.ID{}, err
	}
	return ids[0], nil
}

// audit checks that the folder of a finished job holds its checkpoints and nothing
// else, and returns the last.
func audit(s storage.Storage, retain int) (last *snapshot.Metadata, err error) {
	ctx, store := context.Background(), coordinator.NewStore(s, checkpoint.Config{}, "")
	ids, err := store.Checkpoints(ctx)
	if err != nil || len(ids) == 0 || len(ids) > retain {
		return nil, errors.Join(fmt.Errorf("the job has left the checkpoints %v, and should retain %d", ids, retain), err)
	}
	needed := []string{snapshot.EpochPath(ids[0])}
	for _, id := range slices.Backward(ids) {
		if last, err = store.Read(ctx, id); err != nil {
			return nil, err
		}
		needed = append(needed, snapshot.MetadataPath(id))
		for f := range last.Files() {
			needed = append(needed, f.Path)
		}
	}
	if !last.Terminal {
		return nil, fmt.Errorf("the job has finished, but its last durable checkpoint, %v, does not say so", last.ID)
	}
	var found []string
	for _, folder := range []string{snapshot.EpochFolder, snapshot.MetadataFolder, snapshot.DataFolder} {
		names, err := s.List(ctx, folder)
		if err != nil {
			return nil, err
		}
		found = append(found, names...)
	}
	if missing := without(needed, found); len(missing) > 0 {
		return nil, fmt.Errorf("retained checkpoints lack the files %v", missing)
	}
	if spare := without(found, needed); len(spare) > 0 {
		return nil, fmt.Errorf("no checkpoint needs the files %v", spare)
	}
	return last, nil
}

func without(names, others []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(others, name) })
}
