package faults

import (
	"testing"

	"github.com/weir/weir/statebackend"
	"github.com/weir/weir/statebackend/pebble"
)

func TestRestoreAtAnotherParallelismAndBackend(t *testing.T) {
	simulate(t, func(r *rig) {
		r.cfg.RestoreBackends, r.cfg.ScratchDir = []statebackend.Backend{pebble.New()}, r.TempDir()
		for i, next := range []struct {
			parallelism, groups int
			onDisk              bool
		}{
			{2, 128, false}, {5, 128, false}, {5, 128, true}, {2, 128, true}, {7, 128, true},
			{7, 10, true}, {3, 1000, true}, {3, 1000, false}, {1, 1, false}, {4, 7, true},
		} {
			r.cfg.Parallelism, r.cfg.MaxParallelism, r.cfg.DisableChaining = next.parallelism, next.groups, i%2 == 1
			r.cfg.Backend, r.cfg.StateMemory = nil, 0
			if next.onDisk {
				r.usePebble()
			}
			h := r.startAt(35 * (i + 1))
			// Each run leaves its commits to the next.
			r.on("commit", func() error { return errCrash })
			_, err := h.Checkpoint(r.Context())
			r.wantError(err, errCrash)
			equal(r, "rows copied", len(r.copies.visible()), 3*35*i)
			r.heal()
		}
		r.finish()
		equal(r, "records read in all runs", r.in.read.Load(), 3*length)
		r.wantTidy()
	})
}

func TestBackendThatIsNotLinkedIsRefusedByName(t *testing.T) {
	simulate(t, func(r *rig) {
		r.usePebble()
		r.must(r.startAt(200).Stop())
		r.cfg.Backend, r.cfg.StateMemory = nil, 0
		status, err := r.run()
		r.wantError(err, nil, `"pebble"`, "RestoreBackends")
		equal(r, "restarts", status.Restarts, 0)
		r.cfg.RestoreBackends = []statebackend.Backend{pebble.New()}
		r.finish()
	})
}
