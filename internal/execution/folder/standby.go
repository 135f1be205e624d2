package folder

import (
	"context"
	"errors"
	"time"

	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/internal/checkpoint/store"
	"github.com/weir/weir/internal/execution/guard"
	"github.com/weir/weir/internal/execution/launch"
	"github.com/weir/weir/restart"
	"github.com/weir/weir/storage"
)

const (
	lockPoll    = 100 * time.Millisecond
	storagePoll = time.Second
	// An owner without a lock is taken for dead once it has had no checkpoint for this long, and
	// for two checkpoint intervals.
	silence = 30 * time.Second
)

// ErrDeposed is the cause with which a leader is abandoned that has lost its election.
var ErrDeposed = restart.Permanent(errors.New("this leader has lost its lease"))

// StandBy is like [Acquire], but first waits until no other instance has the storage. It changes
// nothing before that, and returns [guard.ErrStopped] if the job is stopped meanwhile. report is
// told why the storage cannot be read, and nil once it can.
func StandBy(spec *launch.Spec, g *guard.Guard, owner string, report func(error)) (*Folder, error) {
	spec.Logger.Info("standing by until no other instance has the checkpoints")
	if spec.Elect != nil {
		lead, ok := spec.Elect(g.StopContext())
		if !ok {
			return nil, guard.ErrStopped
		}
		context.AfterFunc(lead, func() {
			g.Abandon(ErrDeposed)
			g.Stop()
		})
	} else if _, locks := spec.Storage.(storage.Locker); !locks && !outlastOwner(spec, g, report) {
		return nil, guard.ErrStopped
	}
	for {
		f, err := Acquire(spec, g, owner)
		if !errors.Is(err, storage.ErrLocked) {
			return f, err
		}
		if !g.Sleep(g.StopContext(), lockPoll) {
			return nil, guard.ErrStopped
		}
	}
}

// outlastOwner reports whether the owner has ended or fallen silent before a stop.
// If it was only slow, it is fenced, so a mistake here costs no more than a restart.
func outlastOwner(spec *launch.Spec, g *guard.Guard, report func(error)) bool {
	ctx := g.StopContext()
	checkpoints := store.New(spec.Storage, spec.Checkpoints, "")
	patience := silence + 2*max(spec.Checkpoints.Interval, spec.Checkpoints.MinPause)
	type sighting struct {
		progress checkpoint.ID
		owned    bool
	}
	var last sighting
	since := g.Clock.Now()
	for {
		seen, err := guard.Value(ctx, g, launch.StorageName, func() (s sighting, err error) {
			s.progress, s.owned, err = checkpoints.Observe(ctx)
			return s, err
		})
		switch {
		case g.Stopping():
			return false
		case err != nil:
			spec.Logger.Warn("the standby cannot read the checkpoints", "error", err)
			since = g.Clock.Now() // The owner may not be able to write them either.
		case seen.owned && seen != last:
			last, since = seen, g.Clock.Now()
		case !seen.owned || g.Clock.Since(since) >= patience:
			return true
		}
		report(err)
		if !g.Sleep(ctx, storagePoll) {
			return false
		}
	}
}
