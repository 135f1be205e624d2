// Package restart decides whether a failed job starts again, and how soon.
//
// A [Strategy] is a plain value that jobs can share. Each run makes its own
// [Counter] from it, and reports every failure to that. Counters read no clock
// and never wait: the time comes in as an argument and a delay goes out.
//
// An error marked with [Permanent] ends the job whatever its strategy.
package restart

import (
	"fmt"
	"math/rand/v2"
	"time"
)

// A Strategy is a policy for restarts. If it also has a method
// Validate() error, as those in this package do, a job calls that first.
type Strategy interface {
	// NewCounter returns a counter that has seen no failure. It draws any
	// randomness that it needs from random.
	NewCounter(random *rand.Rand) Counter
}

// A Counter follows the failures of one run. It is not safe for concurrent use.
type Counter interface {
	// Fail records a failure at now, which must not be before the last one. It
	// reports whether to restart and, if so, how long to wait first.
	Fail(now time.Time) (delay time.Duration, restart bool)
}

// Default returns the strategy of a job that names none: up to 5 restarts, the
// first after 200ms and each after twice as long, but at most 10s, with a
// jitter of 10%. Ten minutes without a failure reset the count.
func Default() Strategy {
	return Exponential{Jitter: 0.1}.withDefaults()
}

// None never restarts.
type None struct{}

// NewCounter implements [Strategy].
func (None) NewCounter(*rand.Rand) Counter { return &fixedCounter{} }

// Validate returns nil: there is nothing to get wrong.
func (None) Validate() error { return nil }

func (None) String() string { return "no restarts" }

func notNegative[N int | time.Duration](field string, n N) error {
	if n < 0 {
		return fmt.Errorf("restart: %s is negative (%v)", field, n)
	}
	return nil
}
