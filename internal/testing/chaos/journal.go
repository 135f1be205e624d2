package chaos

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/statebackend"
	"github.com/weir/weir/statebackend/memory"
)

// journal is a backend that counts as on disk, and opens in microseconds. It keeps its
// contents in memory. Each snapshot adds a shared file with the writes since the last
// one, and now and then one file replaces all, as after a compaction. A manifest,
// which is not shared, lists them. Like Pebble, two stores that start from one checkpoint
// give the same names to different files. It has one snapshot at a time.
type journal struct{}

// maxSegments is the number of files at which they are replaced.
const maxSegments = 4

func (journal) Name() string { return string(Journal) }
func (journal) OnDisk() bool { return true }

func (journal) Open(o statebackend.Options) (statebackend.Store, error) {
	contents, err := memory.New().Open(o)
	if err != nil {
		return nil, err
	}
	manifest, err := os.ReadFile(filepath.Join(o.Dir, manifestName))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	s := &journalStore{Store: contents, dir: o.Dir}
	for _, name := range strings.Fields(string(manifest)) {
		if err := s.replay(name); err != nil {
			return nil, err
		}
	}
	return s, nil
}

const (
	manifestName = "manifest"
	segmentName  = "%06d.segment"
)

type journalStore struct {
	statebackend.Store
	dir      string
	segments []string // the names of those that count, oldest first
	number   int      // of the newest
	unsaved  []statebackend.Entry
}

func (s *journalStore) replay(name string) error {
	if _, err := fmt.Sscanf(name, segmentName, &s.number); err != nil {
		return err
	}
	content, err := os.ReadFile(filepath.Join(s.dir, name))
	if err != nil {
		return err
	}
	s.segments = append(s.segments, name)
	return snapshot.ReadEntries(bytes.NewReader(content), func(e statebackend.Entry) error {
		return s.Store.Write([]statebackend.Entry{e})
	})
}

func (s *journalStore) GetAll(keys [][]byte, yield func(i int, value []byte, ok bool)) error {
	for i, key := range keys {
		value, ok, err := s.Get(nil, key)
		if err != nil {
			return err
		}
		yield(i, value, ok)
	}
	return nil
}

func (s *journalStore) Write(entries []statebackend.Entry) error {
	for _, e := range entries {
		s.unsaved = append(s.unsaved, statebackend.Entry{Key: bytes.Clone(e.Key), Value: bytes.Clone(e.Value), Delete: e.Delete})
	}
	return s.Store.Write(entries)
}

func (s *journalStore) Snapshot() (statebackend.Snapshot, error) {
	if len(s.segments) == maxSegments {
		s.segments, s.unsaved = nil, nil
		// No key starts with 0xFF, since key groups stop at 0x7FFF.
		err := s.Scan(nil, []byte{0xFF}, func(key, value []byte) bool {
			s.unsaved = append(s.unsaved, statebackend.Entry{Key: key, Value: value}) // the memory backend never changes them
			return true
		})
		if err != nil {
			return nil, err
		}
	}
	if len(s.unsaved) > 0 {
		if err := s.addSegment(); err != nil {
			return nil, err
		}
	}
	// A checkpoint may link to the old manifest, so it must not be overwritten.
	manifest := filepath.Join(s.dir, manifestName)
	if err := os.RemoveAll(manifest); err != nil {
		return nil, err
	}
	if err := os.WriteFile(manifest, []byte(strings.Join(s.segments, "\n")), 0o600); err != nil {
		return nil, err
	}
	return journalSnapshot{s.dir, slices.Clone(s.segments)}, nil
}

func (s *journalStore) addSegment() error {
	var content bytes.Buffer
	w, err := snapshot.NewEntryWriter(&content)
	if err != nil {
		return err
	}
	for _, e := range s.unsaved {
		if err := w.Add(e); err != nil {
			return err
		}
	}
	if err := w.Flush(); err != nil {
		return err
	}
	s.number++
	name := fmt.Sprintf(segmentName, s.number)
	s.segments = append(s.segments, name)
	s.unsaved = nil
	return os.WriteFile(filepath.Join(s.dir, name), content.Bytes(), 0o600)
}

// The segments of a journalSnapshot stay until the store's folder is deleted.
type journalSnapshot struct {
	dir      string
	segments []string
}

func (s journalSnapshot) Save(to statebackend.Saver) error {
	for _, name := range s.segments {
		if err := to.File(filepath.Join(s.dir, name), true); err != nil {
			return err
		}
	}
	return to.File(filepath.Join(s.dir, manifestName), false)
}

func (journalSnapshot) Close() error { return nil }
