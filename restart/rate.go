package restart

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"
)

// FailureRate restarts until failures come too close together.
type FailureRate struct {
	// MaxFailures is how many failures may fall within one Interval, both ends
	// included. One more ends the job, so zero allows no restart.
	MaxFailures int
	// Interval is how long a failure counts. Zero means a minute.
	Interval time.Duration
	// Delay is the wait before each restart. Zero restarts at once.
	Delay time.Duration
}

func (s FailureRate) withDefaults() FailureRate {
	s.Interval = cmp.Or(s.Interval, time.Minute)
	return s
}

// NewCounter implements [Strategy].
func (s FailureRate) NewCounter(*rand.Rand) Counter {
	return &rateCounter{strategy: s.withDefaults()}
}

// Validate reports every field that is negative.
func (s FailureRate) Validate() error {
	return errors.Join(
		notNegative("FailureRate.MaxFailures", s.MaxFailures),
		notNegative("FailureRate.Interval", s.Interval),
		notNegative("FailureRate.Delay", s.Delay),
	)
}

func (s FailureRate) String() string {
	s = s.withDefaults()
	return fmt.Sprintf("failure rate (at most %d in %v, delay %v)", s.MaxFailures, s.Interval, s.Delay)
}

type rateCounter struct {
	strategy FailureRate
	recent   []time.Time // the failures that still count, oldest first
}

func (c *rateCounter) Fail(now time.Time) (time.Duration, bool) {
	for len(c.recent) > 0 && now.Sub(c.recent[0]) > c.strategy.Interval {
		c.recent = c.recent[1:]
	}
	c.recent = append(c.recent, now)
	if len(c.recent) > c.strategy.MaxFailures {
		return 0, false
	}
	return c.strategy.Delay, true
}
