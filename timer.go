package weir

import (
	"fmt"
	"time"

	"github.com/weir/weir/internal/operator"
	"github.com/weir/weir/internal/state"
)

// A Timer calls a function for a key at the times that were set for that key.
// A key has each time at most once. Timers are state: checkpoints hold them, and
// a backend on disk can hold more than fit in memory.
type Timer struct {
	timers interface {
		Set(int64)
		Cancel(int64)
	}
}

// NewTimer declares a timer that fires when the watermark reaches its time,
// earliest first, and at the end of input. One that is set for a time already
// passed fires when the watermark next moves. Its records carry its time.
func NewTimer[K comparable, O any](s *Setup[K, O], name string, fire func(*Context[K, O]) error) Timer {
	timers := state.NewTimers(s.keyed.Space, stateName(s, name))
	s.keyed.OnEventTime(timers, func(int64) {
		if err := fire(s.context); err != nil {
			s.keyed.Env.Fail(fmt.Errorf("timer %q: %w", name, err))
		}
	})
	return Timer{timers}
}

// NewClockTimer declares a timer that fires when the wall clock reaches its
// time, or at once after a restore if it has meanwhile. None fires after the end
// of input. Its records carry the earliest timestamp that is not late.
func NewClockTimer[K comparable, O any](s *Setup[K, O], name string, fire func(*Context[K, O]) error) Timer {
	k, c := s.keyed, s.context
	timers := state.NewClockTimers(k.Space, stateName(s, name))
	k.OnClock(timers, func(time int64) {
		if k.Time = k.Watermark(); k.Time != operator.NoTime {
			k.Time = operator.Plus(k.Time, 1)
		}
		c.inClockTimer, c.clockTime = true, time
		if err := fire(c); err != nil {
			k.Env.Fail(fmt.Errorf("timer %q: %w", name, err))
		}
		c.inClockTimer = false
	})
	return Timer{timers}
}

// Set sets the timer for the current key.
func (t Timer) Set(at time.Time) { t.timers.Set(at.UnixMilli()) }

// Cancel undoes a Set for the current key, if there was one.
func (t Timer) Cancel(at time.Time) { t.timers.Cancel(at.UnixMilli()) }
