package faults

import (
	"testing"
	"time"

	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/execution"
	"github.com/weir/weir/statebackend/pebble"
)

func TestStandbyTakesOverWhenTheOwnerStops(t *testing.T) {
	for _, name := range []string{"a folder with a lock", "storage without one"} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(r *rig) {
				if name == "a folder with a lock" {
					r.use(pebble.New())
					r.useFolder()
				}
				r.cfg.Standby, r.cfg.Checkpoints.Interval, r.in.endless = true, 10*time.Second, true
				owner := r.startAt(100)
				equal(r, "the first instance", owner.Status().State, execution.Running)

				standby := r.startAt(200)
				time.Sleep(2 * time.Minute)
				equal(r, "the second instance", standby.Status().State, execution.Standby)
				_, err := standby.Checkpoint(r.Context())
				r.wantError(err, execution.ErrRefused, "standby")
				equal(r, "starts of the sink", len(r.copies.starts), 1)

				r.must(owner.Stop())
				time.Sleep(2 * time.Second)
				equal(r, "the second instance", standby.Status().State, execution.Running)
				equal(r, "resumed", standby.Status().Resumed, owner.Status().Checkpoints.Latest.ID)
				r.complete(standby)
			})
		})
	}
}

func TestStandbyFencesAnOwnerThatHasFallenSilent(t *testing.T) {
	simulate(t, func(r *rig) {
		r.cfg.Standby, r.cfg.Checkpoints.Interval, r.in.endless = true, time.Second, true
		owner := r.startAt(100)
		standby := r.startAt(200)
		reached, release := r.hold("create checkpoints")
		<-reached
		time.Sleep(25 * time.Second)
		equal(r, "the standby", standby.Status().State, execution.Standby)
		time.Sleep(10 * time.Second)
		equal(r, "the standby", standby.Status().State, execution.Running)

		release()
		r.wantError(owner.Wait(), checkpoint.ErrFenced) // and it does not stand by again
		r.complete(standby)
	})
}

func TestStandbyThatIsStoppedHasChangedNothing(t *testing.T) {
	simulate(t, func(r *rig) {
		r.use(pebble.New())
		r.useFolder()
		owner := r.startAt(100)
		r.cfg.Standby = true
		standby := r.startAt(200)
		r.must(standby.Stop())
		equal(r, "state", standby.Status().State, execution.Stopped)
		equal(r, "restarts of the owner", r.complete(owner).Restarts, 0)
	})
}
