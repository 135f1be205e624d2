package hashstore

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/weir/weir/internal/base/threshold"
	"github.com/weir/weir/internal/testing/testutil"
	"github.com/weir/weir/statebackend"
)

var must = testutil.NoError

// tiny returns the backend with thresholds that a few hundred entries cross.
func tiny() backend {
	b := New().(backend)
	b.limits.Hashstore = threshold.Hashstore{Bucket: 64, MaxRuns: 4, SmallRun: 1 << 10, Segment: 4 << 10, SmallSegments: 4, Block: 64, Mapped: true}
	return b
}

// The rigs have this many key groups, a hashed state and a sorted one.
const groups, hashedState, sortedState = 6, 0, 1

func keyOf(group, state, n int) []byte {
	return fmt.Append(binary.BigEndian.AppendUint32(nil, uint32(group<<16|state)), n)
}

// A rig is a store, and a map that it must agree with.
type rig struct {
	*store
	t     *testing.T
	model map[string]string
}

func options(t *testing.T) statebackend.Options {
	return statebackend.Options{Dir: t.TempDir(), Hashed: []bool{hashedState: true}, Logger: slog.New(slog.DiscardHandler)}
}

func newRig(t *testing.T, b backend) *rig {
	r, err := adopt(t, b, 0, groups)
	must(t, err)
	return r
}

// adopt returns a rig with the key groups from start up to end of the snapshots.
func adopt(t *testing.T, b backend, start, end int, from ...*saved) (*rig, error) {
	inheritance := statebackend.Inheritance{Start: start, End: end}
	model := map[string]string{}
	for _, s := range from {
		files := map[string]statebackend.File{}
		for name, f := range s.files {
			files[name] = f
		}
		inheritance.Snapshots = append(inheritance.Snapshots, files)
		for key, value := range s.model {
			if group := groupOf(partitionOf([]byte(key))); start <= group && group < end {
				model[key] = value
			}
		}
	}
	s, err := b.Adopt(context.Background(), options(t), inheritance)
	if err != nil {
		return nil, err
	}
	t.Cleanup(func() { must(t, s.Close()) })
	return &rig{s.(*store), t, model}, nil
}

func (r *rig) write(entries ...statebackend.Entry) error {
	for _, e := range entries {
		r.model[string(e.Key)] = string(e.Value)
		if e.Delete {
			delete(r.model, string(e.Key))
		}
	}
	return r.Write(entries)
}

// randomEntries returns sets and deletes of up to so many keys in each partition of the key groups.
func randomEntries(random *rand.Rand, n, keys, start, end int) (entries []statebackend.Entry) {
	for range n {
		e := statebackend.Entry{Key: keyOf(start+random.IntN(end-start), random.IntN(2), random.IntN(keys))}
		if random.IntN(5) == 0 {
			e.Delete = true
		} else {
			e.Value = bytes.Repeat([]byte{byte(random.Uint32())}, random.IntN(1+random.IntN(200)))
		}
		entries = append(entries, e)
	}
	return entries
}

// read returns the store's first error. What it gives before that must be right, however it is read.
func (r *rig) read() error {
	r.t.Helper()
	keys := [][]byte{keyOf(0, hashedState, -1), keyOf(0, sortedState, -1)}
	for key := range r.model {
		keys = append(keys, []byte(key))
	}
	expect := func(key, value []byte, ok bool) {
		if want, exists := r.model[string(key)]; ok != exists || ok && string(value) != want {
			r.t.Fatalf("key %q has %q, %t; want %q, %t", key, value, ok, want, exists)
		}
	}
	if err := r.GetAll(keys, func(i int, value []byte, ok bool) { expect(keys[i], value, ok) }); err != nil {
		return err
	}
	for _, key := range keys {
		value, ok, err := r.Get(nil, key)
		if err != nil {
			return err
		}
		expect(key, value, ok)
	}
	var last []byte
	scanned := map[string]bool{}
	err := r.Scan([]byte{0}, []byte{0xFF}, func(key, value []byte) bool {
		expect(key, value, true)
		if scanned[string(key)] || stateOf(partitionOf(key)) == sortedState && bytes.Compare(last, key) >= 0 {
			r.t.Fatalf("the scan gave %q after %q", key, last)
		}
		scanned[string(key)] = true
		last = bytes.Clone(key)
		return true
	})
	if err == nil && len(scanned) != len(r.model) {
		r.t.Fatalf("the scan gave %d of %d keys", len(scanned), len(r.model))
	}
	return err
}

// settle waits until the store has no merge and no download left.
func (r *rig) settle() { r.workers.Wait() }

// diskBytes returns the size of the store's files, and their number.
func (r *rig) diskBytes() (bytes int64, n int) {
	files, err := os.ReadDir(r.dir)
	must(r.t, err)
	for _, f := range files {
		info, err := f.Info()
		must(r.t, err)
		bytes += info.Size()
	}
	return bytes, len(files)
}

// A saved stands in for a checkpoint. Like one, it reads no shared file that the one before has.
type saved struct {
	files, before map[string]*savedFile
	model         map[string]string
	// added is the bytes of the shared files that are new.
	added int
}

func (r *rig) save(before ...*saved) *saved {
	r.t.Helper()
	s, err := r.trySave(before...)
	must(r.t, err)
	return s
}

func (r *rig) trySave(before ...*saved) (*saved, error) {
	s := &saved{files: map[string]*savedFile{}, before: map[string]*savedFile{}, model: maps.Clone(r.model)}
	for _, b := range before {
		maps.Copy(s.before, b.files)
	}
	snapshot, err := r.Snapshot()
	if err != nil {
		return nil, err
	}
	return s, errors.Join(snapshot.Save(s), snapshot.Close())
}

func (*saved) Entry(_, _ []byte) error { return errors.ErrUnsupported }

func (s *saved) File(path string, shared bool) error {
	name := filepath.Base(path)
	if f := s.before[name]; f != nil && shared {
		s.files[name] = f
		return nil
	}
	content, err := os.ReadFile(path)
	s.files[name] = &savedFile{content: content}
	if shared {
		s.added += len(content)
	}
	return err
}

// A savedFile implements [statebackend.File].
type savedFile struct {
	content []byte
	// remote says that it is read by ranges, each after a call of onRead, if that is set.
	remote bool
	onRead func(ctx context.Context, size int) error

	read     atomic.Int64
	verified atomic.Bool
}

func (s *saved) makeRemote(onRead func(ctx context.Context, size int) error) {
	for name, f := range s.files {
		if name != manifestName {
			f.remote = true
			f.onRead = onRead
		}
	}
}

func (f *savedFile) Size() int64 { return int64(len(f.content)) }

func (f *savedFile) Link(_ context.Context, path string) error {
	if f.remote {
		return errors.ErrUnsupported
	}
	return os.WriteFile(path, f.content, 0o600)
}

func (f *savedFile) ReadAt(ctx context.Context, p []byte, offset int64) error {
	if f.onRead != nil {
		if err := f.onRead(ctx, len(p)); err != nil {
			return err
		}
	}
	f.read.Add(int64(copy(p, f.content[offset:offset+int64(len(p))])))
	return nil
}

func (f *savedFile) Verify(context.Context) error {
	f.verified.Store(true)
	return nil
}
