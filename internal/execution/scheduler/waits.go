package scheduler

import (
	"context"
	"time"

	"github.com/weir/weir/execution"
)

// The pause between two looks doubles within these bounds, since such trouble mostly shows from the start.
const firstLook, rarestLook = 15 * time.Second, 5 * time.Minute

// warnOfWaits logs why windows and timers do not fire, once for each source and kind of trouble. Such a job
// seems to do nothing, and a program without the control API would never learn why.
func (s *Scheduler) warnOfWaits(ctx context.Context) {
	type cause struct {
		trouble execution.Trouble
		source  string
	}
	warned := map[cause]bool{}
	for pause := firstLook; s.guard.Sleep(ctx, pause); pause = min(2*pause, rarestLook) {
		for _, f := range s.Diagnose() {
			c := cause{f.Trouble, f.Operator}
			if (f.Trouble == execution.HeldWatermark || f.Trouble == execution.QuietInput) && !warned[c] {
				warned[c] = true
				s.spec.Logger.Warn("event time stands still", "diagnosis", f.Text)
			}
		}
	}
}
