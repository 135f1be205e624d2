package hashstore

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math"
	"os"
	"path/filepath"

	"github.com/weir/weir/statebackend"
)

// loadFolder starts the store from the snapshot in its folder, if there is one.
func (s *store) loadFolder() error {
	path := filepath.Join(s.dir, manifestName)
	stored, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return expectEmpty(s.dir)
	}
	if err != nil {
		return err
	}
	if err := s.inherit(map[segmentID]*segment{}, stored, 0, math.MaxInt); err != nil {
		return newDamage(path, nil, err)
	}
	for g := range s.segments {
		if err := g.loadWhole(); err != nil {
			return err
		}
	}
	return nil
}

func expectEmpty(dir string) error {
	files, err := os.ReadDir(dir)
	if err == nil && len(files) > 0 {
		return fmt.Errorf("%s has files, but no %s", dir, manifestName)
	}
	return err
}

// adopt starts the store from its part of several snapshots. It reads only their manifests.
func (s *store) adopt(from statebackend.Inheritance) error {
	known := map[segmentID]*segment{}
	origins := map[string]statebackend.File{}
	for _, files := range from.Snapshots {
		file, ok := files[manifestName]
		if !ok {
			return fmt.Errorf("a snapshot has no %s", manifestName)
		}
		stored := make([]byte, file.Size())
		if err := file.ReadAt(s.ctx, stored, 0); err != nil {
			return err
		}
		if err := s.inherit(known, stored, from.Start, from.End); err != nil {
			return newDamage(manifestName, file, err)
		}
		maps.Copy(origins, files)
	}
	var remote []*segment
	for _, g := range known {
		g.origin = origins[g.id.name()]
		if g.origin == nil || g.origin.Size() != g.size {
			return fmt.Errorf("a snapshot lacks the %s that its %s names", g.id.name(), manifestName)
		}
		err := g.origin.Link(s.ctx, g.path)
		if errors.Is(err, errors.ErrUnsupported) {
			remote = append(remote, g)
			err = g.beginDownload()
		} else if err == nil {
			err = g.loadWhole()
		}
		if err != nil {
			return err
		}
	}
	s.downloadAll(remote)
	return nil
}

// inherit adds a manifest's runs of the key groups from start up to end. known has the segments that
// other manifests have brought; they overlap after a rescale.
func (s *store) inherit(known map[segmentID]*segment, stored []byte, start, end int) error {
	m, err := parseManifest(stored)
	if err != nil {
		return err
	}
	live := make([]int64, len(m.segments))
	for _, record := range m.runs {
		live[record.Segment] += record.Layout.DataSize + record.Layout.IndexSize
	}
	for _, record := range m.runs {
		if group := groupOf(record.Partition); group < start || group >= end {
			continue
		}
		of := m.segments[record.Segment]
		g := known[of.ID]
		if g == nil {
			g = s.newSegment(of.ID)
			g.size = of.Size
			g.sealed = true
			known[of.ID] = g
			s.segments[g] = true
		}
		r := &run{layout: record.Layout, partition: s.partition(record.Partition, record.Hashed), segment: g}
		if g.size != of.Size || r.partition.hashed != record.Hashed {
			return errMalformed
		}
		s.add(r)
		// The segment's garbage is dealt out with its runs.
		g.share += int64(float64(r.size()) * max(1, float64(of.Share)/float64(live[record.Segment])))
	}
	return nil
}
