package restart

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"time"
)

// FixedDelay restarts a limited number of times, however far apart the
// failures are.
type FixedDelay struct {
	// Attempts is the number of restarts in all. Zero allows none.
	Attempts int
	// Delay is the wait before each restart. Zero restarts at once.
	Delay time.Duration
}

// NewCounter implements [Strategy].
func (s FixedDelay) NewCounter(*rand.Rand) Counter {
	return &fixedCounter{left: s.Attempts, delay: s.Delay}
}

// Validate reports every field that is negative.
func (s FixedDelay) Validate() error {
	return errors.Join(
		notNegative("FixedDelay.Attempts", s.Attempts),
		notNegative("FixedDelay.Delay", s.Delay),
	)
}

func (s FixedDelay) String() string {
	return fmt.Sprintf("fixed delay (%v, attempts %d)", s.Delay, s.Attempts)
}

type fixedCounter struct {
	left  int
	delay time.Duration
}

func (c *fixedCounter) Fail(time.Time) (time.Duration, bool) {
	if c.left <= 0 {
		return 0, false
	}
	c.left--
	return c.delay, true
}
