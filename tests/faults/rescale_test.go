package faults

import (
	"strconv"
	"testing"

	"github.com/weir/weir/internal/testing/testbackend"
	"github.com/weir/weir/statebackend"
	"github.com/weir/weir/statebackend/hashstore"
	"github.com/weir/weir/statebackend/memory"
	"github.com/weir/weir/statebackend/pebble"
)

func TestRestoreAtAnotherParallelismAndBackend(t *testing.T) {
	simulate(t, func(r *rig) {
		r.cfg.RestoreBackends = testbackend.OnDisk()
		inMemory, onHashstore, onPebble := memory.New(), hashstore.New(), pebble.New()
		for i, next := range []struct {
			parallelism, groups int
			backend             statebackend.Backend
		}{
			{2, 128, inMemory}, {5, 128, inMemory}, {5, 128, onPebble}, {2, 128, onPebble}, {7, 128, onPebble},
			{7, 10, onPebble}, {3, 1000, onPebble}, {3, 1000, inMemory}, {1, 1, inMemory}, {4, 7, onPebble},
			{4, 7, onHashstore}, {5, 128, onHashstore}, {2, 128, onHashstore}, {7, 128, onHashstore}, {7, 10, onHashstore},
			{3, 1000, onHashstore}, {3, 1000, inMemory}, {4, 7, onHashstore}, {3, 7, onPebble},
		} {
			r.cfg.Parallelism, r.cfg.MaxParallelism, r.cfg.DisableChaining = next.parallelism, next.groups, i%2 == 1
			r.use(next.backend)
			h := r.startAt(20 * (i + 1))
			// Each run leaves its commits to the next.
			r.on("commit", func() error { return errCrash })
			_, err := h.Checkpoint(r.Context())
			r.wantError(err, errCrash)
			equal(r, "rows copied", len(r.copies.visible()), 3*20*i)
			r.heal()
		}
		r.finish()
		equal(r, "records read in all runs", r.in.read.Load(), 3*length)
		r.wantTidy()
	})
}

func TestBackendThatIsNotLinkedIsRefusedByName(t *testing.T) {
	simulateOn(t, testbackend.OnDisk(), func(r *rig) {
		backend := r.cfg.Backend
		r.must(r.startAt(200).Stop())
		r.cfg.Backend, r.cfg.StateMemory = nil, 0
		status, err := r.run()
		r.wantError(err, nil, strconv.Quote(backend.Name()), "RestoreBackends")
		equal(r, "restarts", status.Restarts, 0)
		r.cfg.RestoreBackends = []statebackend.Backend{backend}
		r.finish()
	})
}
