package state

import (
	"math"

	"github.com/weir/weir/internal/checkpoint/snapshot"
)

// unstamped is the deadline of an entry that was stored without a time to
// live. It gets a real one when time first moves.
const unstamped = math.MinInt64

// Expiry gives the entries of a state a time to live.
//
// Deadlines are a state of their own, so the values look the same with and
// without them, and a timer deletes each entry when it is due, so reads have
// nothing to check. A write moves only the deadline; the timer catches up when
// it fires.
type Expiry struct {
	Queue
	name, state string

	deadlines deadlineTable
	// spill keeps the deadlines within the budget.
	spill    func()
	setTimer func(entry string, time int64)
	// popped points to the entry whose timer Pop has returned last.
	popped *string
	// expire removes an entry of the current key.
	expire func(entry string)
	// entries lists the current key's entries that a stored value with this suffix holds.
	entries func(suffix []byte) []string
}

type deadlineTable interface {
	Get(string) *int64
	Update(string) (*int64, bool)
	Delete(string)
}

// NewExpiry declares deadlines for the named state, on the named clock. expire
// removes an entry of the current key. entries may be nil if each stored value
// is one entry, named by its suffix.
func NewExpiry[K comparable](s *Space[K], state, clock string, expire func(entry string), entries func() []string) *Expiry {
	x := &Expiry{name: state + "/" + clock + " deadlines", state: state, expire: expire}
	timers := newTable[due[string], none](s, state+"/"+clock+" expiry", snapshot.ExpiryState, expiryNamespace)
	queue := newTimerQueue[string](s, &timers.core, nil)
	x.Queue = queue
	x.popped = &queue.popped
	x.setTimer = func(entry string, time int64) {
		if d := (due[string]{entry, time}); !timers.Put(d, none{}) {
			queue.enqueue(d)
		}
		timers.core.spill()
	}
	deadlines := newTable[string, int64](s, x.name, snapshot.DeadlineState, stringNamespace)
	x.deadlines = deadlines
	x.spill = deadlines.core.spill
	x.entries = func(suffix []byte) []string {
		if entries == nil {
			return []string{string(suffix)}
		}
		return entries()
	}
	s.expiries = append(s.expiries, x)
	return x
}

// Extend lets an entry of the current key live until the deadline at least.
func (x *Expiry) Extend(entry string, deadline int64) {
	current, existed := x.deadlines.Update(entry)
	if existed {
		*current = max(*current, deadline)
	} else {
		*current = deadline
		x.setTimer(entry, deadline)
	}
	x.spill()
}

// Deadline returns an entry's deadline, or the lowest time if it has none.
func (x *Expiry) Deadline(entry string) int64 {
	if d := x.deadlines.Get(entry); d != nil {
		return *d
	}
	return math.MinInt64
}

// Forget notes that an entry has been removed.
func (x *Expiry) Forget(entry string) {
	x.deadlines.Delete(entry)
	x.spill()
}

// Fire handles the timer that Pop has just returned. fresh is the deadline that
// an entry written now would get.
func (x *Expiry) Fire(time, fresh int64) {
	entry := *x.popped
	deadline := x.deadlines.Get(entry)
	switch {
	case deadline == nil:
	case *deadline == unstamped:
		x.Extend(entry, fresh)
		x.setTimer(entry, fresh)
	case *deadline > time:
		x.setTimer(entry, *deadline)
	default:
		x.Forget(entry)
		x.expire(entry)
	}
}

// adopt gives deadlines to restored entries that were stored without a time to live.
func (x *Expiry) adopt(suffix []byte) {
	for _, entry := range x.entries(suffix) {
		x.Extend(entry, unstamped)
	}
}
