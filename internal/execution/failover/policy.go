// Package failover decides what follows a failure. A [Policy] says whether the job restarts, and
// when. [Regional] restarts the regions that have failed while the others go on.
package failover

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/internal/execution/guard"
	"github.com/weir/weir/internal/execution/launch"
	"github.com/weir/weir/restart"
)

// strategyName stands in for an operator where the restart strategy is to blame.
const strategyName = "restart strategy"

// The delay between tries during an outage grows from the first of these to the second.
const (
	minOutageDelay = 200 * time.Millisecond
	maxOutageDelay = 5 * time.Second
)

// IsPermanent reports whether no restart could cure err.
func IsPermanent(err error) bool {
	return restart.IsPermanent(err) || errors.Is(err, checkpoint.ErrFenced) ||
		errors.Is(err, snapshot.ErrDamaged) || errors.Is(err, snapshot.ErrVersion)
}

// A Policy applies the job's restart strategy. Under the default strategy it also waits out an
// outage for as long as that lasts, once the job has shown that its settings work.
type Policy struct {
	guard     *guard.Guard
	counter   restart.Counter
	isDefault bool

	// hasRun says that the job has got far enough for an outage to be no mistake in its settings.
	hasRun   bool
	restarts int
	// restartAt is the time of the latest restart.
	restartAt time.Time
	// outageDelay is zero unless the last failure was an outage that is being waited out.
	outageDelay time.Duration
}

// A Restart is one that has been granted.
type Restart struct {
	// Failed is the time of the failure, and At that of the restart.
	Failed, At time.Time
	// Retry says that the same outage still goes on, so this does not count as another restart.
	Retry bool
}

// NewPolicy returns the policy for a strategy, which is nil for the default.
func NewPolicy(strategy restart.Strategy, g *guard.Guard, random *rand.Rand) (*Policy, error) {
	p := &Policy{guard: g, isDefault: strategy == nil}
	if p.isDefault {
		strategy = restart.Default()
	}
	err := g.CallBriefly(strategyName, func() error {
		p.counter = strategy.NewCounter(random)
		return nil
	})
	return p, err
}

// HasRun notes that outages are to be waited out from now on.
func (p *Policy) HasRun() { p.hasRun = true }

// Checkpointed notes that a checkpoint is complete, and so that any outage is over.
func (p *Policy) Checkpointed() { p.outageDelay = 0 }

// Decide grants a restart after a failure that is not permanent, or returns the error that the job
// ends with.
func (p *Policy) Decide(cause error) (Restart, error) {
	// A counter takes a failure at the instant of a restart for an echo of the
	// last one. Here it never is, even if the clock has not moved.
	r := Restart{Failed: p.guard.Clock.Now()}
	if !r.Failed.After(p.restartAt) {
		r.Failed = p.restartAt.Add(time.Nanosecond)
	}
	if p.isDefault && p.hasRun && launch.IsOutage(cause) {
		r.Retry = p.outageDelay > 0
		p.outageDelay = min(max(2*p.outageDelay, minOutageDelay), maxOutageDelay)
		r.At = r.Failed.Add(p.outageDelay)
	} else {
		p.outageDelay = 0
		delay, err := p.askStrategy(r.Failed, cause)
		if err != nil {
			return Restart{}, restart.Permanent(err)
		}
		r.At = r.Failed.Add(delay)
	}
	p.restartAt = r.At
	if !r.Retry {
		p.restarts++
	}
	return r, nil
}

func (p *Policy) askStrategy(now time.Time, cause error) (time.Duration, error) {
	var delay time.Duration
	var again bool
	err := p.guard.CallBriefly(strategyName, func() error {
		delay, again = p.counter.Fail(now)
		return nil
	})
	switch {
	case err != nil:
		return 0, errors.Join(cause, err)
	case again:
		return delay, nil
	case p.restarts > 0:
		return 0, fmt.Errorf("gave up after %d restarts: %w", p.restarts, cause)
	}
	return 0, cause
}
