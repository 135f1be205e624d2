package faults

import (
	"testing"
	"time"

	"github.com/weir/weir/checkpoint"
)

func TestUnalignedCheckpointBehindASlowCommitLosesNothing(t *testing.T) {
	simulate(t, func(r *rig) {
		r.cfg.Checkpoints.Alignment = checkpoint.Unaligned
		r.slow("process", 50*time.Millisecond)
		h := r.startAt(length - 1)

		// The writers go on while the commit waits.
		committing, release := r.hold("commit")
		first := make(chan error)
		go func() {
			_, err := h.Checkpoint(r.Context())
			first <- err
		}()
		<-committing
		settle()
		equal(r, "it holds records", h.Status().Checkpoints.Latest.InFlight > 0, true)
		release()
		r.must(<-first)

		r.on("create checkpoints", nth(1, fail))
		_, err := h.Checkpoint(r.Context())
		r.wantError(err, errInjected)
		equal(r, "the failed checkpoint has left transactions", r.results.unsettled() > 0, true)

		r.crash(h)
		r.heal()
		r.cfg.Parallelism = 3
		r.finish()
	})
}
