package registry

import (
	"sync"
	"time"
)

const (
	// memory is how long the registry's word that it lacks an id holds.
	memory = time.Minute
	// nearMemory is that for an id near the newest, which may be given out at any moment.
	nearMemory = time.Second
	nearIDs    = 16
	// farIDs is more than a registry gives out within memory.
	farIDs = 1 << 20
	// floodIDs are so many unknown ids, each within memory of the last, that they count as a flood.
	floodIDs      = 3
	maxRemembered = 4096
)

// unknownIDs tells garbage from new schemas. An id that the registry lacks may be one that a
// replica has yet to learn of, so it deserves a wait. But a flood of garbage must cost neither a
// wait nor a request for each record. Registries give ids out in rising order, so in a flood only
// those near the newest are waited for, and those far above the registry's highest are refused.
type unknownIDs struct {
	mu sync.Mutex
	// deniedAt is when the registry last denied each id.
	deniedAt   map[int]time.Time
	denials    int
	lastDenial time.Time

	highestFound int
	// maxID is the highest id by the registry's own word, or zero if it does not tell.
	maxID        int
	maxIDAskedAt time.Time
}

type verdict int

const (
	askAndWait verdict = iota
	askOnce
	refuse
)

func (u *unknownIDs) judge(id int, now time.Time) verdict {
	u.mu.Lock()
	defer u.mu.Unlock()
	distance := id - max(u.highestFound, u.maxID)
	near := -nearIDs <= distance && distance <= nearIDs
	deniedAt, denied := u.deniedAt[id]
	age := now.Sub(deniedAt)
	switch {
	case id < 0, denied && (age < nearMemory || !near && age < memory):
		return refuse
	case denied && age < memory:
		return askOnce
	case near || !denied && !u.flooded(now):
		return askAndWait
	case u.flooded(now) && u.maxID > 0 && distance > farIDs:
		u.lastDenial = now // The flood goes on.
		return refuse
	}
	return askOnce
}

func (u *unknownIDs) flooded(now time.Time) bool {
	return u.denials >= floodIDs && now.Sub(u.lastDenial) < memory
}

func (u *unknownIDs) add(id int, now time.Time) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.deniedAt == nil || len(u.deniedAt) >= maxRemembered {
		u.deniedAt = map[int]time.Time{}
	}
	if _, again := u.deniedAt[id]; !again {
		if now.Sub(u.lastDenial) >= memory {
			u.denials = 0
		}
		u.denials++
		u.lastDenial = now
	}
	u.deniedAt[id] = now
}

func (u *unknownIDs) found(id int) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.highestFound = max(u.highestFound, id)
}

// maxIDIsDue reports whether the caller should ask for the highest id. The registry tells that
// only along with a schema, so it also returns an id that exists.
func (u *unknownIDs) maxIDIsDue(now time.Time) (known int, due bool) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if !u.flooded(now) || u.highestFound == 0 || now.Sub(u.maxIDAskedAt) < memory {
		return 0, false
	}
	u.maxID, u.maxIDAskedAt = 0, now
	return u.highestFound, true
}

func (u *unknownIDs) setMaxID(id int) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.maxID = id
}
