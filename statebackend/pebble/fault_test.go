package pebble

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/weir/weir/internal/base/threshold"
	"github.com/weir/weir/statebackend"
)

func openOn(fs vfs.FS, dir string) (statebackend.Store, error) {
	return backend{fs, new(threshold.Default())}.Open(statebackend.Options{Dir: dir, Memory: 1, Logger: slog.New(slog.DiscardHandler)})
}

// exercise makes a store flush, compact and take snapshots, up to its first error.
func exercise(t *testing.T, s statebackend.Store) error {
	key := func(i int) []byte { return fmt.Appendf(nil, "key %03d", i) }
	for round := range 3 {
		value := bytes.Repeat([]byte{byte(round)}, 4<<10)
		var entries []statebackend.Entry
		for i := range 100 {
			entries = append(entries, statebackend.Entry{Key: key(i), Value: value})
		}
		// Each batch outgrows a memtable, so a write waits for the flush of the last.
		for range 3 {
			if err := s.Write(entries); err != nil {
				return err
			}
		}
		snapshot, err := s.Snapshot()
		if err != nil {
			return err
		}
		if err := snapshot.Close(); err != nil {
			return err
		}
		got, _, err := s.Get(nil, key(round))
		if err != nil {
			return err
		}
		found := 0
		if err := s.Scan(key(0), key(100), func(_, _ []byte) bool { found++; return true }); err != nil {
			return err
		}
		if found != 100 || !bytes.Equal(got, value) {
			t.Errorf("without an error, round %d found %d keys and the value %.8q", round, found, got)
		}
	}
	return nil
}

// A store that hangs ends the test by its timeout, and one that exits ends it at once.
func TestFailingDiskIsAnError(t *testing.T) {
	for name, c := range map[string]struct {
		err   error
		fails func(errorfs.Op) bool
	}{
		"full": {syscall.ENOSPC, func(op errorfs.Op) bool {
			return slices.Contains([]errorfs.OpKind{errorfs.OpCreate, errorfs.OpLink, errorfs.OpMkdirAll, errorfs.OpRename, errorfs.OpFileWrite}, op.Kind)
		}},
		"read-only":  {syscall.EROFS, func(op errorfs.Op) bool { return op.Kind.ReadOrWrite() == errorfs.OpIsWrite }},
		"unreadable": {syscall.EIO, func(op errorfs.Op) bool { return op.Kind.ReadOrWrite() == errorfs.OpIsRead }},
		"gone":       {syscall.EIO, func(errorfs.Op) bool { return true }},
	} {
		t.Run(name, func(t *testing.T) {
			// Each of the first operations, which open the database, and then ever fewer.
			for healthy := int64(0); healthy < 120; healthy += 1 + healthy/25 {
				var ops atomic.Int64
				s, err := openOn(errorfs.Wrap(vfs.Default, errorfs.InjectorFunc(func(op errorfs.Op) error {
					if ops.Add(1) > healthy && c.fails(op) {
						return c.err
					}
					return nil
				})), t.TempDir())
				if err == nil {
					err = exercise(t, s)
					_ = s.Close() // it may fail too, but must return
				}
				if !errors.Is(err, c.err) {
					t.Errorf("after %d operations: got %v, want %v", healthy, err, c.err)
				}
			}
		})
	}
}

func TestCorruptTableIsAnError(t *testing.T) {
	dir := t.TempDir()
	s, err := openOn(vfs.Default, dir)
	if err != nil {
		t.Fatal(err)
	}
	if err := errors.Join(exercise(t, s), s.Close()); err != nil {
		t.Fatal(err)
	}
	tables, _ := filepath.Glob(filepath.Join(dir, "*.sst"))
	for _, table := range tables {
		content, err := os.ReadFile(table)
		if err != nil {
			t.Fatal(err)
		}
		content[len(content)/2] ^= 1
		if err := os.WriteFile(table, content, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	s, err = openOn(vfs.Default, dir)
	if err == nil {
		err = errors.Join(s.Scan([]byte("a"), []byte("z"), func(_, _ []byte) bool { return true }), s.Close())
	}
	if err == nil {
		t.Errorf("all of %d corrupt tables were read without an error", len(tables))
	}
}
