package pebble

import (
	"cmp"
	"slices"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"

	"github.com/weir/weir/internal/base/threshold"
)

// A throttle holds writes back while level 0 is deep, since a read looks into each of
// its sublevels.
//
// It cannot just wait for Pebble to catch up. Pebble starts a compaction when many
// tables overlap at one key. Tables that each overlap only the one before, as those
// of roughly ascending keys do, add a sublevel each and start none. So the throttle
// waits only for a compaction that is running, and otherwise asks for one.
type throttle struct {
	health *health
	limits *threshold.Set
	// period is the number of bytes that are written between two looks at level 0.
	period  int
	written int // since the last look

	running atomic.Int32  // compactions
	ended   chan struct{} // holds a token if one has ended since the last wait
}

func newThrottle(h *health, limits *threshold.Set, period int) *throttle {
	return &throttle{health: h, limits: limits, period: period, ended: make(chan struct{}, 1)}
}

func (t *throttle) compactionBegan(pebble.CompactionInfo) { t.running.Add(1) }

func (t *throttle) compactionEnded(pebble.CompactionInfo) {
	t.limits.Cross(threshold.LevelCompacted)
	t.running.Add(-1)
	select {
	case t.ended <- struct{}{}:
	default:
	}
}

// wait returns when db can take another write, or has failed.
func (t *throttle) wait(db *pebble.DB) error {
	for t.written >= t.period && t.health.err() == nil {
		if int(db.Metrics().Levels[0].Sublevels) < t.limits.Pebble.MaxSublevels {
			t.written = 0
			break
		}
		t.limits.Cross(threshold.WriteThrottled)
		if t.running.Load() > 0 {
			select {
			case <-t.ended:
			case <-t.health.ctx.Done():
			}
		} else if err := t.compactNewest(db); err != nil {
			return t.health.or(err)
		}
	}
	return t.health.err()
}

// compactNewest moves the newest table out of level 0. It names only that table's
// first key. Pebble then takes along all of level 0 that is linked to the table by
// overlaps, but from each level below only what lies at that key.
func (t *throttle) compactNewest(db *pebble.DB) error {
	t.limits.Cross(threshold.CompactionRequested)
	levels, err := db.SSTables()
	if err != nil || len(levels[0]) == 0 {
		return err
	}
	newest := slices.MaxFunc(levels[0], func(a, b pebble.SSTableInfo) int { return cmp.Compare(a.LargestSeqNum, b.LargestSeqNum) })
	key := newest.Smallest.UserKey
	return db.Compact(t.health.ctx, key, append(slices.Clip(key), 0), false)
}
