package faults

import (
	"fmt"
	"syscall"
	"testing"
	"time"

	"github.com/weir/weir/execution"
	"github.com/weir/weir/restart"
)

func TestJobWaitsOutAnOutage(t *testing.T) {
	full := fmt.Errorf("write: %w", syscall.ENOSPC)
	for name, c := range map[string]struct {
		points []string
		cause  error
	}{
		"storage is down":         {[]string{"create data", "create checkpoints", "create epochs", "open checkpoints"}, errInjected},
		"uploads fail":            {[]string{"create data"}, errInjected},
		"a sink's disk is full":   {[]string{"write", "recover"}, full},
		"a sink's server is away": {[]string{"commit", "recover"}, restart.Outage(errInjected)},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(r *rig) {
				r.cfg.Restart, r.cfg.Checkpoints.Interval, r.in.endless = nil, time.Second, true
				h := r.startAt(100)
				settle()
				for _, point := range c.points {
					r.on(point, func() error { return c.cause })
				}
				r.advance(200)
				time.Sleep(5 * time.Minute)
				status := h.Status()
				equal(r, "it has failed", status.State == execution.Failed, false)
				r.wantError(status.Err, c.cause)

				r.heal()
				equal(r, "restarts", r.complete(h).Restarts, 1)
			})
		})
	}
}

func TestStorageThatNeverWorkedIsNotWaitedFor(t *testing.T) {
	simulate(t, func(r *rig) {
		r.cfg.Restart = nil
		r.on("create epochs", fail)
		_, err := r.run()
		r.wantError(err, errInjected, "gave up")
	})
}
