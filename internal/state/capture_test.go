package state

import (
	"encoding/binary"
	"runtime"
	"testing"

	publiccodec "github.com/weir/weir/codec"
	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/internal/codec"
	"github.com/weir/weir/internal/keygroup"
	"github.com/weir/weir/statebackend"
	"github.com/weir/weir/statebackend/memory"
	"github.com/weir/weir/storage"
)

// A trap is a space whose codec and backend end their goroutine once, at a chosen place.
type trap struct {
	*Space[uint64]
	table  *Table[uint64, none, number]
	failed error

	first     string // where it is set
	spring    func()
	snapshots int // that are open
}

type number struct{ n uint64 }

// trapKeys make a flat file that is large enough to go into the store.
const trapKeys = 20_000

func (tr *trap) reach(first string) {
	if tr.first == first {
		tr.first = ""
		tr.spring()
	}
}

// newTrap returns a space whose next capture flushes all keys into the store.
func newTrap(t *testing.T, spring func()) *trap {
	tr := &trap{spring: spring}
	keys, _ := codec.ForKey[uint64]()
	tr.Space = NewSpace(keys, []codec.Custom{publiccodec.Versioned("number", 1,
		func(dst []byte, v number) ([]byte, error) {
			tr.reach("encode")
			return binary.AppendUvarint(dst, v.n), nil
		},
		func(src []byte, _ int) (number, error) {
			n, _ := binary.Uvarint(src)
			return number{n}, nil
		})})
	tr.table = NewValues[number](tr.Space, "numbers")
	cfg := Config{
		Groups: 1, Range: keygroup.Range{End: 1}, Backend: trapBackend{memory.New(), tr}, Dir: t.TempDir(), Memory: 1 << 30,
		Fail: func(err error) { tr.failed = err },
	}
	if err := tr.Open(t.Context(), cfg, Origin{}); err != nil {
		t.Fatal(err)
	}
	for key := range uint64(trapKeys) {
		tr.SelectKey(key)
		tr.table.Put(none{}, number{key})
	}
	upload(t, tr.mustCapture(t))
	return tr
}

func (tr *trap) mustCapture(t *testing.T) *Capture {
	t.Helper()
	c, err := tr.Capture(0, false, snapshot.ID{})
	if err != nil {
		t.Fatal(err)
	}
	return c
}

// checkKeys fails the test unless the space has all keys.
func (tr *trap) checkKeys(t *testing.T) {
	t.Helper()
	for key := range uint64(trapKeys) {
		tr.SelectKey(key)
		if v := tr.table.Get(none{}); v == nil || v.n != key || tr.failed != nil {
			t.Fatalf("key %d has %v, and the space's error is %v", key, v, tr.failed)
		}
	}
}

func (tr *trap) evictAll() {
	tr.budget = 1
	tr.Trim()
}

type trapBackend struct {
	statebackend.Backend
	trap *trap
}

func (trapBackend) OnDisk() bool { return true }

func (b trapBackend) Open(o statebackend.Options) (statebackend.Store, error) {
	store, err := b.Backend.Open(o)
	return trapStore{store, b.trap}, err
}

type trapStore struct {
	statebackend.Store
	trap *trap
}

func (s trapStore) Write(entries []statebackend.Entry) error {
	s.trap.reach("write")
	return s.Store.Write(entries)
}

func (s trapStore) Snapshot() (statebackend.Snapshot, error) {
	s.trap.reach("snapshot")
	s.trap.snapshots++
	inner, err := s.Store.Snapshot()
	return trapSnapshot{inner, s.trap}, err
}

type trapSnapshot struct {
	statebackend.Snapshot
	trap *trap
}

func (s trapSnapshot) Save(to statebackend.Saver) error {
	s.trap.reach("save")
	return s.Snapshot.Save(to)
}

func (s trapSnapshot) Close() error {
	s.trap.snapshots--
	return s.Snapshot.Close()
}

// outlive calls f on another goroutine, and returns however that ends.
func outlive(f func()) {
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		defer func() { _ = recover() }()
		f()
	}()
	<-ended
}

var springs = map[string]func(){"panic": func() { panic("sprung") }, "goexit": runtime.Goexit}

func TestFlushThatIsCutShortFailsTheSpace(t *testing.T) {
	t.Parallel()
	for how, spring := range springs {
		for _, first := range []string{"encode", "write", "snapshot"} {
			t.Run(how+"/"+first, func(t *testing.T) {
				tr := newTrap(t, spring)
				c := tr.mustCapture(t)
				tr.first = first
				outlive(func() { _ = c.Cut() })
				tr.checkKeys(t)
				if _, err := tr.Capture(0, false, snapshot.ID{}); err == nil {
					t.Error("the next capture succeeds")
				}
				tr.evictAll()
				if tr.failed == nil {
					t.Error("an eviction succeeds")
				}
			})
		}
	}
}

func TestUploadThatIsCutShortLosesNothing(t *testing.T) {
	t.Parallel()
	for how, spring := range springs {
		t.Run(how, func(t *testing.T) {
			tr := newTrap(t, spring)
			c := tr.mustCapture(t)
			tr.first = "save"
			outlive(func() {
				_ = c.Cut()
				_, _, _ = c.Upload(t.Context(), Destination{Storage: storage.Memory()})
			})
			upload(t, tr.mustCapture(t))
			if tr.first != "" || tr.snapshots != 0 {
				t.Errorf("the trap is left at %q, and %d snapshots are open", tr.first, tr.snapshots)
			}
			tr.evictAll()
			tr.checkKeys(t)
		})
	}
}

// A space that waits for the cut ends the test by its timeout.
func TestEvictionTakesTheCutThatNobodyHasStarted(t *testing.T) {
	t.Parallel()
	tr := newTrap(t, nil)
	tr.mustCapture(t)
	tr.evictAll()
	tr.checkKeys(t)
	if err := tr.Close(); err != nil || tr.snapshots != 0 {
		t.Errorf("Close returns %v, and leaves %d snapshots open", err, tr.snapshots)
	}
}
