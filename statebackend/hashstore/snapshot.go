package hashstore

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/weir/weir/statebackend"
)

// A snapshot is a manifest, and a reference to each segment that it names.
type snapshot struct {
	store    *store
	manifest manifest
	segments []*segment
	// dir is the folder for the manifest's file.
	dir string
}

func (s *store) Snapshot() (statebackend.Snapshot, error) {
	// While this is held, no run can appear in a segment that is not sealed.
	s.appending.Lock()
	defer s.appending.Unlock()
	if err := s.fail(s.sealOpen()); err != nil {
		return nil, err
	}
	s.snapshots++
	snap := &snapshot{store: s, dir: filepath.Join(s.dir, fmt.Sprint("snapshot-", s.snapshots))}
	numbers := map[*segment]uint32{}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range s.partitions.Values() {
		for _, r := range p.runs {
			g := r.segment
			if _, ok := numbers[g]; !ok {
				numbers[g] = uint32(len(snap.segments))
				g.refs++
				snap.segments = append(snap.segments, g)
				snap.manifest.segments = append(snap.manifest.segments, segmentRecord{g.id, g.size, g.share})
			}
			snap.manifest.runs = append(snap.manifest.runs, runRecord{p.id, p.hashed, numbers[g], r.layout})
		}
	}
	return snap, nil
}

func (s *snapshot) Save(to statebackend.Saver) error {
	for _, g := range s.segments {
		// No store could start from a checkpoint in which a file has another size than the manifest says.
		if g.origin == nil {
			if err := g.checkSize(); err != nil {
				return s.store.fail(err)
			}
		}
		// A segment that is fetched by ranges lies under another name. The checkpoint that it came from
		// has it, and so has each one since, so the saver does not look for it.
		if err := to.File(filepath.Join(s.store.dir, g.id.name()), true); err != nil {
			return err
		}
	}
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return err
	}
	path := filepath.Join(s.dir, manifestName)
	if err := s.store.writeFile(path, os.O_CREATE, s.manifest.encode(), 0); err != nil {
		return err
	}
	return to.File(path, false)
}

func (s *snapshot) Close() error {
	segments := s.segments
	s.segments = nil
	return errors.Join(s.store.release(segments...), os.RemoveAll(s.dir))
}

// writeFile writes into a file that is not kept open.
func (b backend) writeFile(path string, flag int, p []byte, offset int64) error {
	f, err := os.OpenFile(path, os.O_WRONLY|flag, 0o666)
	if err != nil {
		return err
	}
	_, err = b.writeAt(f, p, offset)
	return errors.Join(err, f.Close())
}
