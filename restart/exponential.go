package restart

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"time"
)

const (
	defaultInitial    = 200 * time.Millisecond
	defaultMax        = 10 * time.Second
	defaultMultiplier = 2
	defaultResetAfter = 10 * time.Minute
	defaultAttempts   = 5
)

// Exponential waits longer before each restart, and starts over once the job
// has run well for a while. Failures that arrive while a restart is pending
// share that restart, so that one cause with many effects costs one attempt.
//
// A zero field, except Jitter, has the value that it has in [Default].
type Exponential struct {
	// Initial is the first delay. Zero means 200ms, or Max if that is less.
	Initial time.Duration
	// Max caps the delay, jitter included. Zero means 10s, or Initial if that
	// is more.
	Max time.Duration
	// Multiplier, at least 1, is the factor from each delay to the next. Grown
	// delays are rounded down to milliseconds. Zero means 2.
	Multiplier float64
	// Jitter, within 0..1, is the largest fraction by which a delay is made
	// longer or shorter at random. It needs a source of randomness that is not
	// nil. Zero means none.
	Jitter float64
	// ResetAfter is how long the job must run after a restart for its failures
	// to be forgotten. Zero means 10 minutes.
	ResetAfter time.Duration
	// Attempts is the number of restarts between resets. Zero means 5; use
	// [math.MaxInt] to keep trying.
	Attempts int
}

func (s Exponential) withDefaults() Exponential {
	s.Max = cmp.Or(s.Max, max(defaultMax, s.Initial))
	s.Initial = cmp.Or(s.Initial, min(defaultInitial, s.Max))
	s.Multiplier = cmp.Or(s.Multiplier, defaultMultiplier)
	s.ResetAfter = cmp.Or(s.ResetAfter, defaultResetAfter)
	s.Attempts = cmp.Or(s.Attempts, defaultAttempts)
	return s
}

// NewCounter implements [Strategy].
func (s Exponential) NewCounter(random *rand.Rand) Counter {
	return &exponentialCounter{strategy: s.withDefaults(), random: random}
}

// Validate reports every field that is out of range.
func (s Exponential) Validate() error {
	errs := []error{
		notNegative("Exponential.Initial", s.Initial),
		notNegative("Exponential.Max", s.Max),
		notNegative("Exponential.ResetAfter", s.ResetAfter),
		notNegative("Exponential.Attempts", s.Attempts),
	}
	if 0 < s.Max && s.Max < s.Initial {
		errs = append(errs, fmt.Errorf("restart: Exponential.Max (%v) is below Initial (%v)", s.Max, s.Initial))
	}
	if math.IsNaN(s.Multiplier) || s.Multiplier != 0 && s.Multiplier < 1 {
		errs = append(errs, fmt.Errorf("restart: Exponential.Multiplier (%v) must be at least 1", s.Multiplier))
	}
	if math.IsNaN(s.Jitter) || s.Jitter < 0 || s.Jitter > 1 {
		errs = append(errs, fmt.Errorf("restart: Exponential.Jitter (%v) is outside 0..1", s.Jitter))
	}
	return errors.Join(errs...)
}

func (s Exponential) String() string {
	s = s.withDefaults()
	return fmt.Sprintf("exponential delay (%v to %v, multiplier %v, jitter %v, attempts %d, reset after %v)",
		s.Initial, s.Max, s.Multiplier, s.Jitter, s.Attempts, s.ResetAfter)
}

// backoff returns the delay, before jitter, that follows so many attempts.
func (s Exponential) backoff(attempts int) time.Duration {
	const ms = float64(time.Millisecond)
	grown := math.Floor(float64(s.Initial) / ms * math.Pow(s.Multiplier, float64(attempts)))
	return max(s.Initial, s.capped(grown*ms))
}

// capped compares before it converts, since nanos may not fit a Duration.
func (s Exponential) capped(nanos float64) time.Duration {
	if nanos >= float64(s.Max) {
		return s.Max
	}
	return time.Duration(nanos)
}

type exponentialCounter struct {
	strategy  Exponential
	random    *rand.Rand
	attempts  int       // since the last reset
	restartAt time.Time // of the last attempt, if there was one
}

func (c *exponentialCounter) Fail(now time.Time) (time.Duration, bool) {
	s := c.strategy
	if c.attempts > 0 && !now.After(c.restartAt) {
		return c.restartAt.Sub(now), true
	}
	if now.Sub(c.restartAt) >= s.ResetAfter {
		c.attempts = 0
	}
	if c.attempts >= s.Attempts {
		return 0, false
	}
	delay := s.backoff(c.attempts)
	if s.Jitter > 0 && c.random != nil {
		delay = s.capped(float64(delay) * (1 + s.Jitter*(2*c.random.Float64()-1)))
	}
	c.attempts++
	c.restartAt = now.Add(delay)
	return delay, true
}
