// Package backendtest checks that a state backend keeps the contract of package
// statebackend:
//
//	func TestContract(t *testing.T) { backendtest.Run(t, mybackend.New()) }
//
// Run it with the race detector too.
package backendtest

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/weir/weir/statebackend"
)

// Run tests the backend, and the optional interfaces that it has, in subtests of t.
func Run(t *testing.T, backend statebackend.Backend) {
	if backend.Name() == "" {
		t.Error("the backend has no name")
	}
	for _, c := range []struct {
		name string
		test func(*store)
	}{
		{"Order", testOrder},
		{"Deletes", testDeletes},
		{"EmptyValues", testEmptyValues},
		{"GetAppends", testGetAppends},
		{"ScanBounds", testScanBounds},
		{"BuffersAreNotKept", testBuffersAreNotKept},
		{"StoresAreSeparate", testStoresAreSeparate},
		{"SnapshotIsAConsistentCut", testSnapshotIsAConsistentCut},
		{"SaveStopsAtAnError", testSaveStopsAtAnError},
		{"ReadsBesideWrites", testReadsBesideWrites},
		{"SaveAndReopen", testSaveAndReopen},
		{"SharedFilesNeverChange", testSharedFilesNeverChange},
		{"Model", testModel},
		{"HashedStates", testHashedStates},
		{"Adopt", testAdopt},
	} {
		t.Run(c.name, func(t *testing.T) { c.test(open(t, backend, saved{})) })
	}
}

func testOrder(s *store) {
	for _, key := range []string{"b", "\xff\x00", "a\x00", "\x00", "ab", "\x80", "a", "\x7f", "a@1", "a@10", "a@2"} {
		s.write(set(key, "of "+key))
	}
	s.check()
}

func testDeletes(s *store) {
	s.write(set("a", "1"), set("b", "1"), set("c", "1"))
	s.save() // which may move them elsewhere
	s.write(del("a"), del("never set"), set("b", "2"), del("b"), del("c"), set("c", "2"), set("c", "3"))
	s.write()
	s.check()
	s.checkGet("a", "b", "never set")
	s.reopen(s.save()).check()
}

func testEmptyValues(s *store) {
	s.write(statebackend.Entry{Key: []byte("nil")}, set("empty", ""))
	s.check()
	s.reopen(s.save()).check()
}

func testGetAppends(s *store) {
	s.write(set("key", "value"))
	got, _, err := s.Get([]byte("the "), []byte("key"))
	if err != nil || string(got) != "the value" {
		s.t.Errorf(`Get gave %q, %v; want "the value"`, got, err)
	}
}

func testScanBounds(s *store) {
	s.write(set("b", "1"), set("b\x00", "2"), set("c", "3"), set("e", "4"))
	bounds := []string{"a", "b", "b\x00", "c", "d", "e", "f"}
	for i, lo := range bounds {
		for _, hi := range bounds[i:] {
			for limit := 1; limit <= 5; limit++ {
				s.checkScan(lo, hi, limit)
			}
		}
	}
}

func testBuffersAreNotKept(s *store) {
	entries := []statebackend.Entry{set("key", "value")}
	s.write(entries...)
	clear(entries[0].Key)
	clear(entries[0].Value)
	clear(entries)
	got, _, err := s.Get(nil, []byte("key"))
	s.must(err)
	clear(got)
	s.check()
}

func testStoresAreSeparate(s *store) {
	other := s.reopen(saved{})
	s.write(set("key", "one"), set("only here", ""))
	other.write(set("key", "two"))
	s.check()
	other.check()
}

func testSnapshotIsAConsistentCut(s *store) {
	random := rand.New(rand.NewPCG(1, 0))
	s.write(randomEntries(random, 500)...)
	s.write(set("just before", "kept"))
	first, want := s.snapshot(), maps.Clone(s.model)
	s.write(del("just before"), set("just after", "left out"))
	second, wantSecond := s.snapshot(), maps.Clone(s.model)

	var saving errgroup.Group
	var contents saved
	saving.Go(func() error { return first.Save(&contents) })
	for range 20 {
		s.write(randomEntries(random, 200)...)
	}
	s.must(saving.Wait())
	contents.model = want
	s.reopen(contents).check()

	contents = saved{model: wantSecond}
	s.must(second.Save(&contents))
	s.reopen(contents).check()
	s.check()
}

// refusal is a saver that fails.
type refusal struct{ calls int }

var errRefused = errors.New("refused")

func (r *refusal) Entry(_, _ []byte) error { r.calls++; return errRefused }
func (r *refusal) File(string, bool) error { r.calls++; return errRefused }

func testSaveStopsAtAnError(s *store) {
	s.write(set("a", "1"), set("b", "2"))
	var saver refusal
	if err := s.snapshot().Save(&saver); !errors.Is(err, errRefused) || saver.calls != 1 {
		s.t.Errorf("Save gave %v after %d calls; want the saver's error after one", err, saver.calls)
	}
	s.reopen(s.save()).check()
}

func testReadsBesideWrites(s *store) {
	const rounds = 200
	s.write(set("stable", "value"))
	written := make(chan int, rounds)
	var writer errgroup.Group
	defer func() { s.must(writer.Wait()) }()
	writer.Go(func() error {
		defer close(written)
		for i := range rounds {
			entries := []statebackend.Entry{set(fmt.Sprintf("round %03d", i), strings.Repeat("x", 4<<10))}
			if err := s.Write(entries); err != nil {
				return err
			}
			written <- i
			if i%50 != 0 {
				continue
			}
			snapshot, err := s.Snapshot()
			if err != nil {
				return err
			}
			if err := snapshot.Close(); err != nil {
				return err
			}
		}
		return nil
	})
	for i := range written {
		key := fmt.Sprintf("round %03d", i)
		s.model[key] = strings.Repeat("x", 4<<10)
		s.checkGet("stable", key)
		s.checkScan("round", key+"\x00", rounds)
	}
}

func testSaveAndReopen(s *store) {
	s = s.reopen(s.save()) // while it is empty
	s.check()
	s.write(set("large", strings.Repeat("x", 2*memory)))
	random := rand.New(rand.NewPCG(2, 0))
	for range 3 {
		s.write(randomEntries(random, 300)...)
		s = s.reopen(s.save())
		s.check()
	}
}

// A store that starts from files inherits their names, since its first
// checkpoint builds on the one that it resumed.
func testSharedFilesNeverChange(s *store) {
	random := rand.New(rand.NewPCG(3, 0))
	known := map[string][]byte{}
	for round := range 20 {
		s.write(randomEntries(random, 200)...)
		contents := s.save()
		if round%8 == 7 {
			s = s.reopen(contents)
			clear(known)
		}
		for name, f := range contents.files {
			if before, ok := known[name]; ok && f.shared && !bytes.Equal(before, f.content) {
				s.t.Fatalf("shared file %s has changed", name)
			}
			if f.shared {
				known[name] = f.content
			}
		}
	}
	s.check()
}

func testModel(s *store) {
	for seed := range uint64(4) {
		s.t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			s := open(t, s.backend, saved{})
			random := rand.New(rand.NewPCG(seed, 4))
			for range 300 {
				switch n := random.IntN(100); {
				case n < 40:
					s.write(randomEntries(random, random.IntN(60))...)
				case n < 70:
					s.checkGet(randomKey(random))
				case n < 95:
					bounds := []string{randomKey(random), randomKey(random)}
					s.checkScan(slices.Min(bounds), slices.Max(bounds), 1+random.IntN(50))
				case n < 99:
					s.save()
				default:
					s = s.reopen(s.save())
				}
			}
			s.check()
		})
	}
}

// randomKey makes keys that often repeat, or are prefixes of each other.
func randomKey(random *rand.Rand) string {
	const alphabet = "\x00\x01ab\xfe"
	key := make([]byte, 1+random.IntN(4))
	for i := range key {
		key[i] = alphabet[random.IntN(len(alphabet))]
	}
	return string(key)
}

func randomEntries(random *rand.Rand, n int) []statebackend.Entry {
	entries := make([]statebackend.Entry, n)
	for i := range entries {
		if key := randomKey(random); random.IntN(4) == 0 {
			entries[i] = del(key)
		} else {
			entries[i] = set(key, strings.Repeat(fmt.Sprint(random.Uint32()), random.IntN(40)))
		}
	}
	return entries
}
