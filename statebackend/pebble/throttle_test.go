package pebble

import (
	"errors"
	"fmt"
	"runtime"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/weir/weir/internal/base/threshold"
	"github.com/weir/weir/statebackend"
)

// Each table overlaps only the one before, so level 0 gets ever deeper while Pebble
// sees no reason to compact. A store that waits for it ends the test by its timeout.
func TestWritesGoOnWhenTablesFormAStaircase(t *testing.T) {
	t.Parallel()
	s, err := openOn(vfs.Default, t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	limits := threshold.Default().Pebble
	steps := 3 * limits.MaxSublevels
	key := func(i int) []byte { return fmt.Appendf(nil, "%04d", i) }
	value := make([]byte, limits.MinMemTable/4)
	for step := range steps {
		if err := s.Write([]statebackend.Entry{{Key: key(2 * step), Value: value}, {Key: key(2*step + 3), Value: value}}); err != nil {
			t.Fatal(err)
		}
		snapshot, err := s.Snapshot() // which flushes
		if err != nil {
			t.Fatal(err)
		}
		if err := snapshot.Close(); err != nil {
			t.Fatal(err)
		}
		if depth := s.(*store).db.Metrics().Levels[0].Sublevels; int(depth) > limits.MaxSublevels {
			t.Fatalf("after %d tables, level 0 has %d sublevels", step+1, depth)
		}
	}
	found := 0
	err = s.Scan(key(0), key(9999), func(_, _ []byte) bool { found++; return true })
	err = errors.Join(err, s.Close())
	if err != nil || found != 2*steps {
		t.Errorf("found %d keys of %d, and the error %v", found, 2*steps, err)
	}
}

// The engine decodes inside these callbacks, and a codec may end its goroutine.
func TestReadThatIsCutShortLeaksNoIterator(t *testing.T) {
	t.Parallel()
	s, err := openOn(vfs.Default, t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	key := []byte("key")
	if err := s.Write([]statebackend.Entry{{Key: key}}); err != nil {
		t.Fatal(err)
	}
	for _, read := range []func(){
		func() { _ = s.Scan(key, []byte("z"), func(_, _ []byte) bool { runtime.Goexit(); return true }) },
		func() { _ = s.(*store).GetAll([][]byte{key}, func(int, []byte, bool) { runtime.Goexit() }) },
	} {
		ended := make(chan struct{})
		go func() {
			defer close(ended)
			read()
		}()
		<-ended
	}
	if err := s.Close(); err != nil {
		t.Error(err)
	}
}
