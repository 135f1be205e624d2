package backendtest

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/weir/weir/statebackend"
)

// memory is small, so that a store on disk has to use the disk.
const memory = 256 << 10

// A store is the store under test, and a map that it must agree with.
type store struct {
	statebackend.Store
	t       *testing.T
	backend statebackend.Backend
	model   map[string]string
	hashed  []bool
	// inherited are the shared files that an adopting store may name without having them.
	inherited map[string]file
}

// prepare returns a store that is yet to be opened, and the options for that.
func prepare(t *testing.T, backend statebackend.Backend, hashed []bool) (*store, statebackend.Options) {
	opts := statebackend.Options{Memory: memory, Hashed: hashed, Logger: slog.New(slog.DiscardHandler)}
	if backend.OnDisk() {
		opts.Dir = t.TempDir()
	}
	return &store{t: t, backend: backend, model: map[string]string{}, hashed: hashed}, opts
}

// open opens a store as the engine does when it resumes a checkpoint. The
// store, and all its snapshots, are closed when the test ends.
func open(t *testing.T, backend statebackend.Backend, from saved) *store {
	t.Helper()
	s, opts := prepare(t, backend, from.hashed)
	maps.Copy(s.model, from.model)
	if !backend.OnDisk() && len(from.files) > 0 {
		t.Fatal("a backend that is not on disk has saved files")
	}
	for name, f := range from.files {
		s.must(os.WriteFile(filepath.Join(opts.Dir, name), f.content, 0o600))
	}
	var err error
	s.Store, err = backend.Open(opts)
	s.must(err)
	t.Cleanup(func() { s.must(s.Close()) })
	if len(from.entries) > 0 {
		s.must(s.Write(from.entries))
	}
	return s
}

func (s *store) reopen(from saved) *store {
	s.t.Helper()
	return open(s.t, s.backend, from)
}

func (s *store) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func set(key, value string) statebackend.Entry {
	return statebackend.Entry{Key: []byte(key), Value: []byte(value)}
}

func del(key string) statebackend.Entry { return statebackend.Entry{Key: []byte(key), Delete: true} }

func (s *store) write(entries ...statebackend.Entry) {
	s.t.Helper()
	for _, e := range entries {
		s.model[string(e.Key)] = string(e.Value)
		if e.Delete {
			delete(s.model, string(e.Key))
		}
	}
	s.must(s.Write(entries))
}

func (s *store) checkGet(keys ...string) {
	s.t.Helper()
	for _, key := range keys {
		got, ok, err := s.Get(nil, []byte(key))
		s.must(err)
		if want, exists := s.model[key]; ok != exists || ok && string(got) != want {
			s.t.Fatalf("Get(%q) gave %.40q, %t; want %.40q, %t", key, got, ok, want, exists)
		}
	}
	if reader, ok := s.Store.(statebackend.BatchReader); ok {
		s.checkGetAll(reader, slices.Compact(slices.Sorted(slices.Values(keys))))
	}
	if reader, ok := s.Store.(statebackend.UnorderedStore); ok {
		s.checkGetAll(reader, slices.Concat(keys, keys))
	}
}

func (s *store) checkGetAll(reader statebackend.BatchReader, keys []string) {
	s.t.Helper()
	raw, next := make([][]byte, len(keys)), 0
	for i, key := range keys {
		raw[i] = []byte(key)
	}
	s.must(reader.GetAll(raw, func(i int, got []byte, ok bool) {
		if want, exists := s.model[keys[next]]; i != next || ok != exists || ok && string(got) != want {
			s.t.Errorf("GetAll gave %.40q, %t for key %d; want %.40q, %t for key %d, %q", got, ok, i, want, exists, next, keys[next])
		}
		next++
	}))
	if next != len(keys) {
		s.t.Fatalf("GetAll answered %d of %d keys", next, len(keys))
	}
}

func (s *store) checkScan(lo, hi string, limit int) {
	s.t.Helper()
	var got, want []string
	for _, key := range slices.Sorted(maps.Keys(s.model)) {
		if lo <= key && key < hi && len(want) < limit {
			want = append(want, key)
		}
	}
	s.must(s.Scan([]byte(lo), []byte(hi), func(key, value []byte) bool {
		if want, ok := s.model[string(key)]; ok && string(value) != want {
			s.t.Errorf("Scan gave %.40q for %q; want %.40q", value, key, want)
		}
		got = append(got, string(key))
		return len(got) < limit
	}))
	if !slices.Equal(got, want) {
		s.t.Fatalf("Scan(%q, %q) for up to %d keys gave %q; want %q", lo, hi, limit, got, want)
	}
}

// check compares all contents.
func (s *store) check() {
	s.t.Helper()
	s.checkScan("\x00", "\xff\xff", len(s.model)+1)
	s.checkGet(slices.Collect(maps.Keys(s.model))...)
}

func (s *store) snapshot() statebackend.Snapshot {
	s.t.Helper()
	snapshot, err := s.Snapshot()
	s.must(err)
	s.t.Cleanup(func() { s.must(snapshot.Close()) })
	return snapshot
}

func (s *store) save() saved {
	s.t.Helper()
	snapshot, err := s.Snapshot()
	s.must(err)
	contents := saved{model: maps.Clone(s.model), hashed: s.hashed, inherited: s.inherited}
	s.must(errors.Join(snapshot.Save(&contents), snapshot.Close()))
	maps.DeleteFunc(s.inherited, func(name string, _ file) bool { return !contents.files[name].shared })
	return contents
}

// saved is a [statebackend.Saver] that stands in for a checkpoint.
type saved struct {
	entries []statebackend.Entry
	files   map[string]file
	model   map[string]string // what it should hold
	// hashed and inherited are those of the store that is saved.
	hashed    []bool
	inherited map[string]file
}

type file struct {
	content []byte
	shared  bool
}

var errMixed = errors.New("a snapshot is saved partly as entries and partly as files")

func (s *saved) Entry(key, value []byte) error {
	if len(s.files) > 0 {
		return errMixed
	}
	s.entries = append(s.entries, set(string(key), string(value)))
	return nil
}

func (s *saved) File(path string, shared bool) error {
	name := filepath.Base(path)
	if _, ok := s.files[name]; ok {
		return fmt.Errorf("a snapshot has two files named %s", name)
	} else if len(s.entries) > 0 {
		return errMixed
	}
	if s.files == nil {
		s.files = map[string]file{}
	}
	if f, ok := s.inherited[name]; ok && shared {
		s.files[name] = f
		return nil
	}
	content, err := os.ReadFile(path)
	s.files[name] = file{content, shared}
	return err
}
