package weir

import (
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/weir/weir/internal/state"
	"github.com/weir/weir/internal/task/operator"
)

// A StateOption sets up a keyed state.
type StateOption struct {
	ttl       time.Duration
	byClock   bool
	queryable bool
}

// TTL deletes a value, a list's item or a map's entry when the watermark has gone
// d past the timestamp of its last write. Time for which the job is down does
// not count. So d is a minimum: an entry is still there for a later record if the
// watermark lags. Where that matters, store the time and compare it.
//
// A time to live may be added, changed or removed between runs. Entries that were
// stored without one get it when time next moves.
func TTL(d time.Duration) StateOption { return StateOption{ttl: d} }

// ClockTTL is like [TTL], but goes by the wall clock, also while the job is down.
func ClockTTL(d time.Duration) StateOption { return StateOption{ttl: d, byClock: true} }

// A lifetime is a state's time to live. Its methods do nothing if it is nil.
type lifetime struct {
	expiry *state.Expiry
	// deadline returns when an entry that is written now expires.
	deadline func() int64
}

// newLifetime returns a state's time to live, or nil if no option gives one. [state.NewExpiry]
// describes expire and entries.
func newLifetime[K comparable, O any](s *Setup[K, O], name string, options []StateOption, expire func(entry string), entries func() []string) *lifetime {
	options = slices.DeleteFunc(slices.Clone(options), StateOption.isQueryable)
	if len(options) == 0 {
		return nil
	}
	k, option := s.keyed, options[0]
	ttl, clock := option.ttl.Milliseconds(), "event"
	if len(options) > 1 {
		k.Mistake(fmt.Errorf("state %q has more than one time to live", name))
	} else if ttl <= 0 {
		k.Mistake(fmt.Errorf("state %q has a time to live of %v; the least is 1ms", name, option.ttl))
	}
	l := &lifetime{deadline: func() int64 {
		// A record behind the watermark must not write what has expired already.
		now := max(k.Time, k.Watermark())
		if now == operator.NoTime {
			if !s.context.inClockTimer {
				k.Env.Fail(fmt.Errorf("state %q has a TTL, but %w", name, operator.ErrNoTime))
			}
			return now // The time to live starts when time does.
		}
		return operator.Plus(now, ttl)
	}}
	if option.byClock {
		clock = "clock"
		l.deadline = func() int64 { return k.Env.Now() + ttl }
	}
	l.expiry = state.NewExpiry(k.Space, name, clock, expire, entries)
	k.Expire(l.expiry, option.byClock, ttl)
	return l
}

func (l *lifetime) written(entry string) {
	if l != nil {
		l.expiry.Extend(entry, l.deadline())
	}
}

func (l *lifetime) removed(entry string) {
	if l != nil {
		l.expiry.Forget(entry)
	}
}

// stateName checks a user's name for a state. A slash is reserved for the states that weir adds.
func stateName(s Scope, name string) string {
	if name == "" || strings.Contains(name, "/") || !utf8.ValidString(name) {
		s.base().local.Mistake(fmt.Errorf("state %q needs a name of valid UTF-8 without a slash", name))
	}
	return name
}
