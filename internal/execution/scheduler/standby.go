package scheduler

import (
	"context"
	"errors"
	"time"

	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/internal/checkpoint/store"
	"github.com/weir/weir/internal/execution/launch"
	"github.com/weir/weir/restart"
	"github.com/weir/weir/storage"
)

const (
	lockPoll    = 100 * time.Millisecond
	storagePoll = time.Second
	// silence, and two checkpoint intervals, is how long an owner without a lock
	// may go without a checkpoint before a standby takes it for dead.
	silence = 30 * time.Second
)

var errDeposed = restart.Permanent(errors.New("this coordinator has lost its lease"))

// standBy waits until no other instance has the storage, and takes the job's
// folders. It changes nothing before that. An elected instance calls depose if it
// loses the lead.
func (s *Scheduler) standBy(depose func()) (release func() error, err error) {
	s.Logger.Info("standing by until no other instance has the checkpoints")
	if s.Elect != nil {
		lead, ok := s.Elect(s.stopping)
		if !ok {
			return nil, errStopped
		}
		context.AfterFunc(lead, depose)
	} else if _, ok := s.Storage.(storage.Locker); !ok {
		if !s.outlastOwner() {
			return nil, errStopped
		}
		return s.acquire()
	}
	for {
		release, err = s.acquire()
		if !errors.Is(err, storage.ErrLocked) {
			return release, err
		}
		if !s.sleep(s.stopping, lockPoll) {
			return nil, errStopped
		}
	}
}

// outlastOwner reports whether the owner has ended or fallen silent before a stop.
// If it was only slow, it is fenced, so a mistake here costs no more than a restart.
func (s *Scheduler) outlastOwner() bool {
	folder := store.New(s.Storage, s.Checkpoints, "")
	patience := silence + 2*max(s.Checkpoints.Interval, s.Checkpoints.MinPause)
	type sighting struct {
		progress checkpoint.ID
		owned    bool
	}
	var last sighting
	for since := s.Clock.Now(); ; {
		seen, err := guarded(s.stopping, s, callOf(launch.StorageName), func() (v sighting, err error) {
			v.progress, v.owned, err = folder.Observe(s.stopping)
			return v, err
		})
		switch {
		case s.stopping.Err() != nil:
			return false
		case err != nil:
			s.Logger.Warn("the standby cannot read the checkpoints", "error", err)
			since = s.Clock.Now() // the owner may not be able to write them either
		case seen.owned && seen != last:
			last, since = seen, s.Clock.Now()
		case !seen.owned || s.Clock.Since(since) >= patience:
			return true
		}
		s.status.Err = err
		s.publish()
		if !s.sleep(s.stopping, storagePoll) {
			return false
		}
	}
}
