package backendtest

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"

	"github.com/weir/weir/statebackend"
)

// These tests have keys as the engine makes them, in so many key groups and states.
const groups, states = 6, 3

// hashed leaves the last state past its end.
var hashed = []bool{false, true}

func prefix(group, state int) string {
	return string(binary.BigEndian.AppendUint32(nil, uint32(group<<16|state)))
}

// change writes random entries to the key groups from start up to end.
func (s *store) change(random *rand.Rand, start, end int) {
	s.t.Helper()
	entries := randomEntries(random, 300)
	for i, e := range entries {
		entries[i].Key = append([]byte(prefix(start+random.IntN(end-start), random.IntN(states))), e.Key...)
	}
	s.write(entries...)
}

// checkGroups compares all contents, and lets each hashed state of a key group have any order.
func (s *store) checkGroups() {
	s.t.Helper()
	var got []string
	s.must(s.Scan([]byte(prefix(0, 0)), []byte(prefix(groups, 0)), func(key, value []byte) bool {
		if want := s.model[string(key)]; string(value) != want {
			s.t.Errorf("Scan gave %.40q for %q; want %.40q", value, key, want)
		}
		got = append(got, string(key))
		return true
	}))
	want := slices.Sorted(maps.Keys(s.model))
	if !slices.Equal(slices.Sorted(slices.Values(got)), want) {
		s.t.Fatalf("Scan gave %q; want %q", got, want)
	}
	for i, key := range want {
		state := int(key[3])
		if state < len(hashed) && hashed[state] {
			key = key[:4]
		}
		if !strings.HasPrefix(got[i], key) {
			s.t.Fatalf("Scan gave %q in the place of %q", got[i], want[i])
		}
	}
	s.checkGet(append(want, prefix(0, 1)+"never set")...)
}

func testHashedStates(s *store) {
	s = s.reopen(saved{hashed: hashed})
	random := rand.New(rand.NewPCG(5, 0))
	for range 3 {
		s.change(random, 0, groups)
		s.change(random, 0, groups)
		s.checkGroups()
		s = s.reopen(s.save())
	}
	s.checkGroups()

	// Bounds hold in any order.
	lo, hi := prefix(1, 1)+"\x01", prefix(1, 1)+"b"
	want := maps.Clone(s.model)
	maps.DeleteFunc(want, func(key, _ string) bool { return key < lo || key >= hi })
	got := map[string]string{}
	s.must(s.Scan([]byte(lo), []byte(hi), func(key, value []byte) bool {
		got[string(key)] = string(value)
		return true
	}))
	if !maps.Equal(got, want) {
		s.t.Errorf("Scan(%q, %q) gave %.40q; want %.40q", lo, hi, got, want)
	}

	// The engine's tools open a snapshot without knowing its states.
	contents := s.save()
	contents.hashed = nil
	s = s.reopen(contents)
	s.change(random, 0, groups)
	s.checkGroups()
}

// Each round deals the key groups out anew, from files that can be linked or only read by ranges.
func testAdopt(s *store) {
	if _, ok := s.backend.(statebackend.Adopter); !ok {
		s.t.Skip("the backend is not an Adopter")
	}
	random := rand.New(rand.NewPCG(6, 0))
	var snapshots []saved
	for round, parallelism := range []int{2, 2, 3, 1, 3, 2, 1} {
		var next []saved
		for i := range parallelism {
			start, end := i*groups/parallelism, (i+1)*groups/parallelism
			heir := s.adopt(start, end, snapshots, round%2 == 0)
			// This snapshot may name files that have not arrived.
			s.reopen(heir.save()).checkGroups()
			heir.change(random, start, end)
			next = append(next, heir.save())
			heir.checkGroups()
		}
		snapshots = next
	}
}

// adopt opens a store with the key groups from start up to end of the snapshots.
func (s *store) adopt(start, end int, from []saved, remote bool) *store {
	s.t.Helper()
	heir, opts := prepare(s.t, s.backend, hashed)
	heir.inherited = map[string]file{}
	inheritance := statebackend.Inheritance{Start: start, End: end}
	owns := func(key string) bool { return prefix(start, 0) <= key && key < prefix(end, 0) }
	var entries []statebackend.Entry
	for _, contents := range from {
		files := map[string]statebackend.File{}
		for name, f := range contents.files {
			files[name] = storedFile{f.content, remote}
			if !f.shared {
				continue
			}
			if other, ok := heir.inherited[name]; ok && !bytes.Equal(other.content, f.content) {
				s.t.Fatalf("two stores have given the name %s to different shared files", name)
			}
			heir.inherited[name] = f
		}
		if len(files) > 0 {
			inheritance.Snapshots = append(inheritance.Snapshots, files)
		}
		entries = append(entries, contents.entries...)
		maps.Copy(heir.model, contents.model)
	}
	maps.DeleteFunc(heir.model, func(key, _ string) bool { return !owns(key) })
	var err error
	// The test's own context ends before its stores are closed.
	heir.Store, err = s.backend.(statebackend.Adopter).Adopt(context.WithoutCancel(s.t.Context()), opts, inheritance)
	s.must(err)
	s.t.Cleanup(func() { s.must(heir.Close()) })
	s.must(heir.Write(slices.DeleteFunc(entries, func(e statebackend.Entry) bool { return !owns(string(e.Key)) })))
	return heir
}

// A storedFile implements [statebackend.File].
type storedFile struct {
	content []byte
	remote  bool
}

func (f storedFile) Size() int64                { return int64(len(f.content)) }
func (storedFile) Verify(context.Context) error { return nil }

func (f storedFile) Link(_ context.Context, path string) error {
	if f.remote {
		return errors.ErrUnsupported
	}
	return os.WriteFile(path, f.content, 0o600)
}

func (f storedFile) ReadAt(_ context.Context, p []byte, offset int64) error {
	if offset < 0 || offset+int64(len(p)) > f.Size() {
		return fmt.Errorf("%d bytes from %d on are not in a file of %d", len(p), offset, f.Size())
	}
	copy(p, f.content[offset:])
	return nil
}
