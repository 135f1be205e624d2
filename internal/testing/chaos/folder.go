package chaos

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"path"
	"slices"
	"strconv"
	"sync"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/internal/checkpoint/store"
	"github.com/weir/weir/storage"
)

// A folder is the checkpoint folder as it really is, for as long as one process runs.
//
// Few checkpoints are ever restored, so a missing file would seldom show. The folder
// therefore checks at each delete that every checkpoint stays whole.
type folder struct {
	objects storage.Storage // without faults
	disk    *memDisk        // nil for remote storage

	mu       sync.Mutex
	metadata map[string][]byte // all that was ever written, by name
	// These are out of the process's sight.
	lost       []string
	lostNewest string
	// rival is what another instance has resumed, if one has claimed the folder.
	rival *checkpoint.ID
	// restored is the first checkpoint of the latest epoch. floorsChecked says that the next has been compared with it.
	restored      *snapshot.Metadata
	floorsChecked bool
}

func newFolder(remote bool) *folder {
	f := &folder{objects: storage.Memory(), metadata: map[string][]byte{}}
	if !remote {
		f.disk = newMemDisk(vfs.NewCrashableMem())
		f.objects = f.disk.dir()
	}
	return f
}

// next returns the folder as the next process finds it, if a percentage of the unsynced
// data survives. What was lost has been put back by then.
func (f *folder) next(survives int, r *rand.Rand) *folder {
	next := &folder{objects: f.objects, disk: f.disk, metadata: f.metadata}
	if f.disk != nil && survives < 100 {
		next.disk = f.disk.afterPowerCut(survives, r)
		next.objects = next.disk.dir()
	}
	return next
}

// checkpointsIn lists the checkpoints that have metadata, oldest first.
func checkpointsIn(s storage.Storage) (ids []checkpoint.ID, err error) {
	names, err := s.List(context.Background(), snapshot.MetadataFolder)
	for _, name := range names {
		if id, ok := snapshot.WrittenFor(name); ok && name == snapshot.MetadataPath(id) {
			ids = append(ids, id)
		}
	}
	return ids, err
}

// newest returns the zero ID if there is no checkpoint.
func newest(s storage.Storage) (checkpoint.ID, error) {
	ids, err := checkpointsIn(s)
	if len(ids) == 0 {
		return checkpoint.ID{}, err
	}
	return ids[len(ids)-1], nil
}

// durable returns the newest checkpoint that would outlast a power cut now, or the one
// that a rival has resumed.
func (f *folder) durable() (checkpoint.ID, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case f.rival != nil:
		return *f.rival, nil
	case f.disk != nil:
		return newest(f.disk.afterPowerCut(0, nil).dir())
	default:
		return newest(f.objects)
	}
}

// fence does what another instance does first: it claims an epoch, and picks a checkpoint.
func (f *folder) fence() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if _, err := store.New(f.objects, checkpoint.Config{}, "rival").Claim(context.Background(), 0); err != nil {
		return err
	}
	id, err := newest(f.objects)
	f.rival = &id
	return err
}

// lose hides all objects, or else the newest metadata.
func (f *folder) lose(all bool) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !all {
		id, err := newest(f.objects)
		f.lostNewest = snapshot.MetadataPath(id)
		return err
	}
	names, err := listAll(f.objects)
	f.lost = names
	return err
}

func (f *folder) isLost(name string) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return name == f.lostNewest || slices.Contains(f.lost, name)
}

// noteMetadata is given each checkpoint's metadata as it is written.
func (f *folder) noteMetadata(name string, content []byte) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.metadata[name] = content
	f.lostNewest = "" // it comes back before the job, which cannot see it, sweeps its files
}

// checkDelete returns an error if a checkpoint needs the object, or if it is the newest
// metadata. Even if the write of that seemed to fail, another instance may be resuming it.
func (f *folder) checkDelete(name string) error {
	if path.Dir(name) == snapshot.EpochFolder {
		return nil
	}
	checkpoints, err := f.objects.List(context.Background(), snapshot.MetadataFolder)
	if id, ok := snapshot.WrittenFor(name); ok && name == snapshot.MetadataPath(id) {
		if len(checkpoints) > 0 && name == checkpoints[len(checkpoints)-1] {
			return fmt.Errorf("%s is deleted, although no checkpoint is newer", name)
		}
		return err
	}
	checkpoints = slices.DeleteFunc(checkpoints, f.isLost)
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, c := range checkpoints {
		// Parsing the JSON would take a twentieth of the suite's time.
		if bytes.Contains(f.metadata[c], []byte(strconv.Quote(name))) {
			return fmt.Errorf("%s is deleted, although %s needs it", name, c)
		}
	}
	return err
}

var subfolders = []string{snapshot.EpochFolder, snapshot.MetadataFolder, snapshot.DataFolder}

func listAll(s storage.Storage) (all []string, err error) {
	for _, folder := range subfolders {
		names, err := s.List(context.Background(), folder)
		if err != nil {
			return nil, err
		}
		all = append(all, names...)
	}
	return all, nil
}
