package launch

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/weir/weir/internal/task/worker"
	"github.com/weir/weir/statebackend"
)

type diskBackend struct{ statebackend.Backend }

func (diskBackend) OnDisk() bool { return true }

func TestOnlyScratchFoldersOfCrashedRunsAreRemoved(t *testing.T) {
	parent := t.TempDir()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	start := func() (dir string, unlock func() error) {
		s := Spec{Config: worker.Config{ScratchDir: parent, Backends: []statebackend.Backend{diskBackend{}}}}
		unlock, err := s.makeScratch()
		must(err)
		must(os.WriteFile(filepath.Join(s.ScratchDir, "state"), nil, 0o600))
		t.Cleanup(func() { must(unlock()) })
		return s.ScratchDir, unlock
	}
	foreign := filepath.Join(parent, scratchPrefix+"notes")
	must(os.Mkdir(foreign, 0o700))
	running, _ := start()
	_, crash := start()
	must(crash())
	next, _ := start()

	got, err := filepath.Glob(filepath.Join(parent, "*"))
	must(err)
	if want := slices.Sorted(slices.Values([]string{foreign, running, next})); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
