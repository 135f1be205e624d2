package operator

import (
	"math"
	"sync"
)

// A Rate limits the records of all subtasks of a source together. Records are
// paid for after they are read, since a reader decides how many it hands over.
// A nil Rate is no limit.
type Rate struct {
	perSecond float64
	mu        sync.Mutex
	paidUntil float64 // in milliseconds
}

// slack is the time, in milliseconds, that a late wake-up may make up for.
const slack = 10

// NewRate returns a limit of perSecond, which is positive.
func NewRate(perSecond float64) *Rate { return &Rate{perSecond: perSecond} }

// quota returns the number of records that one turn may read.
func (r *Rate) quota(most int) int {
	if r == nil {
		return most
	}
	return int(min(max(r.perSecond/1000, 1), float64(most)))
}

// spend pays for n records, and returns when the next may be read.
func (r *Rate) spend(now int64, n int) int64 {
	if r == nil {
		return 0
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.paidUntil = max(r.paidUntil, float64(now-slack)) + float64(n)*1000/r.perSecond
	return int64(math.Floor(min(r.paidUntil, 1<<62)))
}
