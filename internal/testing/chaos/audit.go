package chaos

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/internal/checkpoint/store"
	"github.com/weir/weir/storage"
)

// Durable returns the newest checkpoint whose transactions may be committed now.
func (t *Trial) Durable() (checkpoint.ID, error) {
	t.mu.Lock()
	folder := t.folder
	t.mu.Unlock()
	return folder.durable()
}

// audit checks that the folder of a finished job holds its checkpoints and nothing
// else, and returns the last.
func audit(s storage.Storage, retain int) (last *snapshot.Metadata, err error) {
	ctx := context.Background()
	checkpoints := store.New(s, checkpoint.Config{}, "")
	ids, err := checkpointsIn(s)
	if err != nil || len(ids) == 0 {
		return nil, errors.Join(errors.New("the job has left no checkpoint"), err)
	}
	var needed []string
	for _, id := range ids {
		last, err = checkpoints.Read(ctx, id)
		if err != nil {
			return nil, err
		}
		needed = append(needed, snapshot.MetadataPath(id))
		needed = append(needed, objectsOf(last)...)
	}
	// The checkpoint from before a migration is kept besides.
	if others := slices.DeleteFunc(slices.Clone(ids), func(id checkpoint.ID) bool { return id == last.Keep }); len(others) > retain {
		return nil, fmt.Errorf("the job has left the checkpoints %v, and should retain %d", ids, retain)
	}
	if !last.Terminal {
		return nil, fmt.Errorf("the job has finished, but its last durable checkpoint, %v, does not say so", last.ID)
	}
	found, err := listAll(s)
	if err != nil {
		return nil, err
	}
	receipt := slices.IndexFunc(found, func(name string) bool { return strings.HasPrefix(name, snapshot.ReceiptPath(last.ID, "")) })
	if receipt < 0 {
		return nil, fmt.Errorf("the last checkpoint, %v, has no receipt", last.ID)
	}
	needed = append(needed, snapshot.EpochPath(last.ID), found[receipt])
	if missing := without(needed, found); len(missing) > 0 {
		return nil, fmt.Errorf("retained checkpoints lack the files %v", missing)
	}
	if spare := without(found, needed); len(spare) > 0 {
		return nil, fmt.Errorf("no checkpoint needs the files %v", spare)
	}
	return last, nil
}

// objectsOf names the files of a checkpoint that are not inside its metadata.
func objectsOf(m *snapshot.Metadata) (names []string) {
	for f := range m.Files() {
		if !f.Inline {
			names = append(names, f.Path)
		}
	}
	return names
}

func without(names, others []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(others, name) })
}
